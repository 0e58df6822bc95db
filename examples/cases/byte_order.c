/*
 * Two programs pass LID, QPN, address and rkey over a socket. The server's API keeps them in
 * network order, as Windows does; the client takes them for host order. The client's retries run
 * out, and the server waits for ever.
 *
 * The fix is one packed record with a stated byte order. rdma_cm does this exchange for you.
 */
#include <endian.h>

#include "pair.h"

/* Every number in it is big-endian. */
struct __attribute__((packed)) record {
	uint8_t gid[16];
	uint64_t buffer;
	uint32_t rkey;
	uint32_t qpn;
	uint32_t psn;
	uint16_t lid;
};

static struct address exchange(struct side *side, bool convert)
{
	const struct address *own = &side->own;
	struct record sent = { .buffer = htobe64(own->buffer),
			       .rkey = htobe32(own->rkey),
			       .qpn = htobe32(own->qpn),
			       .psn = htobe32(own->psn),
			       .lid = htobe16(own->lid) };
	struct record got;
	struct address peer;

	memcpy(sent.gid, &own->gid, sizeof(sent.gid));
	side_swap(side, &sent, &got, sizeof(got));
	memcpy(&peer.gid, got.gid, sizeof(got.gid));
	peer.psn = be32toh(got.psn);
	peer.buffer = convert ? be64toh(got.buffer) : got.buffer;
	peer.rkey = convert ? be32toh(got.rkey) : got.rkey;
	peer.qpn = convert ? be32toh(got.qpn) : got.qpn;
	peer.lid = convert ? be16toh(got.lid) : got.lid;
	return peer;
}

static bool client(struct side *side)
{
	struct ibv_sge entry;

	side_create_qp(side, IBV_QPT_RC);
	/* The mistake: LID 1 is used as 256, and the other three are swapped likewise. */
	struct address peer = exchange(side, FIXED);
	struct ibv_send_wr write = side_request(side, IBV_WR_RDMA_WRITE_WITH_IMM, 64, &entry);

	side_connect(side, &peer, IBV_QPS_RTS);
	side_meet(side);
	write.wr.rdma.remote_addr = peer.buffer;
	write.wr.rdma.rkey = peer.rkey;
	check(!side_post(side, write), "ibv_post_send");
	if (!side_succeeds(side, "the write"))
		return false;
	side_meet(side);
	return true;
}

static bool server(struct side *side)
{
	side_create_qp(side, IBV_QPT_RC);
	struct address peer = exchange(side, true);

	side_connect(side, &peer, IBV_QPS_RTS);
	side_post_receive(side);
	side_meet(side);
	bool received = side_succeeds(side, "the receive");

	side_meet(side);
	return received;
}

int main(void)
{
	return run_pair(client, server);
}
