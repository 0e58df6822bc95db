/* A message of the largest size, 1 GiB, and one a byte longer. */
#include "support/peer.h"

/* The source is marked only here and there, so that most of it needs no memory. */
enum {
	STRIDE = MIB - 1,
	MARK = 64
};

static void receive_it(struct peer *parent, UNUSED const void *argument)
{
	struct endpoint *own =
		endpoint_open((struct endpoint_options){ .device = 1, .buffer_size = GIB });

	peer_connect(parent, own);
	post_recv(own, 0, 0, GIB);
	assert_int_equal(expect_completion(own->recv_cq, IBV_WC_SUCCESS).byte_len, GIB);
	for (size_t offset = 0; offset + MARK < GIB; offset += STRIDE)
		expect_pattern(own->buffer + offset, MARK, offset / STRIDE);
	expect_pattern(own->buffer + GIB - MARK, MARK, 0);
	peer_barrier(parent);
}

static void the_limit_is_one_gibibyte(UNUSED void **state)
{
	struct peer *peer = peer_start(receive_it, NULL);
	struct endpoint *own = endpoint_open((struct endpoint_options){ .buffer_size = GIB + 1 });

	for (size_t offset = 0; offset + MARK < GIB; offset += STRIDE)
		fill_pattern(own->buffer + offset, MARK, offset / STRIDE);
	fill_pattern(own->buffer + GIB - MARK, MARK, 0);
	peer_connect(peer, own);
	perform(own, make_request(own, IBV_WR_SEND, GIB));
	post_send(own, IBV_WR_SEND, GIB + 1);
	expect_completion(own->send_cq, IBV_WC_LOC_LEN_ERR);
	peer_barrier(peer);
	peer_join(peer);
}

int main(void)
{
	const struct CMUnitTest tests[] = { TEST(the_limit_is_one_gibibyte) };

	return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
