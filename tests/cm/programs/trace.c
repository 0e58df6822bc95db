/*
 * trace SERVER_ADDRESS CLIENT_ADDRESS
 *
 * Plays both sides of each way in which a connection starts, fails or ends, and prints what
 * librdmacm reports. It prints nothing that depends on the device or on timing, so that the
 * output of two adapters can be compared: see ../trace.sh.
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define MUST(condition) ((condition) ? (void)0 : err(1, "line %d: %s", __LINE__, #condition))

enum {
	PATIENCE_MS = 20000,
	FIRST_PORT = 7100,
	REMOTE_ACCESS = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
};

struct side {
	const char *name;
	struct rdma_event_channel *channel;
	struct rdma_cm_id *id;
	uint32_t qp_number;
	struct side *other;
};

static struct side server, client;
static struct rdma_cm_id *listener;
static struct sockaddr_in server_address = { .sin_family = AF_INET };
static struct sockaddr_in client_address = { .sin_family = AF_INET };
static enum rdma_port_space port_space;
static uint8_t pattern[UINT8_MAX];

static void print_private_data(const uint8_t *data, int length)
{
	int given = 0;
	int end;

	while (given < length && data[given] == pattern[given])
		given++;
	for (end = given; end < length && data[end] == 0;)
		end++;
	printf("    private data: %d bytes, %d as given, then %d zeros\n", length, given,
	       end - given);
}

static const char *describe_qp(const struct side *side, uint32_t number)
{
	if (number == 0)
		return "0";
	return number == side->other->qp_number ? "the peer's" : "another";
}

static void print_event(const struct side *side, const struct rdma_cm_event *event)
{
	const struct rdma_conn_param *conn = &event->param.conn;
	const struct rdma_ud_param *ud = &event->param.ud;

	printf("  %s: %s, status %d\n", side->name, rdma_event_str(event->event), event->status);
	if (conn->private_data_len)
		print_private_data(conn->private_data, conn->private_data_len);
	if (port_space == RDMA_PS_UDP && event->event == RDMA_CM_EVENT_ESTABLISHED)
		printf("    qp %s, qkey %#x\n", describe_qp(side, ud->qp_num), ud->qkey);
	else if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST ||
		 event->event == RDMA_CM_EVENT_ESTABLISHED)
		printf("    qp %s, responder %d, initiator %d, flow %d, retry %d, rnr %d, srq %d\n",
		       describe_qp(side, conn->qp_num), conn->responder_resources,
		       conn->initiator_depth, conn->flow_control, conn->retry_count,
		       conn->rnr_retry_count, conn->srq);
}

static bool has_event(const struct side *side, int patience_ms)
{
	struct pollfd readable = { .fd = side->channel->fd, .events = POLLIN };

	return poll(&readable, 1, patience_ms) == 1;
}

static void take_event(struct side *side, bool print)
{
	struct rdma_cm_event *event;

	if (!has_event(side, PATIENCE_MS)) {
		printf("  %s: no event\n", side->name);
		return;
	}
	MUST(rdma_get_cm_event(side->channel, &event) == 0);
	if (print)
		print_event(side, event);
	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
		side->id = event->id;
	MUST(rdma_ack_cm_event(event) == 0);
}

static void show_event(struct side *side)
{
	take_event(side, true);
}

static void show_call(const struct side *side, const char *call, int result)
{
	printf("  %s: %s: %s\n", side->name, call, result ? strerror(errno) : "ok");
}

static void show_qp(const struct side *side)
{
	static const char *const states[] = { "RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR" };
	int mask = IBV_QP_STATE | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_ACCESS_FLAGS |
		   IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	struct ibv_qp_init_attr initial;
	struct ibv_qp_attr now;

	MUST(ibv_query_qp(side->id->qp, &now, mask, &initial) == 0);
	printf("  %s: qp in %s", side->name, states[now.qp_state]);
	if (now.qp_state == IBV_QPS_RTS)
		printf(", reads out %d, in %d, retry %d, rnr %d, rnr timer %d, access %#x",
		       now.max_rd_atomic, now.max_dest_rd_atomic, now.retry_cnt, now.rnr_retry,
		       now.min_rnr_timer, now.qp_access_flags & REMOTE_ACCESS);
	putchar('\n');
}

static void create_qp(struct side *side)
{
	struct ibv_qp_init_attr attributes = {
		.qp_type = port_space == RDMA_PS_UDP ? IBV_QPT_UD : IBV_QPT_RC,
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
	};

	MUST(side->id && rdma_create_qp(side->id, NULL, &attributes) == 0);
	side->qp_number = side->id->qp->qp_num;
}

static void destroy_id(struct side *side)
{
	if (!side->id)
		return;
	if (side->id->qp)
		rdma_destroy_qp(side->id);
	MUST(rdma_destroy_id(side->id) == 0);
	side->id = NULL;
}

static void start_listening(void)
{
	MUST((server.channel = rdma_create_event_channel()));
	MUST(rdma_create_id(server.channel, &listener, NULL, port_space) == 0);
	MUST(rdma_bind_addr(listener, (struct sockaddr *)&server_address) == 0);
	MUST(rdma_listen(listener, 4) == 0);
}

static void resolve(void)
{
	MUST((client.channel = rdma_create_event_channel()));
	MUST(rdma_create_id(client.channel, &client.id, NULL, port_space) == 0);
	MUST(rdma_resolve_addr(client.id, (struct sockaddr *)&client_address,
			       (struct sockaddr *)&server_address, PATIENCE_MS) == 0);
	show_event(&client);
	MUST(rdma_resolve_route(client.id, PATIENCE_MS) == 0);
	show_event(&client);
	create_qp(&client);
}

/* The two sides' values all differ, to show which ends up where. */
static void send_request(uint8_t length)
{
	struct rdma_conn_param parameters = {
		pattern,	   length,	     .responder_resources = 4, .initiator_depth = 8,
		.flow_control = 1, .retry_count = 5, .rnr_retry_count = 6
	};

	show_call(&client, "connect", rdma_connect(client.id, &parameters));
}

static void send_accept(uint8_t length)
{
	struct rdma_conn_param parameters = { pattern,
					      length,
					      .responder_resources = 2,
					      .initiator_depth = 1,
					      .retry_count = 2,
					      .rnr_retry_count = 3 };

	if (!server.id || !server.id->qp)
		create_qp(&server);
	show_call(&server, "accept", rdma_accept(server.id, &parameters));
}

static void request(uint8_t length)
{
	start_listening();
	resolve();
	send_request(length);
	show_event(&server);
}

static void establish(uint8_t request_length, uint8_t reply_length)
{
	request(request_length);
	send_accept(reply_length);
	show_event(&client);
	show_event(&server);
}

static void play_connect(void)
{
	establish(10, 20);
	show_qp(&client);
	show_qp(&server);
}

static void play_longest_private_data(void)
{
	establish(56, 196);
}

static void play_too_much_private_data(void)
{
	start_listening();
	resolve();
	send_request(57);
}

static void play_too_much_in_accept(void)
{
	request(0);
	send_accept(197);
	show_event(&client);
}

static void play_reject(void)
{
	request(0);
	show_call(&server, "reject", rdma_reject(server.id, pattern, 30));
	show_event(&client);
}

static void play_reject_at_length(void)
{
	request(0);
	show_call(&server, "reject with 149", rdma_reject(server.id, pattern, 149));
	show_call(&server, "reject with 148", rdma_reject(server.id, pattern, 148));
	show_event(&client);
}

static void play_no_listener(void)
{
	resolve();
	send_request(0);
	show_event(&client);
}

static void disconnect_from(struct side *first)
{
	establish(0, 0);
	show_call(first, "disconnect", rdma_disconnect(first->id));
	show_event(first->other);
	show_qp(first);
	show_qp(first->other);
	printf("  %s: %s\n", first->name, has_event(first, 0) ? "has an event" : "still waits");
	show_call(first->other, "disconnect", rdma_disconnect(first->other->id));
	show_event(first);
	show_qp(first->other);
}

static void play_client_disconnects(void)
{
	disconnect_from(&client);
	show_event(&client);
	show_event(&server);
}

static void play_server_disconnects(void)
{
	disconnect_from(&server);
}

static void play_destroy_connected(void)
{
	establish(0, 0);
	destroy_id(&client);
	show_event(&server);
}

static void play_destroy_request(void)
{
	request(0);
	destroy_id(&server);
	show_event(&client);
}

/* The server learns of it only when it answers. A refused request shows that the news is in. */
static void play_client_gives_up(void)
{
	request(0);
	create_qp(&server);
	destroy_id(&client);
	server_address.sin_port = htons(FIRST_PORT - 1);
	play_no_listener();
	printf("  server: %s\n", has_event(&server, 0) ? "has an event" : "has no event");
	send_accept(0);
}

static void play_destroy_listener(void)
{
	start_listening();
	resolve();
	send_request(0);
	MUST(has_event(&server, PATIENCE_MS));
	MUST(rdma_destroy_id(listener) == 0);
	printf("  server: %s\n", has_event(&server, 0) ? "has an event" : "the request is gone");
	show_event(&client);
}

/* The victim is forked before this process opens anything, and its output is discarded. */
static pid_t start_victim(void (*function)(void))
{
	pid_t pid = fork();

	MUST(pid >= 0);
	if (pid == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		MUST(freopen("/dev/null", "w", stdout));
		function();
		for (;;)
			pause();
	}
	return pid;
}

static void wait_for_pause(pid_t victim)
{
	MUST(waitpid(victim, NULL, WUNTRACED) == victim);
}

static void kill_victim(pid_t victim, struct side *survivor)
{
	MUST(kill(victim, SIGKILL) == 0 && waitpid(victim, NULL, 0) == victim);
	printf("  %s: killed\n", survivor->other->name);
	show_event(survivor);
}

static void victim_connects(void)
{
	raise(SIGSTOP);
	resolve();
	send_request(0);
	take_event(&client, false);
}

static void victim_takes_request(void)
{
	start_listening();
	raise(SIGSTOP);
	take_event(&server, false);
	raise(SIGSTOP);
}

static void victim_accepts(void)
{
	victim_takes_request();
	send_accept(0);
	take_event(&server, false);
	raise(SIGSTOP);
}

static void play_client_killed(void)
{
	pid_t victim = start_victim(victim_connects);

	wait_for_pause(victim);
	start_listening();
	kill(victim, SIGCONT);
	take_event(&server, false);
	send_accept(0);
	show_event(&server);
	kill_victim(victim, &server);
	show_qp(&server);
}

static pid_t request_from_victim(void (*function)(void))
{
	pid_t victim = start_victim(function);

	wait_for_pause(victim);
	kill(victim, SIGCONT);
	resolve();
	send_request(0);
	wait_for_pause(victim);
	return victim;
}

static void play_server_killed(void)
{
	pid_t victim = request_from_victim(victim_accepts);

	kill(victim, SIGCONT);
	take_event(&client, false);
	wait_for_pause(victim);
	kill_victim(victim, &client);
	show_qp(&client);
}

static void play_server_killed_early(void)
{
	kill_victim(request_from_victim(victim_takes_request), &client);
}

static void play_lookup(void)
{
	request(180);
	send_accept(100);
	show_event(&client);
}

static const struct scene {
	const char *name;
	void (*play)(void);
	enum rdma_port_space port_space;
} scenes[] = {
	{ "connect", play_connect, RDMA_PS_TCP },
	{ "the longest private data", play_longest_private_data, RDMA_PS_TCP },
	{ "too much private data in connect", play_too_much_private_data, RDMA_PS_TCP },
	{ "too much private data in accept", play_too_much_in_accept, RDMA_PS_TCP },
	{ "reject", play_reject, RDMA_PS_TCP },
	{ "reject with the longest private data", play_reject_at_length, RDMA_PS_TCP },
	{ "no listener", play_no_listener, RDMA_PS_TCP },
	{ "the client disconnects", play_client_disconnects, RDMA_PS_TCP },
	{ "the server disconnects", play_server_disconnects, RDMA_PS_TCP },
	{ "a connected id is destroyed", play_destroy_connected, RDMA_PS_TCP },
	{ "a request is destroyed unanswered", play_destroy_request, RDMA_PS_TCP },
	{ "the client gives up before the answer", play_client_gives_up, RDMA_PS_TCP },
	{ "the listener is destroyed with a request waiting", play_destroy_listener, RDMA_PS_TCP },
	{ "the client is killed", play_client_killed, RDMA_PS_TCP },
	{ "the server is killed", play_server_killed, RDMA_PS_TCP },
	{ "the server is killed before it answers", play_server_killed_early, RDMA_PS_TCP },
	{ "datagram lookup", play_lookup, RDMA_PS_UDP },
	{ "datagram lookup, rejected", play_reject, RDMA_PS_UDP },
	{ "datagram lookup, no listener", play_no_listener, RDMA_PS_UDP },
};

/* Each scene has a process of its own, whose exit cleans up. */
static bool play(const struct scene *scene, uint16_t port)
{
	int status;
	pid_t pid;

	printf("%s\n", scene->name);
	MUST((pid = fork()) >= 0);
	if (pid == 0) {
		server_address.sin_port = htons(port);
		port_space = scene->port_space;
		scene->play();
		_exit(0);
	}
	return waitpid(pid, &status, 0) == pid && status == 0;
}

int main(int argc, char **argv)
{
	int failures = 0;

	if (argc != 3 || inet_pton(AF_INET, argv[1], &server_address.sin_addr) != 1 ||
	    inet_pton(AF_INET, argv[2], &client_address.sin_addr) != 1)
		errx(2, "usage: trace SERVER_ADDRESS CLIENT_ADDRESS");
	setvbuf(stdout, NULL, _IOLBF, 0);
	server = (struct side){ .name = "server", .other = &client };
	client = (struct side){ .name = "client", .other = &server };
	for (size_t i = 0; i < sizeof(pattern); i++)
		pattern[i] = (uint8_t)(i + 1);
	for (size_t i = 0; i < sizeof(scenes) / sizeof(scenes[0]); i++)
		failures += !play(&scenes[i], (uint16_t)(FIRST_PORT + i));
	return failures != 0;
}
