/*
 * Lengths come from the LRH, the GRH or the IP header, never from the record, which may be cut
 * short or may end in padding, a frame check sequence or a VCRC.
 */
#include "diagnosis/capture/dissect.h"

#include <errno.h>
#include <linux/if_ether.h>
#include <netinet/in.h>
#include <pcap/dlt.h>

#include "card/wire/bytes.h"
#include "card/wire/codec.h"
#include "card/wire/icrc.h"
#include "diagnosis/capture/tunnels.h"
#include "os/hash.h"

enum {
	/* Files hold these where libpcap's own numbers differ between systems. */
	LINKTYPE_RAW = 101,
	LINKTYPE_LOOP = 108,
	COOKED_BYTES = 16,
	COOKED_V2_BYTES = 20,
	LOOPBACK_BYTES = 4,
	COOKED_V2_INTERFACE_AT = 4,
	ERF_FLAGS_AT = 9,
	ERF_INTERFACE_MASK = 3,
	ERF_EXTENSION_BYTES = 8,
	ERF_ETHERNET_PAD_BYTES = 2,
	LRH_LENGTH_MASK = 0x7ff,
	IPV4_MORE_FRAGMENTS = 0x2000,
	IPV4_FRAGMENT_OFFSET = 0x1fff,
	IPV6_FRAGMENT_OFFSET = 0xfff8,
	IPV6_MORE_FRAGMENTS = 1,
	IPV6_EXTENSION_BYTES = 8,
	OPCODE_CONGESTION_IB = 0x80,
	OPCODE_CONGESTION_ROCE = 0x81,
	PORT_IPSEC = 4500,
	ESP_BYTES = 8,
	MAC_CONTROL_PAUSE = 0x0001,
	MAC_CONTROL_PFC = 0x0101,
};

/* The first header that the ICRC covers. */
struct covered {
	const uint8_t *start;
	enum icrc_form form;
};

static enum dissection dissect_network(struct cursor cursor, uint16_t type, struct frame *frame);
static enum dissection dissect_ethernet(struct cursor cursor, struct frame *frame);

static uint8_t priority_of(const struct route *route)
{
	return route->sl ? route->sl & 7 : route->traffic_class >> 5;
}

static void add_to_vantage(struct frame *frame, uint64_t value)
{
	frame->vantage = (uint32_t)hash_mix(frame->vantage, value);
}

static enum dissection dissect_unknown(struct cursor cursor, struct frame *frame)
{
	return tunnel_hides_rdma(cursor) ? dissect_unread(frame, UNREAD_ENCAPSULATION)
					 : DISSECTED_UNRELATED;
}

/* Segmentation offload leaves an IP header's length 0. The packet then fills its record. */
static size_t length_or_rest(size_t length, struct cursor cursor, const struct frame *frame)
{
	return length ?: cursor.left + min_u64(frame->uncaptured, MIB);
}

static enum dissection why_undecoded(int error, const uint8_t *bth)
{
	if (error == -ENODATA)
		return DISSECTED_TOO_SHORT;
	if (error != -EOPNOTSUPP)
		return DISSECTED_MALFORMED;
	if (bth[0] == OPCODE_CONGESTION_IB || bth[0] == OPCODE_CONGESTION_ROCE)
		return DISSECTED_CONGESTION;
	return DISSECTED_UNKNOWN_OPCODE;
}

/* `length` runs from the BTH to the end of the ICRC. */
static enum dissection dissect_transport(struct cursor cursor, size_t length,
					 struct covered covered, struct frame *frame)
{
	size_t captured = min_u64(cursor.left, length);
	int headers = packet_decode(&frame->packet, cursor.at, captured, length);

	frame->lane.priority = priority_of(&frame->route);
	if (headers < 0) {
		enum dissection why = why_undecoded(headers, cursor.at);

		if (why == DISSECTED_CONGESTION && captured >= BTH_BYTES) {
			frame->signal = SIGNAL_CONGESTION;
			frame->packet.dest_qpn = get_be24(cursor.at + 5);
		}
		return why;
	}
	frame->packet.route = &frame->route;
	frame->packet.payload = NULL;
	frame->payload = cursor.at + headers;
	frame->captured = min_u64(captured - headers, frame->packet.length);
	frame->icrc = FRAME_ICRC_NOT_CAPTURED;
	if (captured == length) {
		const uint8_t *stored = cursor.at + length - ICRC_BYTES;
		uint32_t icrc = icrc_of(covered.form, covered.start, stored - covered.start);

		frame->icrc = icrc == get_le32(stored) ? FRAME_ICRC_GOOD : FRAME_ICRC_BAD;
		if (frame->icrc == FRAME_ICRC_BAD &&
		    (covered.form == ICRC_IPV4 || covered.form == ICRC_IPV6))
			frame->udp_port_change = icrc_port_change(icrc ^ get_le32(stored),
								  UDP_BYTES + length - ICRC_BYTES);
	}
	return DISSECTED_FRAME;
}

/* An IPv6 header has the same fields. */
static void read_grh(const uint8_t *grh, struct route *route)
{
	route->global = true;
	route->traffic_class = (uint8_t)(get_be16(grh) >> 4);
	route->flow_label = get_be24(grh + 1) & 0xfffff;
	route->hop_limit = grh[7];
	memcpy(&route->sgid, grh + 8, sizeof(route->sgid));
	memcpy(&route->dgid, grh + 24, sizeof(route->dgid));
}

static enum dissection dissect_infiniband(struct cursor cursor, struct frame *frame)
{
	const uint8_t *lrh = pull(&cursor, LRH_BYTES);
	size_t below = LRH_BYTES;

	if (!lrh)
		return DISSECTED_TOO_SHORT;
	size_t length = (size_t)(get_be16(lrh + 4) & LRH_LENGTH_MASK) * 4;
	unsigned int next = lrh[1] & 3;

	if (next != LRH_NEXT_BTH && next != LRH_NEXT_GRH)
		return DISSECTED_UNRELATED;
	frame->route.link = LINK_IB;
	frame->route.sl = lrh[1] >> 4;
	frame->route.dlid = get_be16(lrh + 2);
	frame->route.slid = get_be16(lrh + 6);
	if (next == LRH_NEXT_GRH) {
		const uint8_t *grh = pull(&cursor, GRH_BYTES);

		if (!grh)
			return DISSECTED_TOO_SHORT;
		read_grh(grh, &frame->route);
		below += GRH_BYTES;
	}
	if (length < below)
		return DISSECTED_MALFORMED;
	return dissect_transport(cursor, length - below, (struct covered){ lrh, ICRC_LRH }, frame);
}

static enum dissection dissect_roce_v1(struct cursor cursor, struct frame *frame)
{
	const uint8_t *grh = pull(&cursor, GRH_BYTES);

	if (!grh)
		return DISSECTED_TOO_SHORT;
	read_grh(grh, &frame->route);
	return dissect_transport(cursor, get_be16(grh + 4), (struct covered){ grh, ICRC_GRH },
				 frame);
}

/* NOLINTBEGIN(misc-no-recursion): TUNNELS_DEEPEST bounds it. */

/*
 * What follows the tunnel's `length` bytes is not the packet's. So one that a mirror truncated, or
 * whose end is in another fragment, reads like one that a snap length cut.
 */
static enum dissection dissect_tunnel(struct cursor cursor, size_t length, tunnel_opener *opener,
				      struct frame *frame)
{
	if (frame->tunnels++ == TUNNELS_DEEPEST)
		return dissect_unread(frame, UNREAD_ENCAPSULATION);
	cursor.left = min_u64(cursor.left, length);
	int type = opener(&cursor);

	if (type < 0)
		return type == -ENODATA ? DISSECTED_TOO_SHORT
					: dissect_unread(frame, UNREAD_ENCAPSULATION);
	add_to_vantage(frame, frame->route.sgid.global.interface_id + frame->route.hop_limit);
	frame->route = (struct route){ .link = LINK_ROCE };
	return type == ETH_P_TEB ? dissect_ethernet(cursor, frame)
				 : dissect_network(cursor, type, frame);
}

static enum dissection dissect_udp(struct cursor cursor, size_t length, struct covered covered,
				   struct frame *frame)
{
	if (cursor.left < 4)
		return DISSECTED_TOO_SHORT;
	uint16_t port = get_be16(cursor.at + 2);
	tunnel_opener *opener = tunnel_of_udp_port(port);

	/* On that port, IKE starts with four zeros where ESP has its index. */
	if (port == PORT_IPSEC && min_u64(cursor.left, length) >= UDP_BYTES + ESP_BYTES &&
	    get_be32(cursor.at + UDP_BYTES))
		return dissect_unread(frame, UNREAD_ENCRYPTED);
	if (port != ROCE_V2_PORT && !opener)
		return dissect_unknown(cursor, frame);
	const uint8_t *udp = pull(&cursor, UDP_BYTES);

	if (!udp)
		return DISSECTED_TOO_SHORT;
	if (opener && length >= UDP_BYTES)
		return dissect_tunnel(cursor, length - UDP_BYTES, opener, frame);
	size_t udp_length = get_be16(udp + 4);

	if (udp_length < UDP_BYTES || udp_length > length || !covered.start)
		return DISSECTED_MALFORMED;
	frame->udp_source_port = get_be16(udp);
	return dissect_transport(cursor, udp_length - UDP_BYTES, covered, frame);
}

static enum dissection dissect_tcp(struct cursor cursor, size_t length, struct frame *frame)
{
	const uint8_t *tcp = cursor.at;

	if (cursor.left < TCP_BYTES)
		return length < TCP_BYTES ? DISSECTED_UNRELATED : DISSECTED_TOO_SHORT;
	size_t header = (size_t)(tcp[12] >> 4) * 4;

	if (header < TCP_BYTES || header > length)
		return DISSECTED_UNRELATED;
	pull(&cursor, min_u64(header, cursor.left));
	frame->is_tcp = true;
	frame->lane.priority = priority_of(&frame->route);
	frame->tcp = (struct tcp_segment){
		.source_port = get_be16(tcp),
		.destination_port = get_be16(tcp + 2),
		.sequence = get_be32(tcp + 4),
		.acknowledged = get_be32(tcp + 8),
		.length = length - header,
		.flags = tcp[13],
	};
	frame->payload = cursor.at;
	frame->captured = min_u64(cursor.left, frame->tcp.length);
	return DISSECTED_TCP;
}

static enum dissection dissect_ip_payload(struct cursor cursor, uint8_t protocol, size_t length,
					  struct covered covered, struct frame *frame)
{
	if (protocol == IPPROTO_UDP)
		return dissect_udp(cursor, length, covered, frame);
	if (protocol == IPPROTO_TCP)
		return dissect_tcp(cursor, length, frame);
	if (protocol == IPPROTO_ESP)
		return dissect_unread(frame, UNREAD_ENCRYPTED);
	/* These only quote packets. */
	if (protocol == IPPROTO_ICMP || protocol == IPPROTO_ICMPV6)
		return DISSECTED_UNRELATED;
	tunnel_opener *opener = tunnel_of_ip_protocol(protocol);

	return opener ? dissect_tunnel(cursor, length, opener, frame)
		      : dissect_unknown(cursor, frame);
}

/* A first fragment speaks for the whole packet, so the later ones are not counted again. */
static enum dissection blame_fragment(enum dissection found, bool is_fragment, struct frame *frame)
{
	frame->is_fragment |= is_fragment;
	if (is_fragment && (found == DISSECTED_TOO_SHORT || found == DISSECTED_MALFORMED))
		return dissect_unread(frame, UNREAD_FRAGMENT);
	return found;
}

static void map_ipv4(union ibv_gid *gid, const uint8_t *address)
{
	memset(&gid->raw[10], 0xff, 2);
	memcpy(&gid->raw[12], address, 4);
}

static enum dissection dissect_ipv4(struct cursor cursor, struct frame *frame)
{
	const uint8_t *ip = cursor.at;

	if (cursor.left < IPV4_BYTES)
		return DISSECTED_TOO_SHORT;
	size_t header = (size_t)(ip[0] & 0x0f) * 4;
	size_t length = length_or_rest(get_be16(ip + 2), cursor, frame);

	if (ip[0] >> 4 != 4 || header < IPV4_BYTES || length < header ||
	    (get_be16(ip + 6) & IPV4_FRAGMENT_OFFSET))
		return DISSECTED_UNRELATED;
	if (!pull(&cursor, header))
		return DISSECTED_TOO_SHORT;
	frame->route.global = true;
	frame->route.traffic_class = ip[1];
	frame->route.hop_limit = ip[8];
	map_ipv4(&frame->route.sgid, ip + 12);
	map_ipv4(&frame->route.dgid, ip + 16);
	enum dissection found = dissect_ip_payload(cursor, ip[9], length - header,
						   (struct covered){ ip, ICRC_IPV4 }, frame);

	return blame_fragment(found, get_be16(ip + 6) & IPV4_MORE_FRAGMENTS, frame);
}

static enum dissection dissect_ipv6(struct cursor cursor, struct frame *frame)
{
	const uint8_t *ip = pull(&cursor, GRH_BYTES);

	if (!ip)
		return DISSECTED_TOO_SHORT;
	if (ip[0] >> 4 != 6)
		return DISSECTED_UNRELATED;
	read_grh(ip, &frame->route);
	struct covered covered = { ip, ICRC_IPV6 };
	size_t length = length_or_rest(get_be16(ip + 4), cursor, frame);
	uint8_t next = ip[6];
	bool is_fragment = false;

	while (next == IPPROTO_HOPOPTS || next == IPPROTO_ROUTING || next == IPPROTO_DSTOPTS ||
	       next == IPPROTO_FRAGMENT) {
		const uint8_t *extension = pull(&cursor, IPV6_EXTENSION_BYTES);

		if (!extension)
			return DISSECTED_TOO_SHORT;
		size_t more = next == IPPROTO_FRAGMENT ? 0 : (size_t)extension[1] * 8;

		if (length < IPV6_EXTENSION_BYTES + more ||
		    (next == IPPROTO_FRAGMENT && (get_be16(extension + 2) & IPV6_FRAGMENT_OFFSET)))
			return DISSECTED_UNRELATED;
		if (!pull(&cursor, more))
			return DISSECTED_TOO_SHORT;
		length -= IPV6_EXTENSION_BYTES + more;
		is_fragment |= next == IPPROTO_FRAGMENT && (extension[3] & IPV6_MORE_FRAGMENTS);
		next = extension[0];
		/* A tunnel may have extension headers, but RoCE's own IP header has none. */
		covered.start = NULL;
	}
	return blame_fragment(dissect_ip_payload(cursor, next, length, covered, frame), is_fragment,
			      frame);
}

static enum dissection dissect_ip(struct cursor cursor, struct frame *frame)
{
	if (cursor.left && cursor.at[0] >> 4 == 6)
		return dissect_ipv6(cursor, frame);
	return dissect_ipv4(cursor, frame);
}

static enum dissection dissect_mac_control(struct cursor cursor, struct frame *frame)
{
	const uint8_t *control = pull(&cursor, 4);

	if (control && get_be16(control) == MAC_CONTROL_PAUSE) {
		frame->pause.classes = 1 << PAUSE_WHOLE_LINK;
		frame->pause.quanta[PAUSE_WHOLE_LINK] = get_be16(control + 2);
	} else if (control && get_be16(control) == MAC_CONTROL_PFC &&
		   cursor.left >= PAUSE_WHOLE_LINK * sizeof(uint16_t)) {
		frame->pause.classes = control[3];
		for (size_t i = 0; i < PAUSE_WHOLE_LINK; i++)
			frame->pause.quanta[i] = get_be16(cursor.at + 2 * i);
	} else {
		return DISSECTED_UNRELATED;
	}
	frame->signal = SIGNAL_PAUSE;
	return DISSECTED_PAUSE;
}

static uint64_t get_mac(const uint8_t *at)
{
	return (uint64_t)get_be16(at) << 32 | get_be32(at + 2);
}

/* What follows an EtherType, with any VLAN tags. */
static enum dissection dissect_network(struct cursor cursor, uint16_t type, struct frame *frame)
{
	while (ethertype_is_vlan(type)) {
		const uint8_t *tag = pull(&cursor, VLAN_BYTES);

		if (!tag)
			return DISSECTED_TOO_SHORT;
		frame->route.sl = tag[0] >> 5;
		type = get_be16(tag + 2);
	}
	if (type == ETH_P_PAUSE)
		return dissect_mac_control(cursor, frame);
	if (type == ETH_P_IP)
		return dissect_ipv4(cursor, frame);
	if (type == ETH_P_IPV6)
		return dissect_ipv6(cursor, frame);
	if (type == ETH_P_MACSEC)
		return dissect_unread(frame, UNREAD_ENCRYPTED);
	tunnel_opener *opener = tunnel_of_ethertype(type);

	if (opener)
		return dissect_tunnel(cursor, cursor.left, opener, frame);
	return type == ETHERTYPE_ROCE_V1 ? dissect_roce_v1(cursor, frame)
					 : dissect_unknown(cursor, frame);
}

/* A header of `size` bytes with an EtherType at `type_at`. */
static enum dissection dissect_typed(struct cursor cursor, size_t size, size_t type_at,
				     struct frame *frame)
{
	const uint8_t *header = pull(&cursor, size);

	if (!header)
		return DISSECTED_TOO_SHORT;
	/* A cooked header has only the sender's address. */
	frame->lane.source = get_mac(header + (size == COOKED_V2_BYTES ? 12 : ETH_ALEN));
	frame->lane.destination = size == ETHERNET_BYTES ? get_mac(header) : 0;
	return dissect_network(cursor, get_be16(header + type_at), frame);
}

static enum dissection dissect_ethernet(struct cursor cursor, struct frame *frame)
{
	return dissect_typed(cursor, ETHERNET_BYTES, ETHERNET_BYTES - 2, frame);
}

/* NOLINTEND(misc-no-recursion) */

static enum dissection dissect_cooked(struct cursor cursor, struct frame *frame)
{
	return dissect_typed(cursor, COOKED_BYTES, COOKED_BYTES - 2, frame);
}

static enum dissection dissect_cooked_v2(struct cursor cursor, struct frame *frame)
{
	if (cursor.left >= COOKED_V2_BYTES)
		add_to_vantage(frame, get_be32(cursor.at + COOKED_V2_INTERFACE_AT));
	return dissect_typed(cursor, COOKED_V2_BYTES, 0, frame);
}

/* The header's address family differs between systems; the IP version says as much. */
static enum dissection dissect_loopback(struct cursor cursor, struct frame *frame)
{
	return pull(&cursor, LOOPBACK_BYTES) ? dissect_ip(cursor, frame) : DISSECTED_TOO_SHORT;
}

static enum dissection dissect_erf(struct cursor cursor, struct frame *frame)
{
	const uint8_t *erf = pull(&cursor, ERF_HEADER_BYTES);

	if (!erf)
		return DISSECTED_TOO_SHORT;
	for (const uint8_t *more = erf + ERF_TYPE_AT; *more & ERF_MORE_HEADERS;) {
		more = pull(&cursor, ERF_EXTENSION_BYTES);
		if (!more)
			return DISSECTED_TOO_SHORT;
	}
	add_to_vantage(frame, erf[ERF_FLAGS_AT] & ERF_INTERFACE_MASK);
	/* Seconds, with 32 bits of fraction: finer than the time in the record around it. */
	if (get_le32(erf + 4))
		frame->time =
			get_le32(erf + 4) * SECOND + ((get_le32(erf) * SECOND + (1U << 31)) >> 32);
	switch (erf[ERF_TYPE_AT] & ~ERF_MORE_HEADERS) {
	case ERF_INFINIBAND:
		return dissect_infiniband(cursor, frame);
	case ERF_ETHERNET:
	case ERF_COLOR_ETHERNET:
	case ERF_DSM_COLOR_ETHERNET:
	case ERF_COLOR_HASH_ETHERNET:
		return pull(&cursor, ERF_ETHERNET_PAD_BYTES) ? dissect_ethernet(cursor, frame)
							     : DISSECTED_TOO_SHORT;
	case ERF_IPV4:
	case ERF_IPV6:
		return dissect_ip(cursor, frame);
	default:
		return DISSECTED_UNRELATED;
	}
}

static const struct link_layer {
	uint32_t type;
	enum dissection (*dissect)(struct cursor cursor, struct frame *frame);
} link_layers[] = {
	{ DLT_EN10MB, dissect_ethernet },
	{ DLT_ERF, dissect_erf },
	{ DLT_INFINIBAND, dissect_infiniband },
	{ DLT_LINUX_SLL, dissect_cooked },
	{ DLT_LINUX_SLL2, dissect_cooked_v2 },
	{ DLT_RAW, dissect_ip },
	{ LINKTYPE_RAW, dissect_ip },
	{ DLT_IPV4, dissect_ip },
	{ DLT_IPV6, dissect_ip },
	{ DLT_NULL, dissect_loopback },
	{ LINKTYPE_LOOP, dissect_loopback },
};

enum dissection dissect_record(const struct record *record, struct frame *frame)
{
	struct cursor cursor = { record->bytes, record->captured };

	frame->time = record->time;
	frame->route = (struct route){ .link = LINK_ROCE };
	frame->udp_source_port = 0;
	frame->udp_port_change = 0;
	frame->vantage = record->interface;
	frame->uncaptured = record->length - min_u64(record->length, record->captured);
	frame->is_fragment = false;
	frame->tunnels = 0;
	frame->is_tcp = false;
	frame->signal = SIGNAL_NONE;
	frame->lane = (struct lane){ 0 };
	for (size_t i = 0; i < ARRAY_SIZE(link_layers); i++) {
		if (link_layers[i].type != record->link_type)
			continue;
		enum dissection found = link_layers[i].dissect(cursor, frame);

		add_to_vantage(frame, frame->route.hop_limit);
		return found;
	}
	return DISSECTED_UNKNOWN_LINK;
}
