#include "diagnosis/capture/pcapng.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "card/wire/bytes.h"

enum block_type {
	BLOCK_INTERFACE = 1,
	BLOCK_OLD_PACKET = 2,
	BLOCK_SIMPLE_PACKET = 3,
	BLOCK_PACKET = 6,
};

enum {
	BYTE_ORDER_MAGIC = 0x1a2b3c4d,
	/* The type and the length before the body, and the length again after it. */
	BLOCK_HEAD_BYTES = 8,
	BLOCK_FRAME_BYTES = 12,
	SECTION_BYTES = 16,
	INTERFACE_BYTES = 8,
	PACKET_BYTES = 20,
	SIMPLE_PACKET_BYTES = 4,
	OPTION_HEAD_BYTES = 4,
	OPTION_END = 0,
	OPTION_RESOLUTION = 9,
	OPTION_TIME_OFFSET = 14,
	RESOLUTION_BINARY = 0x80,
	LARGEST_BLOCK = 16 * MIB,
	LARGEST_PACKET_OPTIONS = 128 * KIB,
	MOST_INTERFACES = 65536,
};

struct pcapng_interface {
	uint64_t ticks_per_second;
	/* 0 unless it is a whole number. */
	uint64_t nanoseconds_per_tick;
	uint64_t offset_seconds;
	uint32_t link_type;
	uint32_t snap_length;
};

struct block {
	uint32_t type;
	uint32_t size;
	const uint8_t *body;
};

static uint16_t get16(const struct pcapng *file, const uint8_t *at)
{
	return file->big_endian ? get_be16(at) : (uint16_t)(at[1] << 8 | at[0]);
}

static uint32_t get32(const struct pcapng *file, const uint8_t *at)
{
	return file->big_endian ? get_be32(at) : get_le32(at);
}

static uint64_t get64(const struct pcapng *file, const uint8_t *at)
{
	return file->big_endian ? get_be64(at) : (uint64_t)get_le32(at + 4) << 32 | get_le32(at);
}

static int corrupt(const struct pcapng *file, struct input *input, const char *why)
{
	return input_fail(input, -EBADMSG, "it is corrupt after %" PRIu64 " records: %s",
			  file->records, why);
}

/* The file ends inside a block: it was cut, unless the packet shows the length to be wrong. */
static int end_in_block(const struct pcapng *file, struct input *input, uint32_t length)
{
	const uint8_t *head = input_peek(input);

	if (input_waiting(input) >= BLOCK_HEAD_BYTES + PACKET_BYTES &&
	    get32(file, head) == BLOCK_PACKET &&
	    length > (uint64_t)get32(file, head + BLOCK_HEAD_BYTES + 12) + LARGEST_PACKET_OPTIONS)
		return corrupt(file, input, "a block is far longer than its packet");
	return input_finish(input);
}

static int read_block(struct pcapng *file, struct input *input, struct block *block)
{
	if (!input_has(input, BLOCK_FRAME_BYTES))
		return input_finish(input);
	const uint8_t *head = input_peek(input);

	if (get_le32(head) == PCAPNG_SECTION) {
		file->big_endian = get_be32(head + BLOCK_HEAD_BYTES) == BYTE_ORDER_MAGIC;
		if (get32(file, head + BLOCK_HEAD_BYTES) != BYTE_ORDER_MAGIC)
			return corrupt(file, input, "a section has no byte-order mark");
	}
	uint32_t length = get32(file, head + 4);

	if (length < BLOCK_FRAME_BYTES || length % 4 || length > LARGEST_BLOCK)
		return corrupt(file, input, "a block has an impossible length");
	if (!input_has(input, length))
		return end_in_block(file, input, length);
	head = input_take(input, length);
	if (get32(file, head + length - 4) != length)
		return corrupt(file, input, "a block's two lengths differ");
	block->type = get32(file, head);
	block->size = length - BLOCK_FRAME_BYTES;
	block->body = head + BLOCK_HEAD_BYTES;
	return 1;
}

static int start_section(struct pcapng *file, struct input *input, const struct block *block)
{
	if (block->size < SECTION_BYTES)
		return corrupt(file, input, "a section header is too short");
	if (get16(file, block->body + 4) != 1)
		return input_fail(input, -EOPNOTSUPP,
				  "it is pcapng version %u, and only 1 is known",
				  get16(file, block->body + 4));
	file->interface_count = 0;
	file->sections++;
	return 0;
}

/* 0 when it does not fit. */
static uint64_t ticks_per_second(uint8_t resolution)
{
	uint64_t ticks = 1, base = resolution & RESOLUTION_BINARY ? 2 : 10;

	for (int power = resolution & ~RESOLUTION_BINARY; power > 0; power--)
		if (__builtin_mul_overflow(ticks, base, &ticks))
			return 0;
	return ticks;
}

static void read_options(const struct pcapng *file, const struct block *block,
			 struct pcapng_interface *interface)
{
	for (size_t at = INTERFACE_BYTES; at + OPTION_HEAD_BYTES <= block->size;) {
		uint16_t code = get16(file, block->body + at);
		uint16_t size = get16(file, block->body + at + 2);

		at += OPTION_HEAD_BYTES;
		if (code == OPTION_END || size > block->size - at)
			return;
		if (code == OPTION_RESOLUTION && size == 1)
			interface->ticks_per_second = ticks_per_second(block->body[at]);
		if (code == OPTION_TIME_OFFSET && size == sizeof(uint64_t))
			interface->offset_seconds = get64(file, block->body + at);
		at += round_up(size, 4);
	}
}

static int add_interface(struct pcapng *file, struct input *input, const struct block *block)
{
	uint32_t count = file->interface_count;

	if (block->size < INTERFACE_BYTES)
		return corrupt(file, input, "an interface's description is too short");
	if (count == MOST_INTERFACES)
		return corrupt(file, input, "a section has too many interfaces");
	struct pcapng_interface interface = {
		.ticks_per_second = 1000000,
		.link_type = get16(file, block->body),
		.snap_length = get32(file, block->body + 4),
	};

	read_options(file, block, &interface);
	if (!interface.ticks_per_second)
		return corrupt(file, input, "an interface has an impossible time resolution");
	if (SECOND % interface.ticks_per_second == 0)
		interface.nanoseconds_per_tick = SECOND / interface.ticks_per_second;
	struct pcapng_interface *all =
		reallocarray(file->interfaces, next_power_of_two(count + 1), sizeof(*all));

	if (!all)
		return input_fail(input, -ENOMEM, "out of memory");
	all[file->interface_count++] = interface;
	file->interfaces = all;
	return 0;
}

static uint64_t time_of(const struct pcapng_interface *interface, uint64_t ticks)
{
	uint64_t offset = interface->offset_seconds * SECOND;
	uint64_t rate = interface->ticks_per_second;

	if (interface->nanoseconds_per_tick)
		return offset + ticks * interface->nanoseconds_per_tick;
	return offset + ticks / rate * SECOND +
	       (uint64_t)(((unsigned __int128)(ticks % rate) * SECOND + rate / 2) / rate);
}

static int read_packet(struct pcapng *file, struct input *input, const struct block *block,
		       struct record *record)
{
	bool simple = block->type == BLOCK_SIMPLE_PACKET;
	uint32_t head = simple ? SIMPLE_PACKET_BYTES : PACKET_BYTES, index = 0;
	const uint8_t *body = block->body;

	if (block->size < head)
		return corrupt(file, input, "a packet's block is too short");
	if (!simple)
		index = block->type == BLOCK_PACKET ? get32(file, body) : get16(file, body);
	if (index >= file->interface_count)
		return corrupt(file, input, "a packet names an interface that was not described");
	const struct pcapng_interface *interface = &file->interfaces[index];

	record->captured = get32(file, simple ? body : body + 12);
	if (simple && interface->snap_length)
		record->captured = min_u64(record->captured, interface->snap_length);
	if (record->captured > block->size - head)
		return corrupt(file, input, "a packet is longer than its block");
	if (!simple)
		file->time = time_of(interface,
				     (uint64_t)get32(file, body + 4) << 32 | get32(file, body + 8));
	record->length = get32(file, simple ? body : body + 16);
	record->interface = file->sections * MOST_INTERFACES + index;
	record->bytes = body + head;
	record->time = file->time;
	record->link_type = interface->link_type;
	file->records++;
	return 1;
}

int pcapng_next(struct pcapng *file, struct input *input, struct record *record)
{
	struct block block = { 0 };
	int result = 0;

	while (!result) {
		result = read_block(file, input, &block);
		if (result <= 0)
			break;
		if (block.type == BLOCK_PACKET || block.type == BLOCK_SIMPLE_PACKET ||
		    block.type == BLOCK_OLD_PACKET)
			result = read_packet(file, input, &block, record);
		else if (block.type == BLOCK_INTERFACE)
			result = add_interface(file, input, &block);
		else
			result = block.type == PCAPNG_SECTION ? start_section(file, input, &block)
							      : 0;
	}
	return result;
}

void pcapng_close(struct pcapng *file)
{
	free(file->interfaces);
}
