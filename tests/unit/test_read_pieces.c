/* Across a network, a long READ is asked for in pieces. They must add up, whatever is lost. */
#include "support/check.h"
#include "unit/simulation.h"

enum {
	SEEDS = 24,
	PIECE = 64 * KIB,
	READS = 2,
};

/* Every request, repeated or not, stays within one piece of its READ, and within the depth. */
static bool check_request(struct sim *sim, const struct packet *packet)
{
	const struct qp *qp = sim->ends[0].qp;
	const struct send_wqe *wqe = send_wqe_at(qp, qp->requester.next);

	if (packet->operation != OP_READ)
		return false;
	uint64_t offset = packet->address - wqe->remote.address;

	assert_in_range(offset % PIECE + packet->dma_length, 1, PIECE);
	assert_int_equal(offset, (uint64_t)psn_distance(wqe->first_psn, packet->psn) * qp->mtu);
	assert_true(qp->requester.reads_in_flight < qp->attr.max_rd_atomic);
	sim->filter_state++;
	return false;
}

static void expect_success(struct sim *sim, uint64_t wr_id)
{
	struct cqe entry;

	assert_true(sim_poll(sim->ends[0].sends, &entry));
	assert_int_equal(entry.status, IBV_WC_SUCCESS);
	assert_int_equal(entry.wr_id, wr_id);
}

/* Two READs, each with an addition behind it. Returns how many READ requests were sent. */
static unsigned int read_twice(uint64_t seed, uint32_t length, unsigned int percent)
{
	struct ibv_qp_attr attr = sim_attributes();

	attr.max_rd_atomic = attr.max_dest_rd_atomic = 1 + seed % 4;
	attr.path_mtu = seed % 3 ? IBV_MTU_4096 : IBV_MTU_1024;
	struct sim *sim = sim_create(IBV_QPT_RC, &attr, seed);
	struct sim_memory *local = sim->ends[0].memory, *remote = sim->ends[1].memory;

	sim->ends[0].qp->route.remote = sim->ends[1].qp->route.remote = true;
	sim->loss = sim->duplication = sim->reordering = percent;
	sim->burst = 1 + seed % 5;
	sim->filter = check_request;
	for (int i = 0; i < READS; i++) {
		for (uint32_t at = 0; at < SIM_LONG_BYTES; at++)
			remote->long_buffers[i][at] = 1 + sim_random(sim, UINT8_MAX);
		sim_post(sim, 0, OP_READ, local->long_buffers[i], length, remote->long_buffers[i]);
		sim_post(sim, 0, OP_FETCH_ADD, &local->counter, sizeof(uint64_t), &remote->counter);
	}
	for (int steps = 0; sim_step(sim); steps++)
		assert_true(steps < 1000000);
	for (uint64_t i = 0; i < READS; i++) {
		expect_success(sim, 2 * i);
		expect_success(sim, 2 * i + 1);
		assert_int_equal(memcmp(local->long_buffers[i], remote->long_buffers[i], length),
				 0);
		assert_int_equal(local->long_buffers[i][length], 0);
	}
	assert_int_equal(remote->counter, READS);
	assert_int_equal(sim->ends[0].qp->requester.reads_in_flight, 0);
	unsigned int requests = sim->filter_state;

	sim_destroy(sim);
	return requests;
}

static const uint32_t lengths[] = { PIECE - 1, PIECE, PIECE + 1, 4 * PIECE, SIM_LONG_BYTES - 1 };

static void a_read_takes_one_request_for_each_piece(void **state UNUSED)
{
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		uint32_t length = lengths[seed % ARRAY_SIZE(lengths)];

		assert_int_equal(read_twice(seed, length, 0), READS * packets_for(length, PIECE));
	}
}

static void pieces_survive_loss_duplication_and_reordering(void **state UNUSED)
{
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		for (size_t i = 0; i < ARRAY_SIZE(lengths); i++)
			read_twice(seed, lengths[i], 5);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_read_takes_one_request_for_each_piece),
		cmocka_unit_test(pieces_survive_loss_duplication_and_reordering),
	};

	return cmocka_run_group_tests(tests, sim_open_store, NULL);
}
