/* What no softhca sends: the peer here is a plain TCP socket that speaks MPA revision 1. */
#include <endian.h>
#include <unistd.h>

#include "findings/programs/iwarp_sides.h"

enum {
	GREETING_BYTES = 20,
	LAST = 0x41,
};

static const struct frame {
	const char *name;
	const char *id;
	uint32_t crc_damage;
	uint8_t length;
	/*
	 * DDP's control, RDMAP's, an STag, the queue, the MSN and the offset; then a READ's part.
	 */
	uint8_t segment[46];
} frames[] = {
	{ "wrong CRC", "icrc-error", 1, 18, { LAST, 0x43, [13] = 1 } },
	{ "wrong MSN", "iwarp-protocol", 0, 18, { LAST, 0x43, [13] = 9 } },
	{ "READ beyond the depth",
	  "rd-atomic-depth",
	  0,
	  46,
	  { LAST, 0x41, [9] = 1, [13] = 1, [33] = 8 } },
};

static const struct frame empty_write = { .length = 14, .segment = { 0xc1, 0x40 } };

static uint32_t crc32c(const uint8_t *bytes, size_t length)
{
	uint32_t crc = UINT32_MAX;

	for (size_t bit = 0; bit < 8 * length; bit++)
		crc = crc >> 1 ^ ((crc ^ bytes[bit / 8] >> bit % 8) & 1 ? 0x82f63b78 : 0);
	return ~crc;
}

/* Each segment here needs no padding. */
static void send_frame(int fd, const struct frame *frame)
{
	uint8_t bytes[2 + sizeof(frame->segment) + 4] = { 0, frame->length };
	size_t size = 2 + frame->length;

	memcpy(bytes + 2, frame->segment, frame->length);
	uint32_t crc = htole32(crc32c(bytes, size) ^ frame->crc_damage);

	memcpy(bytes + size, &crc, sizeof(crc));
	assert_int_equal(write(fd, bytes, size + sizeof(crc)), size + sizeof(crc));
}

static struct rdma_cm_id *accept_foreigner(int *fd)
{
	struct rdma_cm_id *listener = listen_at(first_port);
	char reply[GREETING_BYTES];

	*fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	require(*fd >= 0);
	assert_int_equal(
		connect(*fd, address(server_address, first_port), sizeof(struct sockaddr_in)), 0);
	assert_int_equal(write(*fd, "MPA ID Req Frame\x40\x01\0\0", GREETING_BYTES),
			 GREETING_BYTES);
	struct rdma_cm_id *id = next_request(listener);

	assert_int_equal(rdma_accept(id, &(struct rdma_conn_param){ 0 }), 0);
	expect_event(id->channel, RDMA_CM_EVENT_ESTABLISHED);
	assert_int_equal(recv(*fd, reply, sizeof(reply), MSG_WAITALL), sizeof(reply));
	return id;
}

static void a_bad_frame_is_named(void **state)
{
	const struct frame *frame = *state;
	int fd;
	struct rdma_cm_id *id = accept_foreigner(&fd);

	send_frame(fd, frame);
	expect_fatal_event(id);
	expect_text(expect_only_error(frame->id), "/symptom", "TERMINATE");
	close(fd);
}

static void a_send_that_waits_for_the_initiator_is_a_stall(UNUSED void **state)
{
	struct ibv_send_wr request = { .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED };
	struct ibv_send_wr *bad;
	int fd;
	struct rdma_cm_id *id = accept_foreigner(&fd);

	assert_int_equal(ibv_post_send(id->qp, &request, &bad), 0);
	expect_text(expect_only_error("mpa-send-first"), "/symptom", "iwarp_foreign.c");
	send_frame(fd, &empty_write);
	expect_completion(id->send_cq, IBV_WC_SUCCESS);
	await_finding("mpa-send-first", "note");
	expect_healthy();
	close(fd);
}

static void a_terminate_names_the_call_whose_slot_was_reused(UNUSED void **state)
{
	/* On queue 2: DDP has no buffer; then the length and the header of the first SEND. */
	static const struct frame terminate = {
		.length = 42,
		.segment = { LAST, 0x47, [9] = 2, [13] = 1, [18] = 0x12, 0x02, 0xc0, [23] = 18,
			     LAST, 0x43, [37] = 1 },
	};
	int fd;
	struct rdma_cm_id *id = accept_foreigner(&fd);

	send_frame(fd, &empty_write);
	post_mistake(id, &(struct ibv_send_wr){ .opcode = IBV_WR_SEND,
						.send_flags = IBV_SEND_SIGNALED });
	reuse_send_slots(id);
	send_frame(fd, &terminate);
	expect_text(expect_only_error("no-recv-posted"), "/because", "(post_mistake)");
	close(fd);
}

static void a_tcp_port_in_use_is_noted_with_its_own_fix(UNUSED void **state)
{
	struct rdma_cm_id *id = id_open(channel_open(), RDMA_PS_TCP);
	struct sockaddr_in taken;
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	require(fd >= 0);
	assert_int_equal(bind(fd, address(server_address, 0), sizeof(taken)), 0);
	assert_int_equal(listen(fd, 1), 0);
	require(!getsockname(fd, (struct sockaddr *)&taken, &(socklen_t){ sizeof(taken) }));
	assert_int_equal(rdma_bind_addr(id, (struct sockaddr *)&taken), 0);
	expect_errno(rdma_listen(id, 1), EADDRINUSE);
	struct json_object *note = await_finding_with("bad-attribute", "note", "needs TCP port");

	expect_text(note, "/fix", "listen on another port");
	expect_number(note, "/evidence/tcp_port", ntohs(taken.sin_port));
	close(fd);
	assert_int_equal(rdma_listen(id, 1), 0);
}

int run_foreign_peers(void)
{
	return RUN_ISOLATED_CASES(a_bad_frame_is_named, frames) |
	       RUN_ISOLATED(a_send_that_waits_for_the_initiator_is_a_stall) |
	       RUN_ISOLATED(a_terminate_names_the_call_whose_slot_was_reused) |
	       RUN_ISOLATED(a_tcp_port_in_use_is_noted_with_its_own_fix);
}
