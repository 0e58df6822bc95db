/* A sender that stops inside ibv_post_send, when the adapter first reads its buffer. */
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "findings/findings.h"

static struct endpoint *a, *b;

static void stop_here(UNUSED int number)
{
	raise(SIGSTOP);
}

static void send_and_stop(struct peer *parent, UNUSED const void *argument)
{
	a = endpoint_open((struct endpoint_options){ 0 });
	peer_connect(parent, a);
	send_expecting(a, IBV_WC_SUCCESS);
	signal(SIGSEGV, stop_here);
	require(!mprotect(a->buffer, a->buffer_size, PROT_NONE));
	post_send(a, IBV_WR_SEND, 8);
	abort();
}

static void *fail_qp(UNUSED void *argument)
{
	qp_force(b->qp, IBV_QPS_ERR);
	return NULL;
}

static void a_stopped_holder_is_named(UNUSED void **state)
{
	if (in_debug_mode()) {
		print_message("SKIP: under --debug, only the agent does the adapter's work\n");
		skip();
	}
	struct peer *sender = peer_start(send_and_stop, NULL);
	pthread_t thread;
	int status;

	b = endpoint_open((struct endpoint_options){ .device = 1 });
	qp_advance(b->qp, connection_attributes(b, endpoint_address(b)), IBV_QPS_INIT);
	post_recv(b, 0, 0, 64);
	post_recv(b, 1, 0, 64);
	peer_connect(sender, b);
	require(waitpid(sender->pid, &status, WUNTRACED) == sender->pid && WIFSTOPPED(status));
	require(!pthread_create(&thread, NULL, fail_qp, NULL));
	struct json_object *finding = await_finding("peer-stopped", "warning");

	expect_number(finding, "/evidence/stopped_pid", sender->pid);
	expect_number(finding, "/ends/0/qpn", b->qp->qp_num);
	peer_kill(sender);
	require(!pthread_join(thread, NULL));
}

int main(void)
{
	const struct CMUnitTest tests[] = { TEST(a_stopped_holder_is_named) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
