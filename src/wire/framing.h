/* A whole packet as a wire carries it: native InfiniBand, or RoCEv2 in an Ethernet frame. */
#pragma once

#include "wire/codec.h"

enum {
	LARGEST_FRAME = ETHERNET_BYTES + GRH_BYTES + UDP_BYTES + MOST_TRANSPORT_HEADER_BYTES +
			4096 + ICRC_BYTES + VCRC_BYTES,
};

/* For a packet whose `count` is 1. Returns the frame's size. */
size_t frame_build(const struct packet *packet, const uint8_t *payload,
		   uint8_t frame[LARGEST_FRAME]);

/* Makes the invariant CRC of the frame that ends at `end` wrong. */
void frame_spoil(enum link_type link, uint8_t *end);
