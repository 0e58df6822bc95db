#include "diagnosis/journal/join.h"

#include <byteswap.h>
#include <stdlib.h>

#include "diagnosis/journal/ends.h"
#include "diagnosis/rules/mangling.h"

enum {
	/* Of ports that share an address, and of connections that had the same numbers in turn. */
	MOST_CANDIDATES = 8,
	WIDEST_LMC = 7,
};

struct journal_index {
	/* From an address to a journal with such a port. The rank stands for the port. */
	struct listings addresses;
	/* From a port and a QPN to the ends that have had them, oldest first. */
	struct listings numbers;
	/* The same by the low 16 bits, for UD ends: no connection leads back from those. */
	struct listings short_numbers;
};

static uint64_t key_of_host(const struct journal *journal)
{
	return key_of_text(key_of_text(0, journal->header.host), journal->header.boot_id);
}

static uint64_t key_of_port(const struct journal *journal, const struct journal_port *port)
{
	uint64_t key = key_of_text(key_of_host(journal), port->device);

	return hash_mix(hash_mix(key, port->node_guid), port->number);
}

uint64_t journal_address_key(enum link_type link, uint16_t lid, const void *gid)
{
	return link == LINK_IB ? hash_mix(0, lid) : key_of_bytes(1, gid, sizeof(union ibv_gid));
}

static enum link_type link_of(const struct journal_port *port)
{
	if (port->transport == IBV_TRANSPORT_IWARP)
		return LINK_IWARP;
	return port->link_layer == IBV_LINK_LAYER_ETHERNET ? LINK_ROCE : LINK_IB;
}

static void list_addresses(struct listings *addresses, const struct journal *journal,
			   const struct journal_port *port)
{
	uint64_t key = key_of_port(journal, port);
	enum link_type link = link_of(port);

	for (uint32_t i = 0; link != LINK_IB && i < port->gid_count; i++)
		listings_add(addresses, journal_address_key(link, 0, port->gids[i].raw), key,
			     journal);
	for (uint32_t i = 0; link == LINK_IB && port->lid && i < 1U << (port->lmc & WIDEST_LMC);
	     i++)
		listings_add(addresses, journal_address_key(link, port->lid + i, NULL), key,
			     journal);
}

/* Each process of a host lists the same ports. */
static void drop_repeats(struct listings *map)
{
	size_t kept = 0;

	for (size_t i = 0; i < map->count; i++)
		if (!kept || map->all[i].key != map->all[kept - 1].key ||
		    map->all[i].rank != map->all[kept - 1].rank)
			map->all[kept++] = map->all[i];
	map->count = kept;
}

/* One that has not left RESET has no port yet, so it counts as at its device's first. */
static const struct journal_port *port_of(const struct journal *journal,
					  const struct journal_qp *qp)
{
	const struct journal_port *port = journal_find(journal, JOURNAL_PORT, qp->port);
	const struct journal_list *ports = &journal->of[JOURNAL_PORT];

	if (port)
		return port;
	const struct journal_context *context =
		journal_find(journal, JOURNAL_CONTEXT, qp->object.context);

	for (size_t i = 0; context && i < min_u64(ports->count, UINT8_MAX); i++) {
		const struct journal_port *first = ports->records[i];

		if (first && !strcmp(first->device, context->device))
			return first;
	}
	return NULL;
}

static void make_end(struct journal_end *end, const struct journal *journal,
		     const struct journal_qp *qp)
{
	*end = (struct journal_end){ .journal = journal, .qp = qp, .port = port_of(journal, qp) };
	if (!end->port)
		return;
	end->link = link_of(end->port);
	end->port_key = key_of_port(journal, end->port);
	if (end->link == LINK_IWARP || qp->type == IBV_QPT_UD || !(qp->attr_mask & IBV_QP_DEST_QPN))
		return;
	end->connected = true;
	end->dlid = qp->attr.ah_attr.dlid;
	end->dgid = qp->attr.ah_attr.grh.dgid;
	end->dest_qpn = qp->attr.dest_qp_num;
}

static void add_cm_id(struct journal_end *end, const struct journal_cm_id *id)
{
	end->cm_id = id;
	if (end->link != LINK_IWARP || !id->remote.port)
		return;
	end->connected = true;
	end->dgid = journal_gid_of_address(&id->remote);
}

/* A port's record holds only its first GIDs. */
static void list_own_gid(struct listings *addresses, const struct journal_end *end)
{
	union ibv_gid gid = journal_own_gid(end);

	if (end->link == LINK_IB || gid_is_empty(&gid) || journal_port_has_gid(end->port, &gid))
		return;
	listings_add(addresses, journal_address_key(end->link, 0, &gid), end->port_key,
		     end->journal);
}

static void list_ends(struct journal_set *set, const struct journal *journal)
{
	struct journal_index *index = set->index;
	const struct journal_port *port;
	const struct journal_cm_id *id;
	const struct journal_qp *qp;
	size_t first = set->end_count;

	journal_for_each(journal, JOURNAL_PORT, port)
		list_addresses(&index->addresses, journal, port);
	journal_for_each(journal, JOURNAL_QP, qp)
		make_end(&set->ends[set->end_count++], journal, qp);
	journal_for_each(journal, JOURNAL_CM_ID, id) {
		struct journal_end *end = journal_set_end(set, journal, id->qp);

		if (end)
			add_cm_id(end, id);
	}
	for (struct journal_end *end = set->ends + first; end < set->ends + set->end_count; end++) {
		if (!end->port)
			continue;
		list_own_gid(&index->addresses, end);
		/* Later holders of its number may be forgotten, and their datagrams are not its. */
		if (end->qp->object.flags & JOURNAL_OUTLIVED &&
		    (end->qp->type == IBV_QPT_UD || end->qp->type == IBV_QPT_UC))
			continue;
		/* A second handle to an XRC target knows nothing of its connection. */
		bool is_handle = end->qp->object.flags & JOURNAL_SHARED && !end->connected;

		listings_add(&index->numbers, key_of_pair(end->port_key, end->qp->qpn),
			     is_handle ? 0 : end->qp->object.created.time, end);
		if (end->qp->type == IBV_QPT_UD && end->qp->qpn > UINT16_MAX)
			listings_add(&index->short_numbers,
				     key_of_pair(end->port_key, (uint16_t)end->qp->qpn),
				     end->qp->object.created.time, end);
	}
}

/* Where several hosts have an address, as with loopback, it leads to one's own. */
static const struct listing *port_at(const struct journal_set *set, const struct journal_end *from,
				     uint64_t address)
{
	size_t count;
	const struct listing *ports = listings_find(&set->index->addresses, address, &count);
	const struct listing *best = ports;

	for (size_t low = 0, high = count; from && low < high;) {
		size_t middle = (low + high) / 2;

		if (ports[middle].rank == from->port_key)
			return &ports[middle];
		if (ports[middle].rank < from->port_key)
			low = middle + 1;
		else
			high = middle;
	}
	for (size_t i = 0; from && i < min_u64(count, MOST_CANDIDATES); i++)
		if (((const struct journal *)ports[i].value)->host == from->journal->host)
			best = &ports[i];
	return best;
}

const struct journal *journal_at_address(const struct journal_set *set, enum link_type link,
					 uint16_t lid, const union ibv_gid *gid)
{
	const struct listing *port = port_at(set, NULL, journal_address_key(link, lid, gid));

	return port ? port->value : NULL;
}

uint64_t journal_port_at(const struct journal_set *set, const struct journal_end *from,
			 uint16_t lid, const union ibv_gid *gid)
{
	const struct listing *port = port_at(set, from, journal_address_key(from->link, lid, gid));

	return port ? port->rank : 0;
}

struct journal_end *journal_end_at(const struct journal_set *set, const struct journal_end *from,
				   uint16_t lid, const union ibv_gid *gid, uint32_t qpn)
{
	uint64_t port = journal_port_at(set, from, lid, gid);

	return port ? listings_last(&set->index->numbers, key_of_pair(port, qpn & QPN_MASK)) : NULL;
}

struct journal_end *journal_end_in_disguise(const struct journal_set *set,
					    const struct journal_end *from, uint16_t lid,
					    const union ibv_gid *gid, uint32_t qpn)
{
	const uint32_t numbers[] = { qpn, bswap_32(qpn), bswap_32(qpn) >> 8, bswap_16(qpn),
				     qpn << 16 | qpn >> 16 };
	union ibv_gid swapped = *gid;

	for (size_t i = 0; gid_is_ipv4(gid) && i < 4; i++)
		swapped.raw[12 + i] = gid->raw[15 - i];
	for (size_t i = 1; i < 2 * ARRAY_SIZE(numbers); i++) {
		struct journal_end *end = journal_end_at(set, from, i % 2 ? bswap_16(lid) : lid,
							 i % 2 ? &swapped : gid, numbers[i / 2]);

		if (end && end != from && (i < 2 || mangling_of(qpn, end->qp->qpn, 24)))
			return end;
	}
	if (from->qp->type != IBV_QPT_UD)
		return NULL;
	struct journal_end *end =
		listings_last(&set->index->short_numbers,
			      key_of_pair(journal_port_at(set, from, lid, gid), (uint16_t)qpn));

	return end && end != from && mangling_of(qpn, end->qp->qpn, 24) ? end : NULL;
}

/* Each gives the key of an end as it knows itself, or as its peer would know it; 0 for none. */
typedef uint64_t end_key(const struct journal_end *end, bool mirrored);

static uint64_t ordered(uint64_t own, uint64_t other, bool mirrored)
{
	return mirrored ? key_of_pair(other, own) : key_of_pair(own, other);
}

static uint64_t key_of_socket(const struct journal_address *address)
{
	union ibv_gid gid = journal_gid_of_address(address);

	return key_of_bytes(address->port, &gid, sizeof(gid));
}

static uint64_t by_destination(const struct journal_end *end, bool mirrored)
{
	if (end->link == LINK_IWARP)
		return ordered(key_of_socket(&end->cm_id->local),
			       key_of_socket(&end->cm_id->remote), mirrored);
	uint64_t own = key_of_pair(end->port_key, end->qp->qpn);
	uint64_t other = key_of_pair(end->dest_port_key, end->dest_qpn & QPN_MASK);

	return end->dest_port_key && own != other ? ordered(own, other, mirrored) : 0;
}

/* For two ends that both have a wrong address. Equal QPNs alone prove nothing. */
static uint64_t by_numbers(const struct journal_end *end, bool mirrored)
{
	const struct ibv_qp_attr *attr = &end->qp->attr;

	if (end->link == LINK_IWARP)
		return ordered(end->cm_id->local.port, end->cm_id->remote.port, mirrored);
	bool is_unset = end->link == LINK_IB ? !end->dlid : gid_is_empty(&end->dgid);
	bool has_own_psns = attr->sq_psn && attr->rq_psn && attr->sq_psn != attr->rq_psn;

	if (!has_own_psns && !is_unset &&
	    (end->dest_port_key != end->port_key || end->named == end))
		return 0;
	return ordered(key_of_pair(end->qp->qpn, attr->sq_psn & PSN_MASK),
		       key_of_pair(end->dest_qpn, attr->rq_psn & PSN_MASK), mirrored);
}

/* For two ends that both have a wrong QPN. */
static uint64_t by_addresses(const struct journal_end *end, bool mirrored)
{
	const struct ibv_qp_attr *attr = &end->qp->attr;

	if (end->link == LINK_IWARP || !end->dest_port_key ||
	    (end->named && (end->named != end || attr->sq_psn == attr->rq_psn)))
		return 0;
	return ordered(key_of_pair(end->port_key, attr->sq_psn & PSN_MASK),
		       key_of_pair(end->dest_port_key, attr->rq_psn & PSN_MASK), mirrored);
}

static void pair(struct journal_end *one, struct journal_end *other)
{
	one->peer = other;
	other->peer = one;
}

/*
 * Where the same numbers were connected several times, the latest goes with the latest, since it
 * is the oldest that a journal forgets. PSNs that agree count for more than that.
 */
static void pair_in_turn(const struct listing *ours, size_t our_count, const struct listing *theirs,
			 size_t their_count, bool psns_must_agree)
{
	size_t left = their_count;

	for (size_t i = our_count; i-- && left;) {
		struct journal_end *end = ours[i].value;

		for (size_t back = 1; !end->peer && back <= min_u64(left, MOST_CANDIDATES);
		     back++) {
			struct journal_end *other = theirs[left - back].value;

			if (other->peer || other == end ||
			    (psns_must_agree &&
			     (journal_psns_differ(end, other) || journal_psns_differ(other, end))))
				continue;
			pair(end, other);
			left -= back;
		}
	}
}

static bool pair_by(struct journal_set *set, end_key *key_of, bool only_if_unique)
{
	struct listings map = { 0 };

	for (struct journal_end *end = set->ends; end < set->ends + set->end_count; end++) {
		uint64_t key = end->connected && !end->peer ? key_of(end, false) : 0;

		if (key)
			listings_add(&map, key, end->qp->object.created.time, end);
	}
	listings_sort(&map);
	for (size_t i = 0, count, their_count; i < map.count; i += count) {
		const struct listing *ours = listings_find(&map, map.all[i].key, &count);
		const struct listing *theirs =
			listings_find(&map, key_of(ours->value, true), &their_count);

		if (only_if_unique && (count != their_count || count != (ours == theirs ? 2 : 1)))
			continue;
		pair_in_turn(ours, count, theirs, their_count, true);
		pair_in_turn(ours, count, theirs, their_count, false);
	}
	bool failed = map.failed;

	listings_clear(&map);
	return !failed;
}

/* The end that is named has been told nothing, or something that leads to no end that is free. */
static void pair_by_one_direction(struct journal_end *end)
{
	struct journal_end *named = end->named;

	if (end->peer || !named || named == end || named->peer)
		return;
	if (!named->named || named->named == named || named->named->peer)
		pair(end, named);
}

static void pair_disguised(struct journal_set *set, struct journal_end *end)
{
	if (end->peer || !end->connected || end->named || end->link == LINK_IWARP)
		return;
	struct journal_end *meant =
		journal_end_in_disguise(set, end, end->dlid, &end->dgid, end->dest_qpn);

	if (meant && !meant->peer)
		pair(end, meant);
}

static bool pair_ends(struct journal_set *set)
{
	struct journal_end *const last = set->ends + set->end_count;

	for (struct journal_end *end = set->ends; end < last; end++)
		if (end->connected)
			end->dest_port_key = journal_port_at(set, end, end->dlid, &end->dgid);
	if (!pair_by(set, by_destination, false))
		return false;
	for (struct journal_end *end = set->ends; end < last; end++)
		if (end->peer || (end->connected && end->link != LINK_IWARP))
			end->named = end->peer
					     ?: journal_end_at(set, end, end->dlid, &end->dgid,
							       end->dest_qpn);
	/* An end that is connected has the better claim to be the one that was meant. */
	for (struct journal_end *end = set->ends; end < last; end++)
		if (end->named && end->named->connected)
			pair_by_one_direction(end);
	for (struct journal_end *end = set->ends; end < last; end++)
		pair_by_one_direction(end);
	for (struct journal_end *end = set->ends; end < last; end++)
		pair_disguised(set, end);
	if (!pair_by(set, by_numbers, true) || !pair_by(set, by_addresses, true))
		return false;
	for (struct journal_end *end = set->ends; end < last; end++)
		end->peer = end->peer ?: end->named;
	return true;
}

static bool number_hosts(struct journal_set *set)
{
	struct keyed hosts = { 0 };
	struct {
		uint64_t key;
		size_t number;
	} *host = NULL;

	for (size_t i = 0; i < set->count; i++) {
		host = keyed_get(&hosts, key_of_host(set->journals[i]), sizeof(*host));
		if (!host)
			break;
		host->number = host->number ?: hosts.count;
		set->journals[i]->host = host->number - 1;
	}
	bool numbered = host || !set->count;

	set->host_count = hosts.count;
	keyed_clear(&hosts);
	for (size_t i = 0; i < set->count; i++)
		set->journals[i]->names_host = set->host_count > 1;
	return numbered;
}

bool journal_join(struct journal_set *set)
{
	size_t count = 0;

	if (set->joined)
		return true;
	journal_unjoin(set);
	for (size_t i = 0; i < set->count; i++)
		count += set->journals[i]->of[JOURNAL_QP].count;
	set->ends = calloc(count + 1, sizeof(*set->ends));
	set->index = calloc(1, sizeof(*set->index));
	if (!set->ends || !set->index || !number_hosts(set))
		return false;
	for (size_t i = 0; i < set->count; i++)
		list_ends(set, set->journals[i]);
	listings_sort(&set->index->addresses);
	drop_repeats(&set->index->addresses);
	listings_sort(&set->index->numbers);
	listings_sort(&set->index->short_numbers);
	set->joined = !set->index->addresses.failed && !set->index->numbers.failed &&
		      !set->index->short_numbers.failed && pair_ends(set);
	return set->joined;
}

void journal_unjoin(struct journal_set *set)
{
	if (set->index) {
		listings_clear(&set->index->addresses);
		listings_clear(&set->index->numbers);
		listings_clear(&set->index->short_numbers);
	}
	free(set->index);
	free(set->ends);
	set->index = NULL;
	set->ends = NULL;
	set->end_count = 0;
	set->joined = false;
}
