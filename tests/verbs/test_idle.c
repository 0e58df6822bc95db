/* A busy poller that gives up its core. This program's syscall() sees the library do that. */
#include <dlfcn.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "support/fixture.h"

enum {
	SYSCALL_ARGUMENTS = 6
};

/* Sends one message during the next yield. */
static struct endpoint *volatile sender;

__attribute__((visibility("default"), no_sanitize("address"))) long syscall(long number, ...)
{
	static long (*next)(long, ...);
	struct endpoint *endpoint = sender;
	long in[SYSCALL_ARGUMENTS];
	va_list list;

	va_start(list, number);
	for (int i = 0; i < SYSCALL_ARGUMENTS; i++)
		in[i] = va_arg(list, long);
	va_end(list);
	if (!next)
		next = (__typeof__(next))dlsym(RTLD_NEXT, "syscall");
	if (number == SYS_sched_yield && endpoint) {
		sender = NULL;
		perform(endpoint, make_request(endpoint, IBV_WR_SEND, 8));
	}
	return next(number, in[0], in[1], in[2], in[3], in[4], in[5]);
}

static void a_poll_that_yields_returns_what_arrived_meanwhile(UNUSED void **state)
{
	struct endpoint *a, *b;
	struct ibv_wc wc;
	int count = 0;

	pair_connect((struct endpoint_options){ 0 }, &a, &b);
	post_recv(b, 1, 0, 8);
	sender = a;
	for (double deadline = seconds_now() + DEADLINE_SECONDS; sender;) {
		require(seconds_now() < deadline);
		count = ibv_poll_cq(b->recv_cq, 1, &wc);
	}
	assert_int_equal(count, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_poll_that_yields_returns_what_arrived_meanwhile),
	};

	return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
