/* One process of a storm: its lanes connect, work, and pull their connections down unannounced. */
#include <string.h>

#include "soak/storm.h"

enum {
	POISON = 0xdb,
	MOST_STEPS = 40,
	/* Then the device is closed, since a destroyed QP may take receives of the SRQ with it. */
	CONNECTIONS_PER_OPENING = 24,
};

static bool is_closing(const struct player *player)
{
	return board->calm || player->connections >= CONNECTIONS_PER_OPENING;
}

static void offer(struct lane *lane)
{
	struct player *player = lane->player;
	struct ibv_qp_init_attr init = {
		.send_cq = player->send_cq,
		.recv_cq = player->receive_cq,
		.srq = player->srq,
		.cap = { .max_send_wr = DEFAULT_DEPTH, .max_send_sge = 1 },
		.qp_type = IBV_QPT_RC,
	};
	uint64_t serial = ++board->serials, words[ARRAY_SIZE(lane->card->address)];

	lane->window->counter = lane->counter = lane->sends = 0;
	lane->received = TAGGED(serial, 0);
	lane->end = (struct endpoint){
		.context = player->context,
		.qp = ibv_create_qp(player->pd, &init),
		.mr = ibv_reg_mr(player->pd, lane->window, sizeof(*lane->window), FULL_ACCESS),
		.buffer = (uint8_t *)lane->window,
		.psn = random_below(&lane->random, 1 << 24),
	};
	check(lane->end.qp && lane->end.mr, "cannot make a QP and a region: %m");
	struct address address = endpoint_address(&lane->end);

	memcpy(words, &address, sizeof(words));
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		lane->card->address[i] = words[i];
	lane->card->chosen = 0;
	lane->card->serial = serial;
}

/* True if the opposite lane has an offer that is open to this one. */
static bool read_offer(struct lane *lane)
{
	struct card *opposite = lane->opposite;
	uint64_t serial = opposite->serial, chosen = opposite->chosen;
	uint64_t words[ARRAY_SIZE(opposite->address)];

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		words[i] = opposite->address[i];
	memcpy(&lane->end.remote, words, sizeof(words));
	lane->peer_serial = serial;
	return opposite->leaving < serial && (!chosen || chosen == lane->card->serial);
}

static bool meet(struct lane *lane)
{
	struct card *opposite = lane->opposite;
	bool found = false;

	SERVE_UNTIL(lane->player, (found = read_offer(lane)) || is_closing(lane->player));
	if (!found)
		return false;
	struct ibv_qp_attr attributes = connection_attributes(&lane->end, lane->end.remote);

	lane->card->chosen = lane->peer_serial;
	be_impatient(&attributes);
	attributes.timeout = 8;
	endpoint_connect_with(&lane->end, attributes);
	lane->card->ready = lane->card->serial;
	SERVE_UNTIL(lane->player,
		    opposite->ready >= lane->peer_serial || opposite->leaving >= lane->peer_serial);
	return opposite->chosen == lane->card->serial && opposite->leaving < lane->peer_serial;
}

static void poison(struct lane *lane)
{
	check(!ibv_dereg_mr(lane->end.mr), "cannot deregister");
	memset(lane->window, POISON, sizeof(*lane->window));
}

static void check_poison(const struct window *window)
{
	const uint8_t *bytes = (const uint8_t *)window;

	check(bytes[0] == POISON && !memcmp(bytes, bytes + 1, sizeof(*window) - 1),
	      "memory was written after ibv_dereg_mr returned");
	board->poisonings++;
}

static void leave(struct lane *lane, bool working)
{
	uint64_t serial = lane->card->serial, acknowledged = lane->card->acknowledged;
	bool region_first = random_below(&lane->random, 2);

	/* Each SEND that succeeded must arrive. */
	if (NUMBER_OF(acknowledged) == serial)
		SERVE_UNTIL(lane->player, lane->received >= acknowledged);
	lane->card->leaving = serial;
	if (working)
		traffic_abandon(lane);
	if (region_first)
		poison(lane);
	check(!ibv_destroy_qp(lane->end.qp), "cannot destroy a QP");
	lane->card->gone = serial;
	if (!region_first)
		poison(lane);
}

/* Two windows take turns, so that each lies poisoned for the whole of the next connection. */
static void *run_lane(void *argument)
{
	struct lane *lane = argument;
	struct window *windows = calloc(2, sizeof(*windows));
	unsigned int turn = 0;

	check(windows, "out of memory");
	for (; !is_closing(lane->player); turn++) {
		lane->window = &windows[turn % 2];
		if (turn >= 2)
			check_poison(lane->window);
		offer(lane);
		bool working = meet(lane);

		for (uint64_t left = random_below(&lane->random, MOST_STEPS); working && left;
		     left--)
			working = traffic_step(lane);
		leave(lane, working);
		lane->player->connections++;
	}
	for (unsigned int i = 0; i < min_u64(turn, 2); i++)
		check_poison(&windows[i]);
	free(windows);
	return NULL;
}

static struct ibv_cq *make_cq(struct player *player)
{
	struct ibv_cq *cq =
		ibv_create_cq(player->context, 4 * RECEIVES, player, player->channel, 0);

	check(cq, "cannot make a CQ: %m");
	return cq;
}

static void open_player(struct player *player, int device, bool listens)
{
	static uint64_t inbox[(size_t)RECEIVES * LONGEST_SEND / sizeof(uint64_t)];
	struct ibv_srq_init_attr init = { .attr = { .max_wr = 2 * RECEIVES, .max_sge = 1 } };

	player->context = open_device(device);
	player->pd = ibv_alloc_pd(player->context);
	player->channel = listens ? ibv_create_comp_channel(player->context) : NULL;
	check(player->pd && (player->channel || !listens), "cannot make a PD and a channel: %m");
	player->send_cq = make_cq(player);
	player->receive_cq = listens ? make_cq(player) : player->send_cq;
	player->srq = ibv_create_srq(player->pd, &init);
	player->inbox = ibv_reg_mr(player->pd, inbox, sizeof(inbox), IBV_ACCESS_LOCAL_WRITE);
	check(player->srq && player->inbox, "cannot make an SRQ and a region: %m");
	for (uint64_t i = 0; i < RECEIVES; i++)
		inbox_post(player, i);
	if (listens)
		listener_start(player);
}

static void close_player(struct player *player)
{
	if (player->channel)
		listener_stop(player);
	check(!ibv_destroy_srq(player->srq) && !ibv_destroy_cq(player->send_cq),
	      "cannot destroy the queues");
	if (player->channel)
		check(!ibv_destroy_cq(player->receive_cq) &&
			      !ibv_destroy_comp_channel(player->channel),
		      "cannot destroy the channel");
	check(!ibv_dereg_mr(player->inbox) && !ibv_dealloc_pd(player->pd) &&
		      !ibv_close_device(player->context),
	      "cannot close the device");
}

static void place_lane(struct player *player, unsigned int seat, unsigned int number)
{
	struct lane *lane = &player->lanes[number];
	bool inward = number % SEATS == 0;

	lane->player = player;
	lane->number = number;
	lane->card = &player->seat->cards[number];
	lane->opposite_seat = &board->seats[inward ? seat : seat ^ number];
	lane->opposite_number = inward ? SEATS - number : number;
	lane->opposite = &lane->opposite_seat->cards[lane->opposite_number];
}

void play(unsigned int seat, uint64_t seed)
{
	while (!board->calm) {
		struct player player = { .seat = &board->seats[seat] };
		pthread_t threads[LANES];

		open_player(&player, (int)seat % 2, random_below(&seed, 2));
		for (unsigned int i = 0; i < LANES; i++) {
			place_lane(&player, seat, i);
			player.lanes[i].random = random_below(&seed, UINT64_MAX);
			check(!pthread_create(&threads[i], NULL, run_lane, &player.lanes[i]),
			      "cannot start a thread");
		}
		for (unsigned int i = 0; i < LANES; i++)
			pthread_join(threads[i], NULL);
		close_player(&player);
	}
}
