#include "diagnosis/journal/records.h"

#include <errno.h>
#include <stdlib.h>

#define TERMINATE(text) ((text)[sizeof(text) - 1] = 0)

static const uint32_t sizes[JOURNAL_KINDS] = {
	[JOURNAL_MODULE] = sizeof(struct journal_module),
	[JOURNAL_SITE] = sizeof(struct journal_site),
	[JOURNAL_THREAD] = sizeof(struct journal_thread),
	[JOURNAL_PORT] = sizeof(struct journal_port),
	[JOURNAL_CALL] = sizeof(struct journal_call),
	[JOURNAL_FAILED_CALL] = sizeof(struct journal_call),
	[JOURNAL_EVENT] = sizeof(struct journal_event),
	[JOURNAL_CM_EVENT] = sizeof(struct journal_event),
	[JOURNAL_CM_MISUSE] = sizeof(struct journal_cm_misuse),
	[JOURNAL_CONTEXT] = sizeof(struct journal_context),
	[JOURNAL_PD] = sizeof(struct journal_object),
	[JOURNAL_MR] = sizeof(struct journal_mr),
	[JOURNAL_MW] = sizeof(struct journal_mw),
	[JOURNAL_CHANNEL] = sizeof(struct journal_channel),
	[JOURNAL_CQ] = sizeof(struct journal_cq),
	[JOURNAL_QP] = sizeof(struct journal_qp),
	[JOURNAL_SRQ] = sizeof(struct journal_srq),
	[JOURNAL_AH] = sizeof(struct journal_ah),
	[JOURNAL_XRCD] = sizeof(struct journal_xrcd),
	[JOURNAL_CM_CHANNEL] = sizeof(struct journal_channel),
	[JOURNAL_CM_ID] = sizeof(struct journal_cm_id),
};

/* Room for any record that has a ring. */
union ring_owner {
	struct journal_record record;
	struct journal_qp qp;
	struct journal_srq srq;
	struct journal_cq cq;
};

/* Checked records, one after another. */
struct journal_block {
	size_t users;
	size_t length;
	_Alignas(uint64_t) uint8_t records[];
};

/* One record on its way. With no `to`, it is only measured. */
struct transfer {
	const uint8_t *from;
	const uint8_t *later;
	uint32_t size;
	uint32_t depth;
	uint8_t *to;
	uint32_t written;
};

/* A record's size, or 0 if it does not end within `length` bytes of the window's start. */
static uint32_t size_within(const struct journal_window *window, size_t offset, size_t length)
{
	if (window->length - offset < JOURNAL_ALIGNMENT)
		return 0;
	uint32_t size = ((const struct journal_record *)(window->bytes + offset))->size;

	return size % JOURNAL_ALIGNMENT || size > length - offset ? 0 : size;
}

uint32_t journal_record_size(const struct journal_window *window, size_t offset)
{
	return size_within(window, offset, window->length);
}

/* Keeps the latest entries. One that changed between the two readings may be torn. */
static void copy_ring(struct transfer *transfer, uint32_t *ring, uint32_t *slots, uint64_t count,
		      size_t entry_size)
{
	uint64_t had = *slots, place = *ring;

	*ring = *slots = 0;
	if (!count || !had || had & (had - 1) || place + had * entry_size > transfer->size)
		return;
	uint64_t kept = next_power_of_two(min_u64(min_u64(had, transfer->depth), count));

	*ring = transfer->written;
	*slots = kept;
	transfer->written += kept * entry_size;
	for (uint64_t back = 0; transfer->to && back < min_u64(kept, count); back++) {
		uint64_t index = count - 1 - back;
		size_t at = place + index % had * entry_size;

		if (!transfer->later ||
		    !memcmp(transfer->from + at, transfer->later + at, entry_size))
			memcpy(transfer->to + *ring + index % kept * entry_size,
			       transfer->from + at, entry_size);
	}
}

static void copy_queue(struct transfer *transfer, struct journal_queue *queue)
{
	uint64_t index = queue->slots ? queue->completed % queue->slots : 0;
	uint64_t place = queue->ring + index * sizeof(queue->oldest);
	struct journal_request oldest;

	/* The observer writes `oldest` only when the ring has lost it. */
	if (place + sizeof(oldest) <= transfer->size) {
		memcpy(&oldest, transfer->from + place, sizeof(oldest));
		if (oldest.number == (uint32_t)(queue->completed + 1))
			queue->oldest = oldest;
	}
	copy_ring(transfer, &queue->ring, &queue->slots, queue->posted,
		  sizeof(struct journal_request));
}

static void copy_rings(struct transfer *transfer, union ring_owner *owner)
{
	if (owner->record.kind == JOURNAL_QP) {
		copy_queue(transfer, &owner->qp.sends);
		copy_queue(transfer, &owner->qp.receives);
	} else if (owner->record.kind == JOURNAL_SRQ) {
		copy_queue(transfer, &owner->srq.receives);
	} else {
		copy_ring(transfer, &owner->cq.ring, &owner->cq.slots, owner->cq.completions,
			  sizeof(struct journal_completion));
	}
}

static void bound_port(struct journal_port *port)
{
	TERMINATE(port->device);
	port->gid_count = min_u64(port->gid_count, JOURNAL_GIDS);
	port->counter_count = min_u64(port->counter_count, JOURNAL_COUNTERS);
	for (size_t i = 0; i < JOURNAL_COUNTERS; i++)
		TERMINATE(port->counters[i].name);
}

static void bound_fields(struct journal_record *record)
{
	if (record->kind == JOURNAL_MODULE) {
		struct journal_module *module = (void *)record;

		TERMINATE(module->path);
		module->file.length = min_u64(module->file.length, sizeof(module->file.bytes));
	} else if (record->kind == JOURNAL_SITE) {
		TERMINATE(((struct journal_site *)record)->file);
		TERMINATE(((struct journal_site *)record)->function);
	} else if (record->kind == JOURNAL_CONTEXT) {
		TERMINATE(((struct journal_context *)record)->device);
		TERMINATE(((struct journal_context *)record)->attr.fw_ver);
	} else if (record->kind == JOURNAL_PORT) {
		bound_port((void *)record);
	}
}

/* An earlier release's record may be shorter, and then the rest is zero. */
static void copy_record(struct transfer *transfer, enum journal_kind kind)
{
	size_t length = min_u64(transfer->size, sizes[kind]);
	const void *from = transfer->from;
	union ring_owner owner;

	transfer->written = round_up(sizes[kind], sizeof(uint64_t));
	if (kind == JOURNAL_QP || kind == JOURNAL_SRQ || kind == JOURNAL_CQ) {
		memset(&owner, 0, sizeof(owner));
		memcpy(&owner, from, length);
		copy_rings(transfer, &owner);
		from = &owner;
		length = sizes[kind];
	}
	if (!transfer->to)
		return;
	memcpy(transfer->to, from, length);
	((struct journal_record *)transfer->to)->size = transfer->written;
	bound_fields((void *)transfer->to);
}

/* Whether what is at `offset` may be a record that goes on beyond the window. */
static bool is_cut_off(const struct journal_window *window, size_t offset)
{
	size_t rest = window->end - window->place;

	if (window->length - offset < JOURNAL_ALIGNMENT)
		return window->length < rest;
	return size_within(window, offset, rest) > window->length - offset;
}

/* What a walk through a window has come to. */
struct tally {
	size_t read;
	size_t written;
	size_t torn;
};

/* Measures the records; or, given room, copies them. It stops at one that is not whole. */
static struct tally walk(const struct journal_window *window, uint32_t depth, uint8_t *room)
{
	struct tally tally = { 0 };

	for (uint32_t size; (size = journal_record_size(window, tally.read)); tally.read += size) {
		const struct journal_record *record = (const void *)(window->bytes + tally.read);
		uint32_t wanted = record->kind < JOURNAL_KINDS ? sizes[record->kind] : 0;

		if (size < wanted / 2)
			break;
		tally.torn += wanted && record->version % 2;
		if (!wanted || record->version % 2 || !record->id)
			continue;
		struct transfer transfer = {
			.from = window->bytes + tally.read,
			.later = window->later ? window->later + tally.read : NULL,
			.size = size,
			.depth = depth,
			.to = room ? room + tally.written : NULL,
		};

		copy_record(&transfer, record->kind);
		tally.written += transfer.written;
	}
	return tally;
}

/* Takes the block, or frees it. Records keep their places, so windows do too. */
static int add_block(struct journal_copy *copy, struct journal_block *block,
		     const struct journal_copy *earlier)
{
	size_t index = copy->block_count;
	struct journal_block **more = reallocarray(copy->blocks, index + 1, sizeof(void *));
	struct journal_block *old =
		earlier && index < earlier->block_count ? earlier->blocks[index] : NULL;

	if (!more) {
		free(block);
		return -ENOMEM;
	}
	if (old && old->length == block->length &&
	    !memcmp(old->records, block->records, old->length)) {
		free(block);
		block = old;
	}
	block->users++;
	copy->blocks = more;
	copy->blocks[copy->block_count++] = block;
	return 0;
}

int journal_copy_records(struct journal *journal, struct journal_window *window,
			 const struct journal_copy *earlier)
{
	struct tally tally = walk(window, journal->copy->depth, NULL);
	struct journal_block *block = calloc(1, sizeof(*block) + tally.written);
	size_t next = window->place + tally.read;

	if (!block)
		return -ENOMEM;
	block->length = walk(window, journal->copy->depth, block->records).written;
	journal->bytes += tally.written;
	journal->torn += tally.torn;
	if (next < window->end && !is_cut_off(window, tally.read)) {
		if (!journal->problem.text[0])
			journal->problem = phrase(
				"the journal is damaged at byte %zu, and the rest is left out",
				next);
		next = window->end;
	}
	window->place = next;
	return add_block(journal->copy, block, earlier);
}

bool journal_has_same_records(const struct journal_copy *copy, const struct journal_copy *earlier)
{
	if (copy->block_count != earlier->block_count)
		return false;
	for (size_t i = 0; i < copy->block_count; i++)
		if (copy->blocks[i] != earlier->blocks[i])
			return false;
	return true;
}

void journal_free_records(struct journal_copy *copy)
{
	for (size_t i = 0; i < copy->block_count; i++)
		if (!--copy->blocks[i]->users)
			free(copy->blocks[i]);
	free(copy->blocks);
	free(copy->lists);
	listings_clear(&copy->sites);
	keyed_clear(&copy->known_sites);
}

static void list_record(struct journal_list *list, const void *record)
{
	if (list->records)
		list->records[list->count] = record;
	list->count++;
}

/* It only counts, until the lists have room. */
static void list_blocks(struct journal *journal)
{
	for (size_t i = 0; i < journal->copy->block_count; i++) {
		const struct journal_block *block = journal->copy->blocks[i];
		const struct journal_record *record;

		for (size_t offset = 0; offset < block->length; offset += record->size) {
			record = (const void *)(block->records + offset);
			list_record(&journal->of[record->kind], record);
			if (record->kind == JOURNAL_FAILED_CALL)
				list_record(&journal->of[JOURNAL_CALL], record);
		}
	}
}

static int compare_ids(const void *a, const void *b)
{
	uint64_t first = (*(const struct journal_record *const *)a)->id;
	uint64_t second = (*(const struct journal_record *const *)b)->id;

	return (first > second) - (first < second);
}

int journal_list_records(struct journal *journal)
{
	struct journal_copy *copy = journal->copy;
	const struct journal_site *site;
	size_t count = 0;

	list_blocks(journal);
	for (size_t kind = 0; kind < JOURNAL_KINDS; kind++)
		count += journal->of[kind].count;
	copy->lists = calloc(count + 1, sizeof(*copy->lists));
	if (!copy->lists)
		return -ENOMEM;
	for (size_t kind = 0, first = 0; kind < JOURNAL_KINDS; kind++) {
		journal->of[kind].records = copy->lists + first;
		first += journal->of[kind].count;
		journal->of[kind].count = 0;
	}
	list_blocks(journal);
	for (size_t kind = 0; kind < JOURNAL_KINDS; kind++)
		qsort(journal->of[kind].records, journal->of[kind].count, sizeof(void *),
		      compare_ids);
	journal_for_each(journal, JOURNAL_SITE, site)
		listings_add(&copy->sites, site->number, 0, site);
	listings_sort(&copy->sites);
	return copy->sites.failed ? -ENOMEM : 0;
}

const void *journal_find(const struct journal *journal, enum journal_kind kind, uint64_t id)
{
	const struct journal_list *list = &journal->of[kind];
	const struct journal_record wanted = { .id = id }, *key = &wanted;
	const void **found =
		list->count ? bsearch(&key, list->records, list->count, sizeof(void *), compare_ids)
			    : NULL;

	return found ? *found : NULL;
}

const struct journal_object *journal_find_object(const struct journal *journal, uint64_t id)
{
	const struct journal_object *object = NULL;

	for (unsigned int kind = JOURNAL_CONTEXT; !object && kind < JOURNAL_KINDS; kind++)
		object = journal_find(journal, kind, id);
	return object;
}

const struct journal_request *journal_request_at(const struct journal_object *owner,
						 const struct journal_queue *queue, uint64_t number)
{
	if (!number || number > queue->posted || queue->posted - number >= queue->slots)
		return NULL;
	const struct journal_request *ring = (const void *)((const char *)owner + queue->ring);
	const struct journal_request *entry = &ring[(number - 1) % queue->slots];

	return entry->number == (uint32_t)number ? entry : NULL;
}

const struct journal_completion *journal_completion_at(const struct journal_cq *cq, uint64_t number)
{
	if (!number || number > cq->completions || cq->completions - number >= cq->slots)
		return NULL;
	const struct journal_completion *ring = (const void *)((const char *)cq + cq->ring);
	const struct journal_completion *entry = &ring[(number - 1) % cq->slots];

	return entry->number == (uint32_t)number ? entry : NULL;
}

static struct site make_site(const struct journal *journal, const struct journal_site *record)
{
	const struct journal_module *module = journal_find(journal, JOURNAL_MODULE, record->module);

	if (!module)
		return (struct site){ 0, record->offset };
	/* A mark has room for 48 bits. */
	struct site site =
		site_in_build(module->path, &module->file, record->offset & ((1ULL << 48) - 1));

	if (!record->resolved || !site.module)
		return site;
	struct phrase words =
		record->line && record->file[0]
			? phrase("%s:%u", basename(record->file), record->line)
			: phrase("%s+0x%llx", basename(module->path), site.offset - 1ULL);

	if (record->function[0])
		APPEND(words.text, " (%s)", record->function);
	site_set_words(site, words.text, record->line ? record->file : "");
	return site;
}

struct site journal_site_of(const struct journal *journal, uint32_t number)
{
	struct known_site {
		uint64_t number;
		struct site site;
	} * known;
	const struct journal_site *record =
		number ? listings_last(&journal->copy->sites, number) : NULL;

	known = record ? keyed_get(&journal->copy->known_sites, number, sizeof(*known)) : NULL;
	if (!known)
		return (struct site){ 0 };
	if (!site_is_known(known->site))
		known->site = make_site(journal, record);
	return known->site;
}
