/*
 * failover [COMMAND...]: writes a log to the third device through the first. If that path fails, it
 * goes on through the second. COMMAND runs halfway, to do the damage. Exits 0 if the log is whole.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <infiniband/verbs.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	PORT = 1,
	PATHS = 2,
	RECORDS = 100
};

/* One end of a path. */
struct end {
	struct ibv_mr *mr;
	struct ibv_qp *qp;
	struct ibv_ah_attr address;
};

static uint64_t records[RECORDS], copy[RECORDS];
static struct end writers[PATHS], targets[PATHS];

static void check(bool succeeded, const char *what)
{
	if (succeeded)
		return;
	fprintf(stderr, "failover: %s failed\n", what);
	exit(1);
}

static void open_end(struct end *end, struct ibv_device *device, uint64_t *memory)
{
	struct ibv_context *context = ibv_open_device(device);
	struct ibv_port_attr port;

	check(context && !ibv_query_port(context, PORT, &port), "opening a device");
	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct ibv_cq *cq = ibv_create_cq(context, 2, NULL, NULL, 0);
	struct ibv_qp_init_attr init = {
		.qp_type = IBV_QPT_RC, .send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1, 0 }
	};

	check(pd && cq, "making a PD and a CQ");
	end->mr = ibv_reg_mr(pd, memory, sizeof(records),
			     IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	end->qp = ibv_create_qp(pd, &init);
	check(end->mr && end->qp, "making a region and a QP");
	end->address =
		(struct ibv_ah_attr){ .dlid = port.lid,
				      .port_num = PORT,
				      .is_global = port.link_layer == IBV_LINK_LAYER_ETHERNET,
				      .grh.hop_limit = 1 };
	check(!ibv_query_gid(context, PORT, 0, &end->address.grh.dgid), "ibv_query_gid");
}

static void connect_end(const struct end *end, const struct end *peer)
{
	static const int masks[] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		[IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
	};
	struct ibv_qp_attr attr = { .port_num = PORT,
				    .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
				    .ah_attr = peer->address,
				    .path_mtu = IBV_MTU_1024,
				    .dest_qp_num = peer->qp->qp_num,
				    .timeout = 14,
				    .retry_cnt = 7 };

	for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
		check(!ibv_modify_qp(end->qp, &attr, IBV_QP_STATE | masks[attr.qp_state]),
		      "ibv_modify_qp");
}

static bool write_record(int path, int index)
{
	struct ibv_sge entry = { (uintptr_t)&records[index], sizeof(*records),
				 writers[path].mr->lkey };
	struct ibv_send_wr *bad, request = {
		.sg_list = &entry,
		.num_sge = 1,
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { (uintptr_t)&copy[index], targets[path].mr->rkey },
	};
	struct ibv_wc completion;
	int polled;

	if (ibv_post_send(writers[path].qp, &request, &bad))
		return false;
	do
		polled = ibv_poll_cq(writers[path].qp->send_cq, 1, &completion);
	while (polled == 0);
	return polled == 1 && completion.status == IBV_WC_SUCCESS;
}

static void run(char **command)
{
	pid_t child;
	int status;

	check(!posix_spawnp(&child, command[0], NULL, NULL, command, environ) &&
		      waitpid(child, &status, 0) == child && status == 0,
	      command[0]);
}

int main(int argc, char **argv)
{
	int count = 0, path = 0;
	struct ibv_device **devices = ibv_get_device_list(&count);

	check(devices && count > PATHS, "finding three devices");
	for (int i = 0; i < PATHS; i++) {
		open_end(&writers[i], devices[i], records);
		open_end(&targets[i], devices[PATHS], copy);
		connect_end(&writers[i], &targets[i]);
		connect_end(&targets[i], &writers[i]);
	}
	ibv_free_device_list(devices);
	for (int i = 0; i < RECORDS; i++) {
		if (i == RECORDS / 2 && argc > 1)
			run(argv + 1);
		records[i] = i + 1;
		while (!write_record(path, i)) {
			check(++path < PATHS, "every path");
			printf("failed over at record %d\n", i);
		}
	}
	for (int i = 0; i < RECORDS; i++)
		check(copy[i] == records[i], "comparing the log");
	puts("the log is whole");
	return 0;
}
