/*
 * A flow is the packets from one address to one queue pair: one end's requests, and its answers to
 * the other end's. Each file's view of it is kept apart, so that a packet in two files is never
 * taken for a retransmission, and no file's clock is compared with another's.
 */
#pragma once

#include "diagnosis/capture/copies.h"
#include "diagnosis/capture/pause_meter.h"
#include "diagnosis/capture/summary.h"
#include "os/clock.h"
#include "os/hash.h"

enum {
	FLOWS_MOST = 16384,
	FLOW_BUCKETS = 2 * FLOWS_MOST,
	FLOW_VIEWS = 2,
	VIEW_RECENT = 16,
	/* More than a trace keeps findings. */
	STORMS_MOST = 256,
	/* No window is this wide: a PSN that is further off belongs to another connection. */
	PSN_LEAP = 1 << 17,
	MTU_SMALLEST = 256,
	MTU_LARGEST = 4096,
};

/* What is kept of a packet. It is empty while `number` is 0. */
struct mark {
	uint64_t time;
	uint64_t number;
	uint64_t address;
	uint32_t psn;
	uint32_t length;
	uint32_t dma_length;
	union {
		uint32_t rkey;
		uint32_t msn;
	};
	uint16_t file;
	/* Its place in its view. */
	uint16_t serial;
	uint8_t operation;
	uint8_t flags;
	uint8_t syndrome;
	bool again : 1;
	bool damaged : 1;
	/* It was captured where the copies are. */
	bool from_copies : 1;
};

struct requests {
	uint64_t packets;
	/* PSNs that were skipped, and the latest run of them. */
	uint64_t missing;
	uint32_t gap_start;
	uint32_t gap_length;
	/* How many PSNs were used, up to and with that of `newest`. */
	uint64_t span;
	uint32_t previous_psn;
	/* How often in a row it went back to `retry`; since the last answer; after its ACK. */
	uint32_t retries;
	uint32_t unanswered_retries;
	uint32_t needless_retries;
	uint64_t answers_at_retry;
	uint64_t retry_interval;
	/* The smallest path MTU with which `read` ends before `after_read`, for the worst READ. */
	uint32_t mtu_needed;
	struct mark first, newest, retry, timed;
	struct mark read, after_read;
	/* Two different packets with one PSN. */
	struct mark used, reused;
};

struct answers {
	uint64_t packets;
	/* The RNR NAKs in a row that `nak` ends, and when they began. */
	uint64_t waits;
	uint64_t waiting_since;
	/* `highest` is the furthest that is not a NAK. */
	struct mark first, last, highest, nak;
	/* The request that `nak` names. */
	struct mark refused;
};

struct view {
	uint32_t file;
	uint32_t recorded;
	uint64_t first_time;
	uint64_t last_time;
	/* Of its requests, and of its answers. */
	struct copies copies[2];
	uint64_t intact;
	uint64_t damaged;
	/* Of `damaged`, those that are right with another UDP source port; the last one's ports. */
	uint64_t rewritten;
	uint16_t port_sent;
	uint16_t port_seen;
	uint64_t round_trip_total;
	struct lane lane;
	/* Retransmissions that a pause accounts for, and how many of the last retries in a row. */
	uint64_t paused_retransmissions;
	uint32_t paused_retries;
	/* A bit for each storm that counts it among its flows. */
	uint64_t storms[STORMS_MOST / 64];
	struct mark first_damaged;
	struct traffic traffic;
	struct requests requests;
	struct answers answers;
	struct mark recent[VIEW_RECENT];
	struct activity activity;
	struct pause_meter pause_meter;
};

/* Compared as bytes. On InfiniBand the LIDs are the addresses, and the GIDs are 0. */
struct flow_key {
	union ibv_gid sgid;
	union ibv_gid dgid;
	uint16_t slid;
	uint16_t dlid;
	uint32_t dest_qpn;
	/* For datagrams only. */
	uint32_t source_qpn;
	uint32_t datagram;
};

struct flow {
	struct flow_key key;
	struct flow *next_in_bucket;
	struct flow *next_unpaired;
	/* Other connections that used the same queue pair number. */
	struct flow *older, *newer;
	/* The opposite direction. */
	struct flow *peer;
	/* Answers to its requests that go elsewhere; or, for those, the requests. */
	struct flow *stray, *stray_of;
	struct view *views[FLOW_VIEWS];
	struct party from, to;
	/* One bit for each file that has come as far as this connection. */
	uint64_t files;
	/* On the count of `uses`. */
	uint64_t last_use;
	uint32_t index;
	/* Its sender's path MTU, or 0. */
	uint32_t mtu;
	/* From the CM exchange. */
	uint32_t start_psn;
	uint16_t udp_source_port;
	enum service service;
	enum pairing pairing;
	/* Another flow would have fitted as well as `peer`. */
	bool ambiguous;
	bool disconnected;
	/* It is being retired; it was, and spoke again; its requests had ACKs before that. */
	bool leaving, resumed, was_answered;
};

struct flows {
	const struct pauses *pauses;
	uint32_t count;
	uint32_t view_count;
	uint64_t seed;
	uint64_t uses;
	/* Only the flows that are `leaving` are to be concluded. */
	bool sweeping;
	uint64_t frames_left_out;
	/* Steps that searches may still take: it keeps a hostile capture from taking for ever. */
	int64_t effort;
	struct flow *all[FLOWS_MOST];
	struct flow *buckets[FLOW_BUCKETS];
	/* Flows with requests, by their destination. */
	struct flow *unpaired[FLOW_BUCKETS];
};

void flows_init(struct flows *flows);
void flows_release(struct flows *flows);
void flows_remove_leaving(struct flows *flows);
/* The first is for a connection. The second uses `source_qpn` only for datagrams. */
struct flow_key flow_key_of(const struct route *route, uint32_t dest_qpn);
struct flow_key flow_key_between(const struct route *route, enum service service,
				 uint32_t source_qpn, uint32_t dest_qpn);
uint64_t flow_key_hash(const struct flow_key *key, uint64_t seed);
bool flow_keys_equal(const struct flow_key *a, const struct flow_key *b);
/* The latest flow with this key. */
struct flow *flow_find(const struct flows *flows, const struct flow_key *key);
/* These return NULL when there is no room. */
struct flow *flow_add(struct flows *flows, const struct flow_key *key, const struct route *route);
struct flow *flow_for_frame(struct flows *flows, const struct frame *frame);
/* Moves a file on to the next connection of the flow's queue pair. */
struct flow *flow_renew(struct flows *flows, struct flow *flow, uint32_t file);
/* NULL if the flow has no view of that file, or is NULL. */
struct view *flow_view(const struct flow *flow, uint32_t file);
/* The view that follows the requests, or the answers, furthest. NULL if there are none. */
const struct view *flow_requests(const struct flow *flow);
const struct view *flow_answers(const struct flow *flow);
/* The last PSN that the requests may have used; a READ's depends on the MTU. */
uint32_t requests_reach(const struct requests *requests);
bool requests_cover(const struct requests *requests, uint32_t psn);
bool flow_covers(const struct flow *flow, uint32_t psn);
const struct mark *view_find_request(const struct view *view, uint32_t psn);
struct party party_sending(const struct route *route);
struct party party_receiving(const struct route *route);
bool same_address(const struct party *a, const struct party *b);
bool address_is_empty(const struct party *party);
uint64_t address_hash(const struct party *party);

/* Under which it is kept that the port has sent something. */
static inline uint64_t speaker_hash(const struct flows *flows, const struct party *port)
{
	return hash_mix(flows->seed, address_hash(port));
}

static inline bool flow_is_due(const struct flows *flows, const struct flow *flow)
{
	return flow->leaving || !flows->sweeping;
}

static inline uint64_t file_bit(uint32_t file)
{
	return 1ULL << (file % 64);
}

static inline bool mark_is_nak(const struct mark *mark)
{
	return mark->operation == OP_ACK && (mark->syndrome & SYNDROME_KIND) != SYNDROME_KIND_ACK;
}

static inline enum nak_kind mark_nak_kind(const struct mark *mark)
{
	if ((mark->syndrome & SYNDROME_KIND) == SYNDROME_KIND_RNR)
		return NAK_RNR;
	if (mark->syndrome >= SYNDROME_SEQUENCE_ERROR && mark->syndrome <= SYNDROME_OPERATION_ERROR)
		return NAK_SEQUENCE + (mark->syndrome - SYNDROME_SEQUENCE_ERROR);
	return NAK_OTHER;
}

/* Both are of one view, or at least of files with one clock. */
static inline bool mark_follows(const struct mark *later, const struct mark *earlier)
{
	if (!later->number || !earlier->number)
		return later->number != 0;
	return later->file == earlier->file ? later->number > earlier->number
					    : later->time > earlier->time;
}

static inline bool flow_is_management(const struct flow *flow)
{
	return flow->key.datagram && (flow->key.dest_qpn <= 1 || flow->key.source_qpn == 1);
}
