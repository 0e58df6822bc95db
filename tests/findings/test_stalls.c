/*
 * Programs that wait for an event or a completion, in vain or with good reason. Each scene has a
 * process of its own and all run at once, so that they share the time that a stall takes.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/select.h>
#include <unistd.h>

#include "findings/findings.h"

enum {
	DEPTH = 32,
	NAP_MILLISECONDS = 20,
};

static struct endpoint *a, *b;
static sem_t staged;

static void nap(void)
{
	poll(NULL, 0, NAP_MILLISECONDS);
}

static void arm(struct ibv_cq *cq)
{
	assert_int_equal(ibv_req_notify_cq(cq, 0), 0);
}

static struct ibv_cq *take_event(void)
{
	struct ibv_cq *cq;
	void *context;

	assert_int_equal(ibv_get_cq_event(b->channel, &cq, &context), 0);
	return cq;
}

/* From a to b, whose CQs share a channel. */
static void deliver(int count)
{
	for (int i = 0; i < count; i++) {
		post_recv(b, i, 0, 64);
		send_expecting(a, IBV_WC_SUCCESS);
	}
}

/* The scenes' set-ups. */

static void never_armed(void)
{
	deliver(1);
}

static void armed_too_late(void)
{
	deliver(1);
	arm(b->recv_cq);
}

static void not_armed_again(void)
{
	arm(b->recv_cq);
	deliver(1);
	ibv_ack_cq_events(take_event(), 1);
	wait_completion(b->recv_cq);
	deliver(1);
}

static void half_drained(void)
{
	arm(b->recv_cq);
	deliver(20);
	ibv_ack_cq_events(take_event(), 1);
	arm(b->recv_cq);
	for (int i = 0; i < 10; i++)
		wait_completion(b->recv_cq);
}

static void solicited_only(void)
{
	assert_int_equal(ibv_req_notify_cq(b->recv_cq, 1), 0);
	deliver(1);
}

static void armed_and_empty(void)
{
	post_recv(b, 0, 0, 64);
	arm(b->recv_cq);
}

static void sends_unpolled(void)
{
	post_send(b, IBV_WR_RDMA_WRITE, 8);
	post_send(b, IBV_WR_RDMA_WRITE, 8);
	/* Answers keep their order, so the first write has completed once a sees the third. */
	b->buffer[0] = 1;
	post_send(b, IBV_WR_RDMA_WRITE, 8);
	WAIT_UNTIL(__atomic_load_n(a->buffer, __ATOMIC_ACQUIRE));
	armed_and_empty();
}

static void other_cq_undrained(void)
{
	armed_and_empty();
	post_send(b, IBV_WR_RDMA_WRITE, 8);
	wait_completion(b->send_cq);
	arm(b->send_cq);
	post_send(b, IBV_WR_RDMA_WRITE, 8);
	arm(take_event());
}

static void *poll_then_work(void *polled)
{
	wait_completion(b->recv_cq);
	sem_post(polled);
	pause();
	return NULL;
}

static void handed_to_a_worker(void)
{
	static sem_t polled;
	pthread_t worker;

	half_drained();
	require(!sem_init(&polled, 0, 0));
	require(!pthread_create(&worker, NULL, poll_then_work, &polled));
	sem_wait(&polled);
}

static void acknowledged_on_the_other_cq(void)
{
	arm(b->send_cq);
	arm(b->recv_cq);
	deliver(1);
	post_send(b, IBV_WR_RDMA_WRITE, 8);
	take_event();
	take_event();
	ibv_ack_cq_events(b->recv_cq, 2);
	destroy_qp(b);
}

static void acknowledged_twice(void)
{
	arm(b->send_cq);
	post_send(b, IBV_WR_RDMA_WRITE, 8);
	take_event();
	ibv_ack_cq_events(b->send_cq, 2);
	destroy_qp(b);
}

static void async_event_kept(void)
{
	struct ibv_async_event event;

	b = endpoint_open((struct endpoint_options){ .srq = true });
	endpoint_connect(b, endpoint_address(a));
	qp_force(b->qp, IBV_QPS_ERR);
	assert_int_equal(ibv_get_async_event(b->context, &event), 0);
}

static void send_refused(void)
{
	qp_force(b->qp, IBV_QPS_RESET);
	qp_advance(b->qp, connection_attributes(b, endpoint_address(a)), IBV_QPS_RTR);
	assert_int_equal(try_post(b, make_request(b, IBV_WR_SEND, 8)), EINVAL);
}

static void receive_refused(void)
{
	struct ibv_sge sge = buffer_sge(b, 0, 64);

	qp_force(b->qp, IBV_QPS_RESET);
	assert_int_equal(try_post_recv(b, 0, &sge, 1), EINVAL);
	endpoint_connect(b, endpoint_address(a));
}

static void receive_posted_again(void)
{
	receive_refused();
	post_recv(b, 0, 0, 64);
}

/* The ways to wait. */

static void in_get_cq_event(void)
{
	take_event();
}

static void in_poll(void)
{
	poll(&(struct pollfd){ .fd = b->channel->fd, .events = POLLIN }, 1, -1);
}

static void in_timed_polls(void)
{
	while (!poll(&(struct pollfd){ .fd = b->channel->fd, .events = POLLIN }, 1, 100))
		;
}

static void in_select(void)
{
	fd_set set;

	FD_ZERO(&set);
	FD_SET(b->channel->fd, &set);
	select(b->channel->fd + 1, &set, NULL, NULL, NULL);
}

static int epoll_with(int descriptor)
{
	struct epoll_event event = { .events = EPOLLIN };
	int set = epoll_create1(0);

	require(!epoll_ctl(set, EPOLL_CTL_ADD, descriptor, &event));
	require(!epoll_ctl(set, EPOLL_CTL_ADD, eventfd(0, 0), &event));
	return set;
}

static void in_epoll(void)
{
	epoll_wait(epoll_with(b->channel->fd), &(struct epoll_event){ 0 }, 1, -1);
}

static void in_nested_epoll(void)
{
	epoll_wait(epoll_with(epoll_with(b->channel->fd)), &(struct epoll_event){ 0 }, 1, -1);
}

static void without_blocking(void)
{
	struct ibv_cq *cq;
	void *context;

	require(!fcntl(b->channel->fd, F_SETFL, O_NONBLOCK));
	while (ibv_get_cq_event(b->channel, &cq, &context))
		nap();
}

static void for_something_else(void)
{
	epoll_with(b->channel->fd);
	epoll_wait(epoll_with(eventfd(0, 0)), &(struct epoll_event){ 0 }, 1, -1);
}

static void asleep(void)
{
	pause();
}

static void polling(void)
{
	struct ibv_wc completion;

	while (!ibv_poll_cq(b->send_cq, 1, &completion) && !ibv_poll_cq(b->recv_cq, 1, &completion))
		nap();
}

static void in_destroy_cq(void)
{
	assert_int_equal(ibv_destroy_cq(b->send_cq), 0);
}

static void in_destroy_qp(void)
{
	destroy_qp(b);
}

/* The ways out. */

static void send_one_more(void)
{
	deliver(1);
}

static void acknowledge(void)
{
	ibv_ack_cq_events(b->send_cq, 1);
}

#define SCENE(set_up, wait, ...)                             \
	{                                                    \
#set_up " " #wait, set_up, wait, __VA_ARGS__ \
	}
#define MISSED(set_up, wait, armed) \
	SCENE(set_up, wait, "cq-event-missed", "/evidence/armed", armed, NULL)
#define HEALTHY(set_up, wait) SCENE(set_up, wait, NULL, NULL, NULL, NULL)

static const struct scene {
	const char *name;
	void (*set_up)(void);
	void (*wait)(void);
	const char *id;
	const char *pointer;
	const char *text;
	void (*release)(void);
} scenes[] = {
	HEALTHY(armed_and_empty, in_get_cq_event),
	HEALTHY(armed_and_empty, in_epoll),
	HEALTHY(sends_unpolled, in_get_cq_event),
	HEALTHY(sends_unpolled, in_poll),
	HEALTHY(never_armed, asleep),
	HEALTHY(half_drained, asleep),
	HEALTHY(half_drained, for_something_else),
	HEALTHY(handed_to_a_worker, in_get_cq_event),
	HEALTHY(send_refused, asleep),
	HEALTHY(receive_posted_again, polling),
	MISSED(never_armed, in_get_cq_event, "no"),
	MISSED(not_armed_again, in_get_cq_event, "no"),
	MISSED(solicited_only, in_get_cq_event, "solicited"),
	MISSED(other_cq_undrained, in_get_cq_event, "all"),
	MISSED(armed_too_late, in_poll, "all"),
	MISSED(half_drained, in_timed_polls, "all"),
	MISSED(half_drained, in_select, "all"),
	MISSED(not_armed_again, in_epoll, "no"),
	MISSED(half_drained, in_nested_epoll, "all"),
	MISSED(half_drained, without_blocking, "all"),
	SCENE(half_drained, in_get_cq_event, "cq-event-missed", "/message", "10 completions wait",
	      send_one_more),
	SCENE(acknowledged_on_the_other_cq, in_destroy_cq, "event-unacked", "/because",
	      "1 too many was acknowledged on another one", acknowledge),
	SCENE(acknowledged_twice, in_destroy_cq, "event-unacked", "/message",
	      "1 completion event too many was acknowledged", NULL),
	SCENE(async_event_kept, in_destroy_qp, "event-unacked", "/evidence/events", "async", NULL),
	SCENE(send_refused, polling, "qp-not-ready", "/message", "in RTR when a send", NULL),
	SCENE(send_refused, in_get_cq_event, "qp-not-ready", "/because", "(try_post)", NULL),
	SCENE(receive_refused, polling, "qp-not-ready", "/message", "in RESET when a receive",
	      NULL),
};

static struct actor {
	struct peer *peer;
	pid_t pid;
} actors[ARRAY_SIZE(scenes)];

static void *act(void *argument)
{
	const struct scene *scene = argument;

	pair_connect((struct endpoint_options){ .depth = DEPTH, .channel = true }, &a, &b);
	scene->set_up();
	sem_post(&staged);
	scene->wait();
	return NULL;
}

/* Ends with its other thread still waiting. */
static void play(struct peer *parent, const void *argument)
{
	const struct scene *scene = argument;
	pthread_t thread;

	require(!sem_init(&staged, 0, 0) && !pthread_create(&thread, NULL, act, (void *)scene));
	sem_wait(&staged);
	peer_barrier(parent);
	peer_barrier(parent);
	if (scene->id) {
		struct json_object *finding = expect_only_error(scene->id);

		expect_text(finding, "/stalled", "true");
		expect_text(finding, scene->pointer, scene->text);
	}
	if (scene->release) {
		scene->release();
		require(!pthread_join(thread, NULL));
		await_finding(scene->id, "note");
	}
	if (!scene->id || scene->release)
		expect_healthy();
	_exit(0);
}

/* Of any process, even one that has ended: its findings in that report with this text there. */
static int count_findings(const char *report, pid_t pid, const char *pointer, const char *text)
{
	FILE *file = fopen(report ?: "", "re");
	char *line = NULL;
	size_t room = 0;
	int count = 0;

	require(file && !flock(fileno(file), LOCK_SH));
	while (getline(&line, &room, file) > 0) {
		struct json_object *finding = json_tokener_parse(line), *owner, *member;

		count += !json_pointer_get(finding, "/ends/0/pid", &owner) &&
			 !json_pointer_get(finding, pointer, &member) &&
			 json_object_get_int(owner) == pid &&
			 !strcmp(json_object_get_string(member), text);
		json_object_put(finding);
	}
	free(line);
	fclose(file);
	return count;
}

static int errors_of(pid_t pid)
{
	return count_findings(getenv("SOFTHCA_TEST_REPORT"), pid, "/severity", "error");
}

/* An observation sees a wait only while it lasts, and looks at its own pace. */
static void await_finding_of(pid_t pid, const char *id)
{
	const char *observed = getenv("SOFTHCA_TEST_OBSERVED_REPORT");

	WAIT_UNTIL((nap(), errors_of(pid)));
	if (observed && !strcmp(id, "cq-event-missed"))
		WAIT_UNTIL((nap(), count_findings(observed, pid, "/id", id)));
}

/* The healthy scenes come first, so they have waited longest when the others are found out. */
static void only_waits_in_vain_are_errors(UNUSED void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(scenes); i++) {
		actors[i].peer = peer_start(play, &scenes[i]);
		actors[i].pid = actors[i].peer->pid;
		peer_barrier(actors[i].peer);
	}
	for (size_t i = ARRAY_SIZE(scenes); i--;) {
		print_message("%s\n", scenes[i].name);
		if (scenes[i].id)
			await_finding_of(actors[i].pid, scenes[i].id);
		peer_barrier(actors[i].peer);
		peer_join(actors[i].peer);
	}
	/* The end of a process does not end its wait well. */
	for (size_t i = 0; i < ARRAY_SIZE(scenes); i++)
		assert_int_equal(errors_of(actors[i].pid), scenes[i].id && !scenes[i].release);
}

int main(void)
{
	const struct CMUnitTest tests[] = { TEST(only_waits_in_vain_are_errors) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
