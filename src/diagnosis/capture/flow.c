/* The table of flows. */
#include "diagnosis/capture/flow.h"

#include <stdlib.h>
#include <sys/random.h>

enum {
	FIRST_EFFORT = 20000000,
	/* How many connections of one queue pair a file may lag behind another. */
	MOST_LAG = 64,
};

static uint64_t hash_words(const void *bytes, size_t size, uint64_t hash)
{
	for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
		uint64_t word;

		memcpy(&word, (const char *)bytes + at, sizeof(word));
		hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
		hash ^= hash >> 32;
	}
	return hash;
}

void flows_init(struct flows *flows)
{
	flows->effort = FIRST_EFFORT;
	/* So that no capture can be made to fill one bucket. */
	if (getrandom(&flows->seed, sizeof(flows->seed), GRND_NONBLOCK) < 0)
		flows->seed = (uintptr_t)flows;
}

static void destroy(struct flows *flows, struct flow *flow)
{
	for (int view = 0; view < FLOW_VIEWS && flow->views[view]; view++) {
		free(flow->views[view]);
		flows->view_count--;
	}
	free(flow);
}

void flows_release(struct flows *flows)
{
	for (uint32_t i = 0; i < flows->count; i++)
		destroy(flows, flows->all[i]);
}

struct party party_sending(const struct route *route)
{
	return (struct party){ .gid = route->sgid, .lid = route->slid, .link = route->link };
}

struct party party_receiving(const struct route *route)
{
	return (struct party){ .gid = route->dgid, .lid = route->dlid, .link = route->link };
}

bool same_address(const struct party *a, const struct party *b)
{
	if (a->link != b->link)
		return false;
	return a->link == LINK_IB ? a->lid == b->lid : gids_equal(&a->gid, &b->gid);
}

bool address_is_empty(const struct party *party)
{
	if (party->link == LINK_IB)
		return party->lid == 0;
	return gid_is_empty(&party->gid) ||
	       (gid_is_ipv4(&party->gid) && !memcmp(&party->gid.raw[12], "\0\0\0\0", 4));
}

uint64_t address_hash(const struct party *party)
{
	return party->link == LINK_IB ? party->lid : hash_words(&party->gid, sizeof(party->gid), 0);
}

struct flow_key flow_key_of(const struct route *route, uint32_t dest_qpn)
{
	if (route->link == LINK_IB)
		return (struct flow_key){ .slid = route->slid,
					  .dlid = route->dlid,
					  .dest_qpn = dest_qpn };
	return (struct flow_key){ .sgid = route->sgid, .dgid = route->dgid, .dest_qpn = dest_qpn };
}

struct flow_key flow_key_between(const struct route *route, enum service service,
				 uint32_t source_qpn, uint32_t dest_qpn)
{
	struct flow_key key = flow_key_of(route, dest_qpn);

	if (service == SERVICE_UD) {
		key.datagram = true;
		key.source_qpn = source_qpn;
	}
	return key;
}

uint64_t flow_key_hash(const struct flow_key *key, uint64_t seed)
{
	return hash_words(key, sizeof(*key), seed);
}

bool flow_keys_equal(const struct flow_key *a, const struct flow_key *b)
{
	return !memcmp((const char *)a, (const char *)b, sizeof(*a));
}

static size_t bucket_of(const struct flows *flows, const struct flow_key *key)
{
	return flow_key_hash(key, flows->seed) % FLOW_BUCKETS;
}

struct flow *flow_find(const struct flows *flows, const struct flow_key *key)
{
	struct flow *flow = flows->buckets[bucket_of(flows, key)];

	while (flow && !flow_keys_equal(&flow->key, key))
		flow = flow->next_in_bucket;
	return flow;
}

static void enter(struct flows *flows, struct flow *flow)
{
	struct flow **link = &flows->buckets[bucket_of(flows, &flow->key)];

	flow->newer = flow->next_in_bucket = NULL;
	flow->older = flow_find(flows, &flow->key);
	while (*link != flow->older)
		link = &(*link)->next_in_bucket;
	*link = flow;
	if (flow->older) {
		flow->older->newer = flow;
		flow->next_in_bucket = flow->older->next_in_bucket;
	}
	flow->index = flows->count;
	flows->all[flows->count++] = flow;
}

static struct flow *insert(struct flows *flows, const struct flow_key *key)
{
	struct flow *flow = flows->count < FLOWS_MOST ? calloc(1, sizeof(*flow)) : NULL;

	if (!flow)
		return NULL;
	flow->key = *key;
	flow->last_use = ++flows->uses;
	enter(flows, flow);
	return flow;
}

static struct flow *if_staying(struct flow *flow)
{
	return flow && !flow->leaving ? flow : NULL;
}

void flows_remove_leaving(struct flows *flows)
{
	uint32_t count = flows->count;

	for (size_t i = 0; i < FLOW_BUCKETS; i++) {
		for (struct flow **link = &flows->unpaired[i]; *link;) {
			if ((*link)->leaving)
				*link = (*link)->next_unpaired;
			else
				link = &(*link)->next_unpaired;
		}
		flows->buckets[i] = NULL;
	}
	for (uint32_t i = 0; i < count; i++) {
		struct flow *flow = flows->all[i];

		flow->peer = if_staying(flow->peer);
		flow->stray = if_staying(flow->stray);
		flow->stray_of = if_staying(flow->stray_of);
	}
	flows->count = 0;
	for (uint32_t i = 0; i < count; i++) {
		if (flows->all[i]->leaving)
			destroy(flows, flows->all[i]);
		else
			enter(flows, flows->all[i]);
	}
}

struct flow *flow_add(struct flows *flows, const struct flow_key *key, const struct route *route)
{
	struct flow *flow = insert(flows, key);

	if (!flow)
		return NULL;
	flow->from = party_sending(route);
	flow->from.qpn = key->source_qpn;
	flow->from.qpn_known = key->datagram;
	flow->to = party_receiving(route);
	flow->to.qpn = key->dest_qpn;
	flow->to.qpn_known = true;
	return flow;
}

struct flow *flow_renew(struct flows *flows, struct flow *flow, uint32_t file)
{
	struct flow *next = flow->newer;

	if (!next) {
		next = insert(flows, &flow->key);
		if (!next)
			return NULL;
		next->from = flow->from;
		next->from.qpn_known = false;
		next->to = flow->to;
		next->service = flow->service;
	}
	next->files |= file_bit(file);
	return next;
}

/* Files whose clocks differ may be at different connections of one queue pair. */
static struct flow *connection_for(struct flow *latest, const struct frame *frame)
{
	struct flow *flow = latest;
	struct flow *fitting = latest;

	for (int lag = 0; flow && lag < MOST_LAG; lag++, flow = flow->older) {
		if (flow->files & file_bit(frame->file))
			return flow;
		if (flow_covers(flow, frame->packet.psn))
			fitting = flow;
	}
	return fitting;
}

struct flow *flow_for_frame(struct flows *flows, const struct frame *frame)
{
	const struct packet *packet = &frame->packet;
	struct flow_key key = flow_key_between(&frame->route, packet->service, packet->source_qpn,
					       packet->dest_qpn);
	struct flow *flow = flow_find(flows, &key);

	flow = flow ? connection_for(flow, frame) : flow_add(flows, &key, &frame->route);
	if (!flow)
		return NULL;
	flow->files |= file_bit(frame->file);
	flow->last_use = ++flows->uses;
	return flow;
}

struct view *flow_view(const struct flow *flow, uint32_t file)
{
	for (int i = 0; flow && i < FLOW_VIEWS; i++)
		if (flow->views[i] && flow->views[i]->file == file)
			return flow->views[i];
	return NULL;
}

const struct view *flow_requests(const struct flow *flow)
{
	const struct view *best = NULL;

	for (int i = 0; flow && i < FLOW_VIEWS; i++) {
		const struct view *view = flow->views[i];

		if (!view || !view->requests.packets)
			continue;
		int lead = best ? psn_compare(view->requests.newest.psn, best->requests.newest.psn)
				: 1;

		if (lead > 0 || (lead == 0 && view->requests.packets > best->requests.packets))
			best = view;
	}
	return best;
}

/* A NAK comes after the ACK of the PSN before it, and before the ACK of its own. */
static int answers_lead(const struct answers *a, const struct answers *b)
{
	int lead = psn_compare(a->last.psn, b->last.psn);

	return lead ? lead : mark_is_nak(&b->last) - mark_is_nak(&a->last);
}

const struct view *flow_answers(const struct flow *flow)
{
	const struct view *best = NULL;

	for (int i = 0; flow && i < FLOW_VIEWS; i++) {
		const struct view *view = flow->views[i];

		if (!view || !view->answers.packets)
			continue;
		int lead = best ? answers_lead(&view->answers, &best->answers) : 1;

		if (lead > 0 || (lead == 0 && view->answers.packets > best->answers.packets))
			best = view;
	}
	return best;
}

static uint32_t further_psns(const struct mark *request)
{
	return request->operation == OP_READ ? packets_for(request->dma_length, MTU_SMALLEST) - 1
					     : 0;
}

uint32_t requests_reach(const struct requests *requests)
{
	return psn_add(requests->newest.psn, further_psns(&requests->newest));
}

bool requests_cover(const struct requests *requests, uint32_t psn)
{
	return requests->packets && psn_distance(psn, requests_reach(requests)) <
					    requests->span + further_psns(&requests->newest);
}

bool flow_covers(const struct flow *flow, uint32_t psn)
{
	for (int i = 0; i < FLOW_VIEWS; i++)
		if (flow->views[i] && requests_cover(&flow->views[i]->requests, psn))
			return true;
	return false;
}

const struct mark *view_find_request(const struct view *view, uint32_t psn)
{
	if (!view)
		return NULL;
	for (uint32_t age = 1; age <= VIEW_RECENT; age++) {
		const struct mark *mark = &view->recent[(view->recorded - age) % VIEW_RECENT];

		if (mark->number && mark->psn == psn && !operation_is_response(mark->operation) &&
		    !mark->damaged)
			return mark;
	}
	return view->requests.packets && view->requests.first.psn == psn ? &view->requests.first
									 : NULL;
}
