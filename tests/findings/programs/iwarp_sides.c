/*
 * One side of each mistake on iWARP, for findings/iwarp.sh. Each side checks its own run's report.
 * iwarp_sides server|client|alone SERVER_ADDRESS FIRST_PORT fabric|network
 */
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "findings/programs/iwarp_sides.h"

enum {
	BYTES = 64,
	/* Of id_create_qp(). */
	SEND_SLOTS = 4,
	OPEN = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
};

enum flaw {
	FLAW_NONE,
	FLAW_NO_RECEIVE,
	FLAW_SMALL_RECEIVE,
	FLAW_UNKNOWN_KEY,
	FLAW_STALE_KEY,
	FLAW_BOUNDS,
	FLAW_OTHER_PD,
	FLAW_LKEY,
	FLAW_CLOSED_TARGET,
	FLAW_CLOSED_SINK,
	FLAW_NO_DEPTH,
	FLAW_PORT_DOWN,
};

static const struct mistake {
	const char *name;
	enum flaw flaw;
	enum ibv_wr_opcode opcode;
	enum ibv_wc_status status;
	const char *id;
	/* What a side makes of the TERMINATE alone, if that differs. */
	const char *remote_client_id;
	const char *remote_server_id;
} mistakes[] = {
	{ "none", FLAW_NONE, IBV_WR_SEND, .id = NULL },
	{ "no receive", FLAW_NO_RECEIVE, IBV_WR_SEND, IBV_WC_SUCCESS, .id = "no-recv-posted" },
	{ "small receive", FLAW_SMALL_RECEIVE, IBV_WR_SEND, IBV_WC_SUCCESS,
	  .id = "recv-too-small" },
	{ "unknown key", FLAW_UNKNOWN_KEY, IBV_WR_RDMA_WRITE, IBV_WC_SUCCESS, .id = "bad-key" },
	{ "stale key", FLAW_STALE_KEY, IBV_WR_RDMA_WRITE, IBV_WC_SUCCESS, .id = "stale-key",
	  .remote_client_id = "bad-key" },
	{ "WRITE bounds", FLAW_BOUNDS, IBV_WR_RDMA_WRITE, IBV_WC_SUCCESS, .id = "out-of-bounds" },
	{ "READ bounds", FLAW_BOUNDS, IBV_WR_RDMA_READ, IBV_WC_REM_ACCESS_ERR,
	  .id = "out-of-bounds" },
	{ "other PD", FLAW_OTHER_PD, IBV_WR_RDMA_WRITE, IBV_WC_SUCCESS, .id = "key-wrong-pd" },
	{ "lkey", FLAW_LKEY, IBV_WR_RDMA_WRITE, IBV_WC_SUCCESS, .id = "lkey-rkey-swapped",
	  .remote_client_id = "bad-key" },
	{ "closed target", FLAW_CLOSED_TARGET, IBV_WR_RDMA_WRITE, IBV_WC_SUCCESS,
	  .id = "access-flag-missing" },
	{ "closed sink", FLAW_CLOSED_SINK, IBV_WR_RDMA_READ, IBV_WC_LOC_PROT_ERR,
	  .id = "access-flag-missing", .remote_server_id = "peer-not-ready" },
	{ "no depth", FLAW_NO_DEPTH, IBV_WR_RDMA_READ, IBV_WC_LOC_QP_OP_ERR,
	  .id = "rd-atomic-depth", .remote_server_id = "peer-not-ready" },
	/* Last, because the port stays down. */
	{ "port down", FLAW_PORT_DOWN, IBV_WR_SEND, IBV_WC_WR_FLUSH_ERR, .id = "link-down" },
};

struct target {
	uint64_t address;
	uint32_t key;
};

const char *server_address;
uint16_t first_port;
static bool is_client;
static bool across_network;
static char buffer[BYTES];

struct rdma_cm_id *listen_at(uint16_t port)
{
	struct rdma_cm_id *id = id_open(channel_open(), RDMA_PS_TCP);

	assert_int_equal(rdma_bind_addr(id, address(server_address, port)), 0);
	assert_int_equal(rdma_listen(id, 1), 0);
	return id;
}

struct rdma_cm_id *next_request(struct rdma_cm_id *listener)
{
	struct rdma_cm_id *id =
		expect_event(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST).cm.id;

	id_create_qp(id);
	return id;
}

void expect_fatal_event(struct rdma_cm_id *id)
{
	struct ibv_async_event event;

	wait_readable(id->verbs->async_fd);
	assert_int_equal(ibv_get_async_event(id->verbs, &event), 0);
	ibv_ack_async_event(&event);
	assert_true(event.event_type == IBV_EVENT_QP_FATAL ||
		    event.event_type == IBV_EVENT_QP_ACCESS_ERR);
	assert_ptr_equal(event.element.qp, id->qp);
}

static void release_region(void *mr)
{
	ibv_dereg_mr(mr);
}

static struct ibv_mr *register_buffer(struct ibv_pd *pd, unsigned int access)
{
	struct ibv_mr *mr = ibv_reg_mr(pd, buffer, BYTES, access);

	require(mr);
	defer(release_region, mr);
	return mr;
}

static void expect_outcome(struct rdma_cm_id *id, const struct mistake *mistake)
{
	const char *remote_id = is_client ? mistake->remote_client_id : mistake->remote_server_id;

	expect_event(id->channel, RDMA_CM_EVENT_DISCONNECTED);
	if (!mistake->id) {
		assert_false(is_readable(id->verbs->async_fd));
		expect_healthy();
		return;
	}
	struct json_object *finding =
		expect_only_error(across_network && remote_id ? remote_id : mistake->id);
	const char *text = json_object_to_json_string(finding);

	assert_false(strstr(text, "rnr") || strstr(text, "PSN") || strstr(text, "IBV_WC_"));
	expect_text(finding, "/symptom", "flushed");
	expect_text(finding, "/ends/0/site", "iwarp_sides.c");
	if (mistake->flaw == FLAW_PORT_DOWN)
		return;
	expect_fatal_event(id);
	if (mistake->flaw != FLAW_NO_DEPTH && (is_client || !across_network))
		expect_text(finding, "/because", "(post_mistake)");
	if (mistake->flaw == FLAW_NO_RECEIVE && !is_client)
		expect_number(finding, "/evidence/receiver_qpn", id->qp->qp_num);
}

static struct target offer_target(struct rdma_cm_id *id, enum flaw flaw)
{
	struct ibv_mr *mr =
		register_buffer(flaw == FLAW_OTHER_PD ? ibv_alloc_pd(id->verbs) : id->pd,
				flaw == FLAW_CLOSED_TARGET ? IBV_ACCESS_LOCAL_WRITE : OPEN);
	struct target target = { (uintptr_t)buffer + (flaw == FLAW_BOUNDS), mr->rkey };

	if (flaw == FLAW_LKEY)
		target.key = mr->lkey;
	if (flaw == FLAW_UNKNOWN_KEY)
		target.key = UNKNOWN_KEY;
	if (flaw == FLAW_STALE_KEY) {
		mr = ibv_reg_mr(id->pd, buffer, BYTES, OPEN);
		require(mr);
		target.key = mr->rkey;
		assert_int_equal(ibv_dereg_mr(mr), 0);
	}
	return target;
}

static void serve(void **state)
{
	const struct mistake *mistake = *state;
	struct rdma_cm_id *id = next_request(listen_at(first_port + (mistake - mistakes)));
	struct target target = offer_target(id, mistake->flaw);
	struct ibv_mr *mr = register_buffer(id->pd, IBV_ACCESS_LOCAL_WRITE);
	struct rdma_conn_param answer = { .private_data = &target,
					  .private_data_len = sizeof(target),
					  .responder_resources = mistake->flaw != FLAW_NO_DEPTH };

	/* One for the client's greeting, and two for what follows. */
	for (int i = 0; i < (mistake->flaw == FLAW_NO_RECEIVE ? 1 : 3); i++)
		assert_int_equal(rdma_post_recv(id, NULL, buffer,
						BYTES - (mistake->flaw == FLAW_SMALL_RECEIVE), mr),
				 0);
	assert_int_equal(rdma_accept(id, &answer), 0);
	expect_event(id->channel, RDMA_CM_EVENT_ESTABLISHED);
	if (!mistake->id) {
		expect_completion(id->recv_cq, IBV_WC_SUCCESS);
		expect_completion(id->recv_cq, IBV_WC_SUCCESS);
		expect_completion(id->recv_cq, IBV_WC_WR_FLUSH_ERR);
	}
	expect_outcome(id, mistake);
}

/* Returns NULL while the server does not listen. */
static struct rdma_cm_id *try_connect(uint16_t port, struct target *target)
{
	struct rdma_cm_id *id = resolve_to(NULL, server_address, port, RDMA_PS_TCP);
	struct rdma_cm_event *event;

	id_create_qp(id);
	assert_int_equal(rdma_connect(id, &(struct rdma_conn_param){ .initiator_depth = 1 }), 0);
	require(rdma_get_cm_event(id->channel, &event) == 0);
	bool connected = event->event == RDMA_CM_EVENT_ESTABLISHED;

	if (connected)
		memcpy(target, event->param.conn.private_data, sizeof(*target));
	rdma_ack_cm_event(event);
	return connected ? id : NULL;
}

__attribute__((noinline)) void post_mistake(struct rdma_cm_id *id, struct ibv_send_wr *request)
{
	struct ibv_send_wr *bad;

	assert_int_equal(ibv_post_send(id->qp, request, &bad), 0);
}

void reuse_send_slots(struct rdma_cm_id *id)
{
	struct ibv_send_wr harmless = { .opcode = IBV_WR_RDMA_WRITE }, *bad;
	struct ibv_wc completion;
	int found;

	/* No pause, so as to be ahead of the agent. The test's own timeout bounds it. */
	while (!(found = ibv_poll_cq(id->send_cq, 1, &completion)))
		continue;
	assert_int_equal(found, 1);
	assert_int_equal(completion.status, IBV_WC_SUCCESS);
	for (int slot = 0; slot < SEND_SLOTS; slot++)
		assert_int_equal(ibv_post_send(id->qp, &harmless, &bad), 0);
}

static void take_port_down(void)
{
	const char *softhca = getenv("SOFTHCA");
	int status;

	require(softhca);
	pid_t child = fork();

	if (!child) {
		execl(softhca, softhca, "port", "1", "down", NULL);
		_exit(1);
	}
	require(waitpid(child, &status, 0) == child && status == 0);
}

static void make_mistake(void **state)
{
	const struct mistake *mistake = *state;
	struct rdma_cm_id *id;
	struct target target;

	WAIT_UNTIL((id = try_connect(first_port + (mistake - mistakes), &target)));
	struct ibv_mr *mr = register_buffer(
		id->pd, mistake->flaw == FLAW_CLOSED_SINK ? IBV_ACCESS_LOCAL_WRITE : OPEN);
	struct ibv_sge entry = { (uintptr_t)buffer, BYTES, mr->lkey };
	struct ibv_send_wr request = { .opcode = mistake->opcode,
				       .sg_list = &entry,
				       .num_sge = 1,
				       .send_flags = IBV_SEND_SIGNALED,
				       .wr.rdma = { target.address, target.key } };

	/* A healthy request from another call, which must not get the blame. */
	assert_int_equal(rdma_post_send(id, NULL, buffer, 1, mr, IBV_SEND_SIGNALED), 0);
	expect_completion(id->send_cq, IBV_WC_SUCCESS);
	if (mistake->flaw == FLAW_PORT_DOWN)
		take_port_down();
	post_mistake(id, &request);
	expect_completion(id->send_cq, mistake->status);
	if (!mistake->id)
		assert_int_equal(rdma_disconnect(id), 0);
	expect_outcome(id, mistake);
}

static void expect_refusal(struct rdma_cm_id *client, const char *id)
{
	assert_int_equal(expect_event(client->channel, RDMA_CM_EVENT_REJECTED).cm.status,
			 -ECONNREFUSED);
	expect_text(await_finding(id, "note"), "/symptom", "-ECONNREFUSED");
	expect_healthy();
}

static struct rdma_cm_id *connect_to(uint16_t port)
{
	struct rdma_cm_id *id = resolve_to(NULL, server_address, port, RDMA_PS_TCP);

	id_create_qp(id);
	assert_int_equal(rdma_connect(id, NULL), 0);
	return id;
}

/* The server listens before it serves its first mistake, so it is there by now. */
static void a_rejection_is_noted(UNUSED void **state)
{
	expect_refusal(connect_to(first_port - 1), "cm-app-reject");
}

static void a_missing_listener_is_noted(UNUSED void **state)
{
	expect_refusal(connect_to(first_port - 2), "cm-no-listener");
}

static void the_server_rejects(UNUSED void **state)
{
	struct rdma_cm_id *listener = listen_at(first_port - 1);

	serve(&(void *){ (void *)mistakes });
	assert_int_equal(rdma_reject(next_request(listener), NULL, 0), 0);
	expect_text(await_finding("cm-app-reject", "note"), "/message", "called rdma_reject");
}

static void a_disconnect_is_healthy(UNUSED void **state)
{
	make_mistake(&(void *){ (void *)mistakes });
}

static const struct overtaken {
	const char *name;
	enum ibv_wr_opcode opcode;
	const char *id;
} overtaken[] = {
	{ "SEND", IBV_WR_SEND, "no-recv-posted" },
	{ "WRITE", IBV_WR_RDMA_WRITE, "bad-key" },
};

static void a_refusal_names_the_call_whose_slot_was_reused(void **state)
{
	static char message[32 * 1024];
	const struct overtaken *row = *state;
	struct rdma_cm_id *listener = listen_at(first_port);
	struct rdma_cm_id *id = connect_to(first_port);

	establish(listener, id);
	struct ibv_mr *mr = ibv_reg_mr(id->pd, message, sizeof(message), 0);

	require(mr);
	defer(release_region, mr);
	struct ibv_sge entry = { (uintptr_t)message, sizeof(message), mr->lkey };

	post_mistake(id, &(struct ibv_send_wr){ .opcode = row->opcode,
						.sg_list = &entry,
						.num_sge = 1,
						.send_flags = IBV_SEND_SIGNALED,
						.wr.rdma.rkey = UNKNOWN_KEY });
	reuse_send_slots(id);
	expect_text(expect_only_error(row->id), "/because", "(post_mistake)");
}

/* A sender that loses its race with the agent proves nothing, so it gets several tries. */
static int run_overtaken(void)
{
	int failed = 0;

	for (int round = 0; round < 6; round++)
		failed |= RUN_ISOLATED_CASES(a_refusal_names_the_call_whose_slot_was_reused,
					     overtaken);
	return failed;
}

int main(int argc, char **argv)
{
	if (argc != 5)
		return 2;
	server_address = argv[2];
	first_port = strtoul(argv[3], NULL, 10);
	is_client = !strcmp(argv[1], "client");
	across_network = !strcmp(argv[4], "network");
	if (!strcmp(argv[1], "alone"))
		return (run_foreign_peers() | run_overtaken()) != 0;
	int failed = is_client ? RUN_ISOLATED(a_disconnect_is_healthy)
			       : RUN_ISOLATED(the_server_rejects);

	if (is_client)
		failed |= RUN_ISOLATED(a_rejection_is_noted) |
			  RUN_ISOLATED(a_missing_listener_is_noted);
	/* Across a network, a port that goes down is only a disconnect to the other side. */
	failed |= run_isolated("mistakes", is_client ? make_mistake : serve, mistakes + 1,
			       sizeof(*mistakes), ARRAY_SIZE(mistakes) - 1 - across_network);
	return failed != 0;
}
