/* The operations of a storm, and the checks on their data and their completions. */
#include <string.h>
#include <unistd.h>

#include "soak/storm.h"
#include "support/tripwire.h"

enum {
	LIST_LENGTH = 12,
	LONGEST_LISTED = 256,
};

/* The start of each SEND. */
struct label {
	uint64_t serial, seed;
	uint32_t lane, length;
};

static uint64_t word_at(uint64_t seed, size_t offset)
{
	return (seed + offset) * 0x9e3779b97f4a7c15;
}

static void fill(uint8_t *bytes, size_t length, uint64_t seed)
{
	for (size_t at = 0; at < length; at += sizeof(uint64_t))
		*(uint64_t *)(bytes + at) = word_at(seed, at);
}

static void take_message(struct player *player, const struct ibv_wc *wc, uint64_t index)
{
	const uint8_t *bytes = (uint8_t *)player->inbox->addr + index * LONGEST_SEND;
	const struct label *label = (const struct label *)bytes;

	check(label->length == wc->byte_len && label->lane < LANES, "a SEND has a wrong label");
	for (size_t at = sizeof(*label); at < wc->byte_len; at += sizeof(uint64_t))
		check(*(const uint64_t *)(bytes + at) == word_at(label->seed, at),
		      "a SEND of %u bytes is wrong at %zu", wc->byte_len, at);
	_Atomic uint64_t *received = &player->lanes[label->lane].received;
	uint64_t seen = *received;

	while (NUMBER_OF(seen) == label->serial &&
	       !atomic_compare_exchange_weak(received, &seen, seen + 1))
		;
}

void inbox_post(struct player *player, uint64_t index)
{
	uint8_t *bytes = (uint8_t *)player->inbox->addr + index * LONGEST_SEND;
	struct ibv_sge sge = { (uintptr_t)bytes, LONGEST_SEND, player->inbox->lkey };
	struct ibv_recv_wr wr = {
		.wr_id = TAGGED(index, TAG_RECEIVE),
		.sg_list = &sge,
		.num_sge = 1,
	};
	struct ibv_recv_wr *bad;

	memset(bytes, 0, sizeof(struct label));
	check(!ibv_post_srq_recv(player->srq, &wr, &bad), "cannot post a receive");
}

static void take_completion(struct player *player, const struct ibv_wc *wc)
{
	if (TAG_OF(wc->wr_id) == TAG_DISMISSAL) {
		player->dismissed = true;
		return;
	}
	if (TAG_OF(wc->wr_id) == TAG_RECEIVE) {
		if (wc->status == IBV_WC_SUCCESS)
			take_message(player, wc, NUMBER_OF(wc->wr_id));
		inbox_post(player, NUMBER_OF(wc->wr_id));
		return;
	}
	_Atomic uint64_t *outcome = &player->lanes[TAG_OF(wc->wr_id)].outcome;
	uint64_t seen = *outcome, latest = TAGGED(NUMBER_OF(wc->wr_id), wc->status);

	while (seen < latest && !atomic_compare_exchange_weak(outcome, &seen, latest))
		;
}

bool take_completions(struct player *player, struct ibv_cq *cq)
{
	struct ibv_wc completions[4];
	int count = ibv_poll_cq(cq, ARRAY_SIZE(completions), completions);

	check(count >= 0, "cannot poll");
	for (int i = 0; i < count; i++)
		take_completion(player, &completions[i]);
	return count;
}

void serve(struct player *player, double deadline, const char *what)
{
	bool busy = !player->channel && take_completions(player, player->send_cq);

	check(seconds_now() < deadline, "gave up waiting for %s, %s", what,
	      player->channel ? "by events" : "by polling");
	if (!busy)
		usleep(300);
}

static struct request prepare(struct lane *lane, enum ibv_wr_opcode opcode, void *local,
			      size_t length, size_t remote_offset)
{
	struct request request = make_request(&lane->end, opcode, length);

	request.wr.wr_id = TAGGED(++lane->requests, lane->number);
	request.sge[0].addr = (uintptr_t)local;
	if (opcode != IBV_WR_SEND)
		request_aim(&request, lane->end.remote.buffer + remote_offset,
			    lane->end.remote.rkey);
	return request;
}

/* Posts a list, and waits for its end. Success needs a peer, and failure needs a reason. */
static bool run(struct lane *lane, struct request *requests, size_t count)
{
	bool peer_was_gone = lane->opposite->gone >= lane->peer_serial;
	struct ibv_send_wr *bad;

	for (size_t i = 0; i < count; i++) {
		requests[i].wr.sg_list = requests[i].sge;
		requests[i].wr.next = i + 1 < count ? &requests[i + 1].wr : NULL;
		requests[i].wr.send_flags = i + 1 < count ? 0 : IBV_SEND_SIGNALED;
	}
	if (lane->player->seat->wired)
		tripwire_lay(&lane->player->seat->tripped);
	check(!ibv_post_send(lane->end.qp, &requests->wr, &bad), "cannot post");
	SERVE_UNTIL(lane->player, NUMBER_OF(lane->outcome) == lane->requests);
	enum ibv_wc_status status = TAG_OF(lane->outcome);

	board->probes += peer_was_gone;
	if (status == IBV_WC_SUCCESS) {
		check(!peer_was_gone, "opcode %d succeeded without a peer", requests->wr.opcode);
		lane->player->seat->operations += count;
		return true;
	}
	check(lane->opposite_seat->doomed || lane->opposite->leaving >= lane->peer_serial,
	      "opcode %d on QP %#x failed with a healthy peer: %s", requests->wr.opcode,
	      lane->end.qp->qp_num, ibv_wc_status_str(status));
	return false;
}

/* Whole words, and short more often than long. */
static size_t random_length(struct lane *lane, size_t longest)
{
	size_t words = longest / sizeof(uint64_t) >> random_below(&lane->random, 6);

	return (1 + random_below(&lane->random, words)) * sizeof(uint64_t);
}

static bool send_message(struct lane *lane)
{
	struct label label = {
		.serial = lane->peer_serial,
		.seed = random_below(&lane->random, UINT64_MAX),
		.lane = lane->opposite_number,
		.length = max_u64(sizeof(label), random_length(lane, LONGEST_SEND)),
	};
	struct request request = prepare(lane, IBV_WR_SEND, lane->window->source, label.length, 0);

	fill(lane->window->source, label.length, label.seed);
	memcpy(lane->window->source, &label, sizeof(label));
	if (!run(lane, &request, 1))
		return false;
	lane->opposite->acknowledged = TAGGED(lane->peer_serial, ++lane->sends);
	return true;
}

static bool write_and_read(struct lane *lane, size_t count, size_t longest)
{
	const size_t target = offsetof(struct window, target);
	struct window *window = lane->window;
	struct request requests[LIST_LENGTH];
	size_t total = 0;

	for (size_t i = 0; i < count; i++) {
		size_t length = random_length(lane, longest);

		requests[i] = prepare(lane, IBV_WR_RDMA_WRITE, window->source + total, length,
				      target + total);
		total += length;
	}
	fill(window->source, total, random_below(&lane->random, UINT64_MAX));
	if (!run(lane, requests, count))
		return false;
	requests[0] = prepare(lane, IBV_WR_RDMA_READ, window->echo, total, target);
	if (!run(lane, requests, 1))
		return false;
	check(!memcmp(window->echo, window->source, total),
	      "%zu bytes in %zu WRITEs read back wrong", total, count);
	return true;
}

static bool count_up(struct lane *lane, enum ibv_wr_opcode opcode)
{
	struct request request = prepare(lane, opcode, &lane->window->fetched, sizeof(uint64_t),
					 offsetof(struct window, counter));

	request.wr.wr.atomic.compare_add = opcode == IBV_WR_ATOMIC_CMP_AND_SWP ? lane->counter : 1;
	request.wr.wr.atomic.swap = lane->counter + 1;
	if (!run(lane, &request, 1))
		return false;
	check(lane->window->fetched == lane->counter, "an atomic fetched %#lx, not %#lx",
	      lane->window->fetched, lane->counter);
	lane->counter++;
	return true;
}

bool traffic_step(struct lane *lane)
{
	switch (random_below(&lane->random, 6)) {
	case 0:
		return write_and_read(lane, 1, LONGEST_WRITE);
	case 1:
		return write_and_read(lane, LIST_LENGTH, LONGEST_LISTED);
	case 2:
		return count_up(lane, IBV_WR_ATOMIC_FETCH_AND_ADD);
	case 3:
		return count_up(lane, IBV_WR_ATOMIC_CMP_AND_SWP);
	default:
		return send_message(lane);
	}
}

void traffic_abandon(struct lane *lane)
{
	const size_t target = offsetof(struct window, target);
	struct window *window = lane->window;

	post(&lane->end, prepare(lane, IBV_WR_RDMA_WRITE, window->source, LONGEST_WRITE, target));
	post(&lane->end, prepare(lane, IBV_WR_RDMA_READ, window->echo, LONGEST_WRITE, target));
}
