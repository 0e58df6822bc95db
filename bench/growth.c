/*
 * Does one thing to many objects, and prints what that cost this process, its children and the
 * agent, whose pid is in GROWTH_AGENT. Run it under `softhca run`.
 *
 * usage: growth CASE COUNT [COMMAND...]
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "scale/side.h"

enum {
	/* Failures that are under way together. */
	FAILURES_AT_ONCE = 50,
	SITES = 1000,
	RECEIVES_PER_SRQ = 10000,
	/* It is even, and no QP's number is. */
	NO_QPN = 0x123456,
	NO_LID = 200,
	NO_KEY = 0x12345678,
};

static size_t count;
static char **command;
static struct ibv_qp **qps;
static pid_t agent;
static double started;
static size_t failures_due;

static double seconds_of(struct timeval time)
{
	return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

static double processor_seconds(void)
{
	struct rusage self, children;
	struct timespec time = { 0 };
	clockid_t clock;

	getrusage(RUSAGE_SELF, &self);
	getrusage(RUSAGE_CHILDREN, &children);
	if (agent)
		check(!clock_getcpuclockid(agent, &clock) && !clock_gettime(clock, &time),
		      "the agent's clock");
	return seconds_of(self.ru_utime) + seconds_of(self.ru_stime) +
	       seconds_of(children.ru_utime) + seconds_of(children.ru_stime) + (double)time.tv_sec +
	       (double)time.tv_nsec / 1e9;
}

static void start(void)
{
	started = processor_seconds();
}

static void stop(void)
{
	printf("seconds %.3f\n", processor_seconds() - started);
}

static void await_child(pid_t child)
{
	int status;

	check(child > 0 && waitpid(child, &status, 0) == child && status == 0, "a child");
}

static void modify(struct ibv_qp *qp, enum ibv_qp_state state)
{
	check(!ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = state }, IBV_QP_STATE),
	      "ibv_modify_qp");
}

/* Pairs of QPs on one CQ, which has room for a completion or two of each. */
static void create_qps(bool with_srqs)
{
	struct address address;

	open_device(0, command[0] != NULL);
	check(!ibv_resize_cq(own.cq, 2 * (int)count), "ibv_resize_cq");
	check((qps = calloc(count, sizeof(struct ibv_qp *))), "calloc");
	for (size_t i = 0; i < count; i++) {
		struct ibv_srq_init_attr srq = { .attr = { .max_wr = RECEIVES_PER_SRQ,
							   .max_sge = 1 } };

		if (with_srqs && i % RECEIVES_PER_SRQ == 0)
			check((own.srq = ibv_create_srq(own.pd, &srq)), "ibv_create_srq");
		if (with_srqs)
			post_receive(0);
		qps[i] = create_qp(&address);
	}
}

static struct address address_of_peer(size_t index)
{
	struct address address = own.address;

	address.qpn = qps[index ^ 1]->qp_num;
	return address;
}

static void connect_qps(void)
{
	for (size_t i = 0; i < count; i++) {
		struct address peer = address_of_peer(i);

		connect_qp(qps[i], &peer);
	}
}

static void run_child(void)
{
	check(command[0], "a command");
	pid_t child = fork();

	if (!child)
		check(!execvp(command[0], command), command[0]);
	await_child(child);
}

/* A thread waits meanwhile for a completion of any of the QPs. */
static void run_command(void)
{
	pthread_t sleeper;

	create_qps(false);
	connect_qps();
	check(!pthread_create(&sleeper, NULL, sleep_on_channel, NULL), "pthread_create");
	start();
	run_child();
	stop();
}

/* The command is `softhca observe`, whose watcher is an orphan. Only that one's cost is printed. */
static void adopt_watcher(void)
{
	struct rusage usage;

	check(!prctl(PR_SET_CHILD_SUBREAPER, 1), "prctl");
	run_child();
	check(wait3(NULL, 0, &usage) > 0, "the watcher");
	printf("seconds %.3f kilobytes %ld\n",
	       seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime), usage.ru_maxrss);
}

static struct target own_target(void)
{
	return (struct target){ (uintptr_t)own.received, own.mr->rkey };
}

/* Each QP is left with the completion of a WRITE, or with those of a SEND and a receive. */
static void leave_completions(enum ibv_wr_opcode opcode)
{
	create_qps(opcode == IBV_WR_SEND);
	connect_qps();
	struct target target = own_target();

	for (size_t i = 0; i < count; i++)
		post(qps[i], opcode, &target);
}

static void expect_no_completion(void)
{
	check(ibv_poll_cq(own.cq, 1, &(struct ibv_wc){ 0 }) == 0, "a completion is left");
}

/* A stride that has no factor in common with the count meets each QP once. */
static void destroy(enum ibv_wr_opcode opcode, size_t stride)
{
	leave_completions(opcode);
	start();
	for (size_t i = 0; i < count; i++)
		check(!ibv_destroy_qp(qps[i * stride % count]), "ibv_destroy_qp");
	stop();
	expect_no_completion();
}

static void destroy_oldest_first(void)
{
	destroy(IBV_WR_RDMA_WRITE, 1);
}

static void destroy_newest_first(void)
{
	destroy(IBV_WR_RDMA_WRITE, count - 1);
}

static void destroy_with_srqs(void)
{
	destroy(IBV_WR_SEND, 7919);
}

static void reset(void)
{
	leave_completions(IBV_WR_RDMA_WRITE);
	start();
	for (size_t i = count; i--;)
		modify(qps[i], IBV_QPS_RESET);
	stop();
	expect_no_completion();
}

/* The agent does for a context what it does for a process that exits. */
static void close_device(void)
{
	leave_completions(IBV_WR_SEND);
	start();
	check(!ibv_close_device(own.context), "ibv_close_device");
	stop();
}

static void await_failures(void)
{
	struct ibv_wc completion;

	while (failures_due) {
		int got = ibv_poll_cq(own.cq, 1, &completion);

		check(got == 0 || (got == 1 && completion.status), "a failed completion");
		failures_due -= got;
		if (!got)
			usleep(200);
	}
}

struct attempt {
	struct ibv_qp *peer;
	struct address address;
	struct target target;
};

static void try(struct ibv_qp *qp, const struct attempt *attempt)
{
	connect_impatiently(qp, &attempt->address);
	post(qp, IBV_WR_RDMA_WRITE, &attempt->target);
	if (++failures_due == FAILURES_AT_ONCE)
		await_failures();
}

static void finish_failing(void)
{
	await_failures();
	check(!ibv_close_device(own.context), "ibv_close_device");
	stop();
}

/* Nobody is connected to the senders either, so nothing shows which QPs were meant. */
static void give_wrong_qpns(void)
{
	create_qps(false);
	struct attempt attempt = { NULL, own.address, own_target() };

	attempt.address.qpn = NO_QPN;
	start();
	for (size_t i = 0; i < count; i++)
		try(qps[i], &attempt);
	finish_failing();
}

/* The first of each pair fails, of the mistake that `spoil` makes. */
static void fail_in_pairs(void (*spoil)(struct attempt *attempt))
{
	create_qps(false);
	start();
	for (size_t i = 0; i < count; i += 2) {
		struct attempt attempt = { qps[i + 1], address_of_peer(i), own_target() };
		struct address back = address_of_peer(i + 1);

		connect_qp(attempt.peer, &back);
		spoil(&attempt);
		try(qps[i], &attempt);
	}
	finish_failing();
}

static void give_wrong_lid(struct attempt *attempt)
{
	attempt->address.lid = NO_LID;
}

static void give_wrong_psn(struct attempt *attempt)
{
	attempt->address.psn = 1000;
}

static void destroy_peer(struct attempt *attempt)
{
	check(!ibv_destroy_qp(attempt->peer), "ibv_destroy_qp");
}

static void give_wrong_key(struct attempt *attempt)
{
	check(ibv_reg_mr(own.pd, &own.sent, sizeof(own.sent), ACCESS), "ibv_reg_mr");
	attempt->target.rkey = NO_KEY;
}

#define TEN(statement)                                                                            \
	statement statement statement statement statement statement statement statement statement \
		statement

/* NOLINTNEXTLINE(readability-function-size): it is there for its thousand calls. */
static void refuse_at_each_site(void)
{
	TEN(TEN(TEN(ibv_create_cq(own.context, -1, NULL, NULL, 0);)))
	_exit(0);
}

static bool is_busy(pid_t pid)
{
	char path[64], line[512] = "";

	snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	FILE *file = fopen(path, "r");

	check(file && fgets(line, sizeof(line), file), path);
	fclose(file);
	return strstr(line, ") R ");
}

/* Findings are told apart by their process and their call. */
static void make_findings(void)
{
	start();
	for (size_t made = 0; made < count; made += SITES) {
		pid_t child = fork();

		if (!child) {
			open_device(0, false);
			refuse_at_each_site();
		}
		await_child(child);
		/* A run that falls too far behind loses findings. It is the parent. */
		while (is_busy(getppid()) || (agent && is_busy(agent)) || is_busy(getppid()))
			usleep(1000);
	}
	stop();
}

static const struct {
	const char *name;
	void (*run)(void);
	void (*spoil)(struct attempt *attempt);
} cases[] = {
	{ "command", .run = run_command },
	{ "watcher", .run = adopt_watcher },
	{ "destroy-oldest", .run = destroy_oldest_first },
	{ "destroy-newest", .run = destroy_newest_first },
	{ "destroy-srq", .run = destroy_with_srqs },
	{ "reset", .run = reset },
	{ "close", .run = close_device },
	{ "findings", .run = make_findings },
	{ "wrong-qpn", .run = give_wrong_qpns },
	{ "wrong-address", .spoil = give_wrong_lid },
	{ "psn-mismatch", .spoil = give_wrong_psn },
	{ "peer-gone", .spoil = destroy_peer },
	{ "bad-key", .spoil = give_wrong_key },
};

int main(int argc, char **argv)
{
	agent = (pid_t)strtol(getenv("GROWTH_AGENT") ?: "0", NULL, 10);
	count = argc > 2 ? strtoul(argv[2], NULL, 10) : 0;
	for (size_t i = 0; count && count % 2 == 0 && i < sizeof(cases) / sizeof(*cases); i++) {
		if (strcmp(argv[1], cases[i].name) != 0)
			continue;
		command = argv + 3;
		if (cases[i].run)
			cases[i].run();
		else
			fail_in_pairs(cases[i].spoil);
		return 0;
	}
	fprintf(stderr, "usage: %s CASE EVEN_COUNT [COMMAND...]\n", argv[0]);
	return 2;
}
