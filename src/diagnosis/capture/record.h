/* One record of a capture file, of any protocol. */
#pragma once

#include <endian.h>
#include <string.h>

#include "os/clock.h"

enum {
	ERF_HEADER_BYTES = 16,
	ERF_TYPE_AT = 8,
	ERF_LENGTH_AT = 10,
	/* In the type, and in each extension header's first byte. */
	ERF_MORE_HEADERS = 0x80,
};

enum erf_type {
	ERF_ETHERNET = 2,
	ERF_COLOR_ETHERNET = 11,
	ERF_DSM_COLOR_ETHERNET = 16,
	ERF_COLOR_HASH_ETHERNET = 20,
	ERF_INFINIBAND = 21,
	ERF_IPV4 = 22,
	ERF_IPV6 = 23,
	ERF_METADATA = 27,
};

struct record {
	const uint8_t *bytes;
	/* In nanoseconds. */
	uint64_t time;
	uint32_t captured;
	/* On the wire, or 0. */
	uint32_t length;
	/* It differs between a file's interfaces, and between files that were joined. */
	uint32_t interface;
	/* A DLT_ number, or the LINKTYPE_ number that files hold. */
	uint32_t link_type;
};

static inline uint32_t get_le32(const uint8_t *at)
{
	uint32_t value;

	memcpy(&value, at, sizeof(value));
	return le32toh(value);
}
