/* Plays the scenes that its arguments name, one after another, for gate.sh. It succeeds. */
#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cm/cm.h"

enum {
	/* More than a journal keeps of any kind of dead object. */
	CHURN = 300,
	REPEATS = 20000,
};

static struct endpoint *a, *b;

static void close_endpoint(struct endpoint *end)
{
	require(!ibv_destroy_qp(end->qp) && !ibv_destroy_cq(end->send_cq) &&
		!ibv_destroy_cq(end->recv_cq) && !ibv_dereg_mr(end->mr) &&
		!ibv_dealloc_pd(end->pd));
}

static void close_pair(void)
{
	close_endpoint(a);
	close_endpoint(b);
}

static void mismatch_psns(void)
{
	pair_open((struct endpoint_options){ 0 }, &a, &b);
	struct ibv_qp_attr attributes = connection_attributes(a, endpoint_address(b));

	be_impatient(&attributes);
	endpoint_connect_with(a, attributes);
	attributes = connection_attributes(b, endpoint_address(a));
	attributes.rq_psn = (attributes.rq_psn + 0x800) & 0xffffff;
	endpoint_connect_with(b, attributes);
	post_send(a, IBV_WR_RDMA_WRITE, 8);
	expect_completion(a->send_cq, IBV_WC_RETRY_EXC_ERR);
}

static void use_stale_key(void)
{
	pair_connect((struct endpoint_options){ 0 }, &a, &b);
	struct ibv_mr *mr = ibv_reg_mr(b->pd, b->buffer, 64, FULL_ACCESS);
	struct request request = make_request(a, IBV_WR_RDMA_WRITE, 8);

	request_aim(&request, (uintptr_t)b->buffer, mr->rkey);
	require(!ibv_dereg_mr(mr));
	post(a, request);
	expect_completion(a->send_cq, IBV_WC_REM_ACCESS_ERR);
}

static void connect_only(void)
{
	pair_connect((struct endpoint_options){ 0 }, &a, &b);
}

static void write_once(void)
{
	perform(a, make_request(a, IBV_WR_RDMA_WRITE, 8));
}

static void reset(void)
{
	qp_force(a->qp, IBV_QPS_RESET);
	endpoint_connect(a, endpoint_address(b));
}

static void post_in_error(void)
{
	qp_force(a->qp, IBV_QPS_ERR);
	post_send(a, IBV_WR_RDMA_WRITE, 8);
}

static void poll_flush(void)
{
	expect_completion(a->send_cq, IBV_WC_WR_FLUSH_ERR);
}

static void use_bad_lkey(void)
{
	struct request request = make_request(a, IBV_WR_RDMA_WRITE, 1000);

	request.sge[0].lkey ^= 0x5500;
	post(a, request);
	expect_completion(a->send_cq, IBV_WC_LOC_PROT_ERR);
}

static void free_busy_pd(void)
{
	require(ibv_dealloc_pd(a->pd) == EBUSY);
}

static void be_rejected(void)
{
	struct rdma_cm_id *listener = listen_on(NODE_2, RDMA_PS_TCP, 1);
	struct rdma_cm_id *client = send_request(NODE_2, listener);
	struct rdma_cm_id *request =
		expect_event(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST).cm.id;

	require(!rdma_reject(request, NULL, 0));
	expect_event(client->channel, RDMA_CM_EVENT_REJECTED);
	rdma_destroy_qp(client);
	require(!rdma_destroy_id(client) && !rdma_destroy_id(request));
	for (int i = 0; i < CHURN; i++)
		require(!rdma_create_id(listener->channel, &client, NULL, RDMA_PS_TCP) &&
			!rdma_destroy_id(client));
}

static void overrun_among_events(void)
{
	pair_connect((struct endpoint_options){ .cq_depth = 1 }, &a, &b);
	for (int i = 0; i <= a->send_cq->cqe; i++)
		post_send(a, IBV_WR_RDMA_WRITE, 8);
	for (struct ibv_async_event event = { .event_type = IBV_EVENT_QP_FATAL };
	     event.event_type != IBV_EVENT_CQ_ERR; ibv_ack_async_event(&event))
		require(!ibv_get_async_event(a->context, &event));
	pair_connect((struct endpoint_options){ .srq = true }, &a, &b);
	for (int i = 0; i < CHURN; i++) {
		qp_force(a->qp, IBV_QPS_ERR);
		expect_async_event(a->context, IBV_EVENT_QP_LAST_WQE_REACHED);
		reset();
	}
}

static void leak(void)
{
	struct ibv_context *context = open_device(0);

	require(ibv_alloc_pd(context) && !ibv_close_device(context));
}

static void churn(void)
{
	struct endpoint *end = endpoint_open((struct endpoint_options){ 0 });

	for (int i = 0; i < CHURN; i++) {
		end->pd = ibv_alloc_pd(end->context);
		end->mr = ibv_reg_mr(end->pd, end->buffer, 64, IBV_ACCESS_LOCAL_WRITE);
		end->send_cq = ibv_create_cq(end->context, DEFAULT_DEPTH, NULL, NULL, 0);
		end->recv_cq = ibv_create_cq(end->context, DEFAULT_DEPTH, NULL, NULL, 0);
		struct ibv_qp_init_attr init = { .send_cq = end->send_cq,
						 .recv_cq = end->recv_cq,
						 .qp_type = IBV_QPT_RC };

		init.cap = (struct ibv_qp_cap){ DEFAULT_DEPTH, DEFAULT_DEPTH, 1, 1, 0 };
		end->qp = ibv_create_qp(end->pd, &init);
		close_endpoint(end);
	}
}

/* A record gives its place only to one of its size. After these, all rings have the least. */
static void crowd(void)
{
	for (int i = 0; i < 3; i++)
		endpoint_open((struct endpoint_options){ .depth = 1024, .cq_depth = 1 });
}

/* Refusals that a healthy program expects: each has other arguments. */
static void probe(void)
{
	for (int i = 0; i < REPEATS; i++)
		require(!ibv_create_cq(a->context, INT32_MAX - i, NULL, NULL, 0));
}

static void fill_send_queue(void)
{
	int outstanding = 0;

	for (int i = 0; i < REPEATS; i++)
		outstanding += !try_post(a, make_request(a, IBV_WR_RDMA_WRITE, 8));
	while (outstanding--)
		expect_completion(a->send_cq, IBV_WC_SUCCESS);
}

static void limit_files(void)
{
	require(!setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 64 * KIB, 64 * KIB }));
}

static void remove_journals(void)
{
	char pattern[PATH_MAX];
	glob_t found;

	snprintf(pattern, sizeof(pattern), "%s/*", getenv("SOFTHCA_JOURNAL"));
	require(!glob(pattern, 0, NULL, &found));
	for (size_t i = 0; i < found.gl_pathc; i++)
		require(!unlink(found.gl_pathv[i]));
	globfree(&found);
}

#define FOUR(call) (call, call, call, call)
#define TIMES_1024(call) FOUR(FOUR(FOUR(FOUR(FOUR(call)))))

static void refuse_everywhere(void)
{
	struct ibv_pd *pd = a->pd;

	FOUR(TIMES_1024(ibv_dealloc_pd(pd)));
	TIMES_1024(ibv_dealloc_pd(pd));
}

static void play(const char *name)
{
	static const struct {
		const char *name;
		void (*play)(void);
	} scenes[] = {
		{ "psn", mismatch_psns },
		{ "stale", use_stale_key },
		{ "connect", connect_only },
		{ "write", write_once },
		{ "reset", reset },
		{ "error", post_in_error },
		{ "flush", poll_flush },
		{ "lkey", use_bad_lkey },
		{ "busy", free_busy_pd },
		{ "leak", leak },
		{ "overrun", overrun_among_events },
		{ "rejected", be_rejected },
		{ "close", close_pair },
		{ "crowd", crowd },
		{ "churn", churn },
		{ "probe", probe },
		{ "fill", fill_send_queue },
		{ "limit", limit_files },
		{ "unlink", remove_journals },
		{ "everywhere", refuse_everywhere },
	};

	for (size_t i = 0; i < ARRAY_SIZE(scenes); i++) {
		if (!strcmp(name, scenes[i].name)) {
			scenes[i].play();
			return;
		}
	}
	exit(2);
}

int main(int count, char **words)
{
	for (int i = 1; i < count; i++)
		play(words[i]);
	return 0;
}
