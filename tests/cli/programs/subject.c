/*
 * Something for `softhca why` and `softhca status` to look at, on two nodes. It sets up the scene
 * that its first argument names, prints "ready PID", and stays so until SIGTERM.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/fixture.h"

enum {
	MESSAGE = 100,
	RECEIVES = 5,
	SENDS = 3,
	CROWD = 10000,
};

static struct endpoint *a;
static struct endpoint *b;

/* Of three messages, one completion has been polled at each end. */
static void healthy(char **arguments UNUSED)
{
	pair_connect((struct endpoint_options){ 0 }, &a, &b);
	for (int i = 0; i < RECEIVES; i++)
		post_recv(b, i, 0, MESSAGE);
	for (int i = 0; i < SENDS; i++)
		post_send(a, IBV_WR_SEND, MESSAGE);
	expect_completion(a->send_cq, IBV_WC_SUCCESS);
	expect_completion(b->recv_cq, IBV_WC_SUCCESS);
}

static void stuck(char **arguments UNUSED)
{
	pair_open((struct endpoint_options){ .srq = true }, &a, &b);
	struct ibv_qp_attr attributes = connection_attributes(a, endpoint_address(b));

	attributes.rnr_retry = 7;
	endpoint_connect(b, endpoint_address(a));
	endpoint_connect_with(a, attributes);
	post_send(a, IBV_WR_SEND, MESSAGE);
}

static void refused(char **arguments UNUSED)
{
	struct ibv_qp_attr attributes = { .qp_state = IBV_QPS_INIT };

	a = endpoint_open((struct endpoint_options){ 0 });
	assert_int_not_equal(ibv_modify_qp(a->qp, &attributes, IBV_QP_STATE), 0);
}

static void crowd(char **arguments UNUSED)
{
	a = endpoint_open((struct endpoint_options){ .no_qp = true });
	struct ibv_qp_init_attr attributes = {
		.send_cq = a->send_cq,
		.recv_cq = a->recv_cq,
		.qp_type = IBV_QPT_RC,
		.cap = { .max_send_wr = 1, .max_recv_wr = 1 },
	};

	for (int i = 0; i < CROWD; i++)
		assert_non_null(ibv_create_qp(a->pd, &attributes));
}

static void tell(const char *fifo, struct address address)
{
	FILE *stream = fopen(fifo, "w");

	assert_non_null(stream);
	assert_int_equal(fwrite(&address, sizeof(address), 1, stream), 1);
	fclose(stream);
}

static struct address hear(const char *fifo)
{
	FILE *stream = fopen(fifo, "r");
	struct address address;

	assert_non_null(stream);
	assert_int_equal(fread(&address, sizeof(address), 1, stream), 1);
	fclose(stream);
	return address;
}

/* These two are one PSN mismatch, in two processes. Each takes the same two FIFOs. */
static void receiver(char **fifos)
{
	b = endpoint_open((struct endpoint_options){ 0 });
	struct address remote = hear(fifos[0]);

	remote.psn = (remote.psn - 1000) & 0xffffff;
	endpoint_connect(b, remote);
	post_recv(b, 0, 0, MESSAGE);
	tell(fifos[1], endpoint_address(b));
}

static void sender(char **fifos)
{
	a = endpoint_open((struct endpoint_options){ 0 });
	tell(fifos[0], endpoint_address(a));
	struct ibv_qp_attr attributes = connection_attributes(a, hear(fifos[1]));

	be_impatient(&attributes);
	endpoint_connect_with(a, attributes);
	post_send(a, IBV_WR_SEND, MESSAGE);
	expect_completion(a->send_cq, IBV_WC_RETRY_EXC_ERR);
}

static const struct {
	const char *name;
	void (*set_up)(char **arguments);
	int arguments;
} scenes[] = {
	{ "healthy", healthy, 0 }, { "stuck", stuck, 0 },	{ "refused", refused, 0 },
	{ "crowd", crowd, 0 },	   { "receiver", receiver, 2 }, { "sender", sender, 2 },
};

int main(int argc, char **argv)
{
	sigset_t ending;

	sigemptyset(&ending);
	sigaddset(&ending, SIGTERM);
	for (size_t i = 0; i < ARRAY_SIZE(scenes); i++) {
		if (argc != 2 + scenes[i].arguments || strcmp(argv[1], scenes[i].name) != 0)
			continue;
		scenes[i].set_up(argv + 2);
		sigprocmask(SIG_BLOCK, &ending, NULL);
		printf("ready %d\n", getpid());
		fflush(stdout);
		while (sigwaitinfo(&ending, NULL) < 0)
			continue;
		return 0;
	}
	fputs("usage: subject SCENE [FIFO FIFO]\n", stderr);
	return 2;
}
