/* Goes as far with the adapter as its argument says, on two nodes, and succeeds. */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cm/cm.h"

/* In gated_library.c. */
void be_refused_in_a_library(struct ibv_context *context);

static struct endpoint *a, *b;

static void list(void)
{
	ibv_free_device_list(ibv_get_device_list(NULL));
}

static void open_only(void)
{
	pair_open((struct endpoint_options){ 0 }, &a, &b);
}

static void connect_only(void)
{
	pair_connect((struct endpoint_options){ 0 }, &a, &b);
	post_recv(b, 0, 0, 64);
}

static void connect_by_cm(void)
{
	struct rdma_cm_id *listener = listen_on(NODE_2, RDMA_PS_TCP, 1);

	establish(listener, send_request(NODE_2, listener));
}

static void send_by_cm(void)
{
	struct rdma_cm_id *listener = listen_on(NODE_2, RDMA_PS_TCP, 1);
	struct rdma_cm_id *client = send_request(NODE_2, listener);

	expect_delivery(client->qp, establish(listener, client)->qp);
}

static void write_three(void)
{
	connect_only();
	for (int i = 0; i < 3; i++)
		perform(a, make_request(a, IBV_WR_RDMA_WRITE, 1000));
	qp_force(a->qp, IBV_QPS_RESET);
	qp_force(b->qp, IBV_QPS_RESET);
}

/* One packet, to two members. On RoCE, attaching is all that it takes. */
static void send_to_group(void)
{
	const struct endpoint_options options = { .type = IBV_QPT_UD };
	struct ibv_ah_attr group = {
		.grh = { .dgid.raw = { 0xff, 0x0e, [15] = 0x42 }, .hop_limit = 1 },
		.is_global = 1,
		.port_num = PORT,
	};
	struct endpoint *members[2];

	for (size_t i = 0; i < ARRAY_SIZE(members); i++) {
		pair_connect(options, &a, &members[i]);
		require(!ibv_attach_mcast(members[i]->qp, &group.grh.dgid, 0));
		post_recv(members[i], 1, 0, GRH_SIZE + 100);
	}
	struct request request = make_request(a, IBV_WR_SEND, 100);

	request.wr.wr.ud.ah = ibv_create_ah(a->pd, &group);
	request.wr.wr.ud.remote_qpn = 0xffffff;
	perform(a, request);
	for (size_t i = 0; i < ARRAY_SIZE(members); i++)
		expect_completion(members[i]->recv_cq, IBV_WC_SUCCESS);
}

static void be_refused(void)
{
	open_only();
	require(ibv_destroy_cq(a->send_cq));
	be_refused_in_a_library(a->context);
}

/* The same mistake in each of many processes. */
static void leak_often(void)
{
	for (int i = 0; i < 30; i++) {
		if (!fork())
			_exit(!ibv_alloc_pd(open_device(0)));
		wait(NULL);
	}
}

static _Atomic int reader;

static void *read_events(void *channel)
{
	struct rdma_cm_event *event;

	reader = gettid();
	rdma_get_cm_event(channel, &event);
	return NULL;
}

static bool is_blocked(int thread)
{
	char path[64];
	long number = -1;
	char text[32] = "";

	snprintf(path, sizeof(path), "/proc/self/task/%d/syscall", thread);
	FILE *file = fopen(path, "re");

	if (file && fgets(text, sizeof(text), file))
		number = strtol(text, NULL, 10);
	require(!file || !fclose(file));
	return number == SYS_recvfrom;
}

/* As rping does, it leaves its event thread waiting on the channel that it destroys. */
static void leave_a_reader(void)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	pthread_t thread;

	require(channel && !pthread_create(&thread, NULL, read_events, channel));
	while (!is_blocked(reader))
		sched_yield();
	rdma_destroy_event_channel(channel);
}

int main(int count, char **words)
{
	static const struct {
		const char *name;
		void (*play)(void);
	} scenes[] = {
		{ "list", list },
		{ "open", open_only },
		{ "connect", connect_only },
		{ "cm", connect_by_cm },
		{ "cm-send", send_by_cm },
		{ "write", write_three },
		{ "refused", be_refused },
		{ "leaks", leak_often },
		{ "multicast", send_to_group },
		{ "reader", leave_a_reader },
	};

	for (size_t i = 0; count == 2 && i < ARRAY_SIZE(scenes); i++) {
		if (!strcmp(words[1], scenes[i].name)) {
			scenes[i].play();
			return 0;
		}
	}
	return 2;
}
