#include "wire/framing.h"

#include <endian.h>
#include <net/ethernet.h>
#include <netinet/in.h>

#include "wire/bytes.h"
#include "wire/icrc.h"

/* RoCE's source ports, which only spread flows over paths. */
enum {
	FLOW_PORTS = 0xc000
};

/* From the BTH up to the ICRC. Returns the end. */
static uint8_t *put_transport(const struct packet *packet, const uint8_t *payload, uint8_t *at)
{
	size_t pad = -packet->length & 3;

	at += packet_encode(packet, at);
	if (packet->length)
		memcpy(at, payload, packet->length);
	memset(at + packet->length, 0, pad);
	return at + packet->length + pad;
}

static uint8_t *put_icrc(enum icrc_form form, const uint8_t *start, uint8_t *at)
{
	uint32_t crc = htole32(icrc_of(form, start, at - start));

	memcpy(at, &crc, sizeof(crc));
	return at + sizeof(crc);
}

static size_t build_native(const struct packet *packet, const uint8_t *payload, uint8_t *frame)
{
	const struct route *route = packet->route;

	frame[0] = 0;
	frame[1] = route->sl << 4 | (route->global ? LRH_NEXT_GRH : LRH_NEXT_BTH);
	put_be16(frame + 2, route->dlid);
	put_be16(frame + 4, packet_wire_bytes(packet) / 4);
	put_be16(frame + 6, route->slid);
	if (route->global)
		packet_build_grh(packet, frame + LRH_BYTES);
	uint8_t *at = frame + LRH_BYTES + (route->global ? GRH_BYTES : 0);

	at = put_icrc(ICRC_LRH, frame, put_transport(packet, payload, at));
	uint16_t crc = htole16(vcrc_of(frame, at - frame));

	memcpy(at, &crc, sizeof(crc));
	return at + sizeof(crc) - frame;
}

/* A group's standard address, or else a locally administered one that ends as the GID does. */
static void put_mac(uint8_t *at, const union ibv_gid *gid)
{
	static const uint8_t own[ETH_ALEN] = { 0x02, 0x53, 0x48 };

	memcpy(at, own, sizeof(own));
	memcpy(at + 3, &gid->raw[13], 3);
	if (!gid_is_multicast(gid))
		return;
	put_be24(at, gid_is_ipv4(gid) ? 0x01005e : 0x333300 | gid->raw[12]);
	if (gid_is_ipv4(gid))
		at[3] &= 0x7f;
}

/* IPv6 has no header checksum, so it does not let UDP go without one. */
static uint16_t udp6_checksum(const uint8_t *ip, size_t udp_length)
{
	uint32_t sum = IPPROTO_UDP + udp_length;

	for (size_t i = 8; i < GRH_BYTES + udp_length; i += 2)
		sum += get_be16(ip + i);
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return sum == 0xffff ? 0xffff : (uint16_t)~sum;
}

static size_t build_roce(const struct packet *packet, const uint8_t *payload, uint8_t *frame)
{
	const struct route *route = packet->route;
	bool ipv4 = gid_is_ipv4(&route->dgid);
	size_t ip_bytes = ipv4 ? IPV4_BYTES : GRH_BYTES;
	size_t udp_length = UDP_BYTES + packet_transport_bytes(packet);
	uint32_t flow =
		route->flow_label ? route->flow_label : packet->source_qpn ^ packet->dest_qpn;
	uint8_t *ip = frame + ETHERNET_BYTES, *udp = ip + ip_bytes;
	uint8_t grh[GRH_BYTES];

	put_mac(frame, &route->dgid);
	put_mac(frame + ETH_ALEN, &route->sgid);
	put_be16(ip - 2, ipv4 ? ETHERTYPE_IP : ETHERTYPE_IPV6);
	packet_build_grh(packet, grh);
	memcpy(ip, grh + GRH_BYTES - ip_bytes, ip_bytes);
	put_be16(udp, FLOW_PORTS | (flow ^ flow >> 14));
	put_be16(udp + 2, ROCE_V2_PORT);
	put_be16(udp + 4, udp_length);
	put_be16(udp + 6, 0);
	uint8_t *end = put_icrc(ipv4 ? ICRC_IPV4 : ICRC_IPV6, ip,
				put_transport(packet, payload, udp + UDP_BYTES));

	if (!ipv4)
		put_be16(udp + 6, udp6_checksum(ip, udp_length));
	return end - frame;
}

size_t frame_build(const struct packet *packet, const uint8_t *payload,
		   uint8_t frame[LARGEST_FRAME])
{
	return packet->route->link == LINK_IB ? build_native(packet, payload, frame)
					      : build_roce(packet, payload, frame);
}

void frame_spoil(enum link_type link, uint8_t *end)
{
	end[link == LINK_IB ? -1 - VCRC_BYTES : -1] ^= 0xff;
}
