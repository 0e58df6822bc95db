/*
 * A storm: players exchange checked traffic while a supervisor kills and stops them.
 *
 * Each player is a process whose lanes share an SRQ, and either poll one CQ or leave two to a
 * listener. A lane is a thread that connects to its opposite lane again and again. They meet on a
 * board in shared memory.
 */
#pragma once

#include <pthread.h>

#include "support/fixture.h"

enum {
	SEATS = 4,
	/* One to each other seat, and two that face each other. */
	LANES = SEATS + 1,
	/* A wr_id's tag is a lane's number, or one of these. */
	TAG_RECEIVE = LANES,
	TAG_DISMISSAL,
	RECEIVES = 64,
	/* Both sides of the size up to which a message travels in the CQ. */
	LONGEST_SEND = 24 * 1024,
	LONGEST_WRITE = 128 * 1024,
};

/* What a lane shows of itself. Each of its connections has a higher serial number than the last. */
struct card {
	_Atomic uint64_t serial;
	/* The serial number that this one has connected to, or 0. */
	_Atomic uint64_t chosen;
	/* The latest that is in RTS; that may fail; that can no longer answer. */
	_Atomic uint64_t ready, leaving, gone;
	/* By the opposite lane: this serial number, tagged with how many SENDs succeeded. */
	_Atomic uint64_t acknowledged;
	_Atomic uint64_t address[sizeof(struct address) / sizeof(uint64_t)];
};

struct seat {
	struct card cards[LANES];
	atomic_bool doomed;
	/* The supervisor asks for tripwires; a thread has met one. */
	atomic_bool wired, tripped;
	_Atomic uint64_t operations;
};

struct board {
	struct seat seats[SEATS];
	atomic_bool calm;
	_Atomic uint64_t serials, poisonings, probes, events;
};

/* The registered memory of one connection. */
struct window {
	uint64_t counter, fetched;
	uint8_t target[LONGEST_WRITE], source[LONGEST_WRITE], echo[LONGEST_WRITE];
};

struct lane {
	struct player *player;
	unsigned int number;
	uint64_t random;
	struct card *card, *opposite;
	struct seat *opposite_seat;
	unsigned int opposite_number;
	struct endpoint end;
	struct window *window;
	uint64_t peer_serial, requests, sends, counter;
	/* Any lane may poll this one's completions: the latest request, tagged with its status. */
	_Atomic uint64_t outcome;
	/* The serial number, tagged with how many SENDs arrived. */
	_Atomic uint64_t received;
};

struct player {
	struct seat *seat;
	struct ibv_context *context;
	struct ibv_pd *pd;
	/* With a channel, there are two CQs and a listener. */
	struct ibv_comp_channel *channel;
	struct ibv_cq *send_cq, *receive_cq;
	pthread_t listener;
	atomic_bool dismissed;
	struct ibv_srq *srq;
	struct ibv_mr *inbox;
	atomic_uint connections;
	struct lane lanes[LANES];
};

extern struct board *board;

#define TAG_BITS 16
#define TAGGED(number, tag) ((uint64_t)(number) << TAG_BITS | (tag))
#define NUMBER_OF(tagged) ((tagged) >> TAG_BITS)
#define TAG_OF(tagged) ((tagged) & ((1U << TAG_BITS) - 1))

_Noreturn void storm_fail(const char *format, ...) PRINTF(1, 2);
#define check(condition, ...) ((condition) ? (void)0 : storm_fail(__VA_ARGS__))
uint64_t random_below(uint64_t *state, uint64_t limit);

/* Plays until the board is calm. */
void play(unsigned int seat, uint64_t seed);

void inbox_post(struct player *player, uint64_t index);
/* Checks and hands out a few completions. False if there were none. */
bool take_completions(struct player *player, struct ibv_cq *cq);
/* Takes completions, unless a listener does, and pauses if it got none. Fails after `deadline`. */
void serve(struct player *player, double deadline, const char *what);
#define SERVE_UNTIL(player, condition)                                           \
	for (double deadline_ = seconds_now() + DEADLINE_SECONDS; !(condition);) \
	serve(player, deadline_, #condition)

void listener_start(struct player *player);
void listener_stop(struct player *player);

/* One random operation, checked. False when the connection has failed. */
bool traffic_step(struct lane *lane);
/* Starts long transfers, and does not wait for them. */
void traffic_abandon(struct lane *lane);
