/* One RDMA packet or TCP segment of a capture, and the counts of what else a capture held. */
#pragma once

#include "card/wire/tcp.h"
#include "diagnosis/capture/unread.h"

enum frame_icrc {
	FRAME_ICRC_GOOD,
	FRAME_ICRC_BAD,
	FRAME_ICRC_NOT_CAPTURED,
};

enum {
	/* After the eight priorities. */
	PAUSE_WHOLE_LINK = 8,
	PAUSE_CLASSES,
};

/* A frame that steers RDMA traffic, and is no part of it. */
enum frame_signal {
	SIGNAL_NONE,
	/* It has `lane.source` and `pause`. */
	SIGNAL_PAUSE,
	/* A CNP. It has `lane`, `route` and `packet.dest_qpn`. */
	SIGNAL_CONGESTION,
};

/* A packet's way over Ethernet. A MAC address that the capture lacks is 0. */
struct lane {
	uint64_t source, destination;
	/* The VLAN tag's if that is not 0, else the top three bits of the DSCP. */
	uint8_t priority;
};

struct pause_request {
	/* A bit for each of `quanta` that counts. */
	uint16_t classes;
	uint16_t quanta[PAUSE_CLASSES];
};

struct frame {
	/* Nanoseconds since 1970, by the capturing machine's clock. It may go backwards. */
	uint64_t time;
	/* From 1, over all of the file's records, as Wireshark numbers them. */
	uint64_t number;
	/* The index among the reader's files. */
	uint32_t file;
	/* With RoCEv2 over IPv4, the GIDs are IPv4-mapped. */
	struct route route;
	/*
	 * One packet. Its `length` is the payload's on the wire, however little was captured. Its
	 * `route` points into this frame, so a copy must set it again; its `payload` is NULL.
	 */
	struct packet packet;
	/* It may be iWARP's, and has `tcp` in place of `packet` and `icrc`. */
	bool is_tcp;
	struct tcp_segment tcp;
	/* The first `captured` bytes of the payload, valid until the next frame is read. */
	const uint8_t *payload;
	uint32_t captured;
	/* 0 unless RoCEv2. */
	uint16_t udp_source_port;
	/* The bits of that port which, flipped, would make a bad ICRC right; else 0. */
	uint16_t udp_port_change;
	/* A hash of where it was captured: the interface, the tunnels' sources, the hop limits. */
	uint32_t vantage;
	/* The bytes of its record that the snap length cut. */
	uint32_t uncaptured;
	/* It is the first of several IP fragments. */
	bool is_fragment;
	/* How many tunnels were around it. */
	uint8_t tunnels;
	/* An enum frame_icrc. */
	uint8_t icrc;
	/* An enum frame_signal. */
	uint8_t signal;
	struct lane lane;
	struct pause_request pause;
	/* With DISSECTED_UNREAD, an enum unread_reason. */
	uint8_t unread;
};

/* Each record counts in `records`, and in one of the eight fields after it. */
struct capture_statistics {
	uint64_t records;
	uint64_t frames;
	uint64_t unrelated;
	/* Under a link type, in a tunnel or in a fragment that cannot be looked into. */
	uint64_t hidden;
	/* Cut by the snap length before the transport headers end: RDMA, or too short to tell. */
	uint64_t too_short;
	/* RDMA with an opcode that is not decoded, other than a congestion notification. */
	uint64_t unknown_opcodes;
	uint64_t congestion_notifications;
	/* RDMA whose lengths contradict each other. */
	uint64_t malformed;
	/* Only a trace can tell which of these are iWARP's. */
	uint64_t tcp;
	/* Of `frames`, those that the snap length cut after their headers. */
	uint64_t snapped;
	/* Those hidden, too short, malformed or of an unknown opcode, by reason. */
	struct unread unread;
	/* The file ends in the middle of a record, which is left out. */
	bool last_record_cut;
};
