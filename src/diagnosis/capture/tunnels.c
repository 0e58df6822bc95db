#include "diagnosis/capture/tunnels.h"

#include <errno.h>
#include <linux/if_ether.h>
#include <netinet/in.h>

#include "card/wire/bytes.h"
#include "card/wire/headers.h"
#include "card/wire/packet.h"

enum {
	GRE_BYTES = 4,
	GRE_FIELD_BYTES = 4,
	GRE_CHECKSUM = 0x8000,
	GRE_ROUTING = 0x4000,
	GRE_KEY = 0x2000,
	GRE_SEQUENCE = 0x1000,
	GRE_VERSION = 0x0007,
	GRE_TYPE_KEEPALIVE = 0,
	GRE_TYPE_OSI = 0x00fe,
	GRE_TYPE_NHRP = 0x2001,
	ERSPAN_II_BYTES = 8,
	ERSPAN_III_BYTES = 12,
	ERSPAN_PLATFORM_BYTES = 8,
	ERSPAN_FRAME_ETHERNET = 0,
	ERSPAN_FRAME_IP = 2,
	VXLAN_BYTES = 8,
	VXLAN_HAS_VNI = 0x08,
	GPE_VERSION = 0x30,
	GPE_HAS_PROTOCOL = 0x04,
	GENEVE_BYTES = 8,
	MPLS_LABEL_BYTES = 4,
	CONTROL_WORD_BYTES = 4,
	ETHERTYPE_VN_TAG = 0x8926,
	ETHERTYPE_E_TAG = 0x893f,
	ETHERTYPE_ARISTA = 0xd28b,
	VN_TAG_BYTES = 4,
	E_TAG_BYTES = 6,
	I_TAG_BYTES = 4,
	ARISTA_BYTES = 4,
	ARISTA_TIMESTAMP = 1,
	ARISTA_64_BITS = 1,
	ARISTA_48_BITS = 2,
	GRH_NEXT_IS_BTH = 0x1b,
	/* How far into an unknown payload an RDMA packet is looked for. */
	SEARCHED_BYTES = 160,
	PORT_GRE = 4754,
	PORT_VXLAN = 4789,
	PORT_VXLAN_GPE = 4790,
	PORT_GENEVE = 6081,
	PORT_MPLS = 6635,
	PORT_VXLAN_LINUX = 8472,
};

bool ethertype_is_vlan(uint16_t type)
{
	return type == ETH_P_8021Q || type == ETH_P_8021AD || type == ETH_P_QINQ1 ||
	       type == ETH_P_QINQ2 || type == ETH_P_QINQ3;
}

static int open_ip(struct cursor *cursor)
{
	if (!cursor->left)
		return -ENODATA;
	return cursor->at[0] >> 4 == 6 ? ETH_P_IPV6 : ETH_P_IP;
}

static int open_ethernet(struct cursor *cursor)
{
	return cursor->left ? ETH_P_TEB : -ENODATA;
}

/* An unknown type may be some vendor's mirror, so it does not pass for other traffic. */
static int known_payload(uint16_t type)
{
	if (type == ETH_P_TEB || type == ETH_P_IP || type == ETH_P_IPV6 ||
	    type == ETHERTYPE_ROCE_V1 || ethertype_is_vlan(type) || tunnel_of_ethertype(type))
		return type;
	if (type == ETH_P_ARP || type == GRE_TYPE_KEEPALIVE || type == GRE_TYPE_OSI ||
	    type == GRE_TYPE_NHRP)
		return 0;
	return -EOPNOTSUPP;
}

static int open_erspan(struct cursor *cursor)
{
	if (!cursor->left)
		return -ENODATA;
	/* Type II has version 1, and type III version 2. */
	unsigned int version = cursor->at[0] >> 4;

	if (version == 1)
		return pull(cursor, ERSPAN_II_BYTES) ? ETH_P_TEB : -ENODATA;
	if (version != 2)
		return -EOPNOTSUPP;
	const uint8_t *erspan = pull(cursor, ERSPAN_III_BYTES);

	if (!erspan || ((erspan[11] & 1) && !pull(cursor, ERSPAN_PLATFORM_BYTES)))
		return -ENODATA;
	unsigned int frame_type = erspan[10] >> 2 & 0x1f;

	if (frame_type == ERSPAN_FRAME_IP)
		return open_ip(cursor);
	return frame_type == ERSPAN_FRAME_ETHERNET ? ETH_P_TEB : -EOPNOTSUPP;
}

static int open_gre(struct cursor *cursor)
{
	const uint8_t *gre = pull(cursor, GRE_BYTES);

	if (!gre)
		return -ENODATA;
	uint16_t flags = get_be16(gre), type = get_be16(gre + 2);
	size_t fields = __builtin_popcount(flags & (GRE_CHECKSUM | GRE_KEY | GRE_SEQUENCE));

	if (flags & (GRE_ROUTING | GRE_VERSION))
		return -EOPNOTSUPP;
	if (!pull(cursor, fields * GRE_FIELD_BYTES))
		return -ENODATA;
	/* Type I has no header of its own, and only the lack of a sequence number says so. */
	if (type == ETH_P_ERSPAN && !(flags & GRE_SEQUENCE))
		return ETH_P_TEB;
	if (type == ETH_P_ERSPAN || type == ETH_P_ERSPAN2)
		return open_erspan(cursor);
	return known_payload(type);
}

static int open_vxlan(struct cursor *cursor)
{
	const uint8_t *vxlan = pull(cursor, VXLAN_BYTES);

	if (!vxlan)
		return -ENODATA;
	return vxlan[0] & VXLAN_HAS_VNI ? ETH_P_TEB : -EOPNOTSUPP;
}

static int open_vxlan_gpe(struct cursor *cursor)
{
	static const uint16_t types[] = {
		[1] = ETH_P_IP, [2] = ETH_P_IPV6, [3] = ETH_P_TEB, [5] = ETH_P_MPLS_UC
	};
	const uint8_t *gpe = pull(cursor, VXLAN_BYTES);

	if (!gpe)
		return -ENODATA;
	if (gpe[0] & GPE_VERSION)
		return -EOPNOTSUPP;
	if (!(gpe[0] & GPE_HAS_PROTOCOL))
		return ETH_P_TEB;
	return gpe[3] < ARRAY_SIZE(types) && types[gpe[3]] ? types[gpe[3]] : -EOPNOTSUPP;
}

static int open_geneve(struct cursor *cursor)
{
	const uint8_t *geneve = pull(cursor, GENEVE_BYTES);

	if (!geneve)
		return -ENODATA;
	if (geneve[0] >> 6)
		return -EOPNOTSUPP;
	if (!pull(cursor, (size_t)(geneve[0] & 0x3f) * 4))
		return -ENODATA;
	return known_payload(get_be16(geneve + 2));
}

/* How much some bytes look like a header. */
enum likeness {
	UNLIKE,
	POSSIBLE,
	LIKELY,
	CHECKED,
};

static enum likeness like_ipv4(struct cursor cursor)
{
	if (!cursor.left || cursor.at[0] < 0x45 || cursor.at[0] > 0x4f)
		return UNLIKE;
	size_t size = (size_t)(cursor.at[0] & 0x0f) * 4;
	uint32_t sum = 0;

	if (cursor.left < size)
		return POSSIBLE;
	for (size_t i = 0; i < size; i += 2)
		sum += get_be16(cursor.at + i);
	return sum % UINT16_MAX ? POSSIBLE : CHECKED;
}

static enum likeness like_ipv6(struct cursor cursor)
{
	const uint8_t *ip = pull(&cursor, GRH_BYTES);

	if (!ip || ip[0] >> 4 != 6)
		return UNLIKE;
	return get_be16(ip + 4) == cursor.left ? CHECKED : POSSIBLE;
}

static enum likeness like_ethernet(struct cursor cursor)
{
	if (!pull(&cursor, ETHERNET_BYTES))
		return UNLIKE;
	while (ethertype_is_vlan(get_be16(cursor.at - 2)))
		if (!pull(&cursor, VLAN_BYTES))
			return UNLIKE;
	uint16_t type = get_be16(cursor.at - 2);
	enum likeness inner = UNLIKE;

	if (type == ETH_P_IP)
		inner = like_ipv4(cursor);
	else if (type == ETH_P_IPV6 || type == ETHERTYPE_ROCE_V1)
		inner = like_ipv6(cursor);
	else if (type == ETH_P_PAUSE || tunnel_of_ethertype(type))
		inner = POSSIBLE;
	return inner == POSSIBLE ? LIKELY : inner;
}

/*
 * Only the routers know what a label carries. The first four bits do not settle it: without a
 * control word they belong to a MAC address, and may be 0, 4 or 6 too.
 */
static int guess_mpls_payload(struct cursor *cursor)
{
	struct cursor after_word = *cursor;
	bool word = pull(&after_word, CONTROL_WORD_BYTES) && cursor->at[0] >> 4 == 0;
	const struct reading {
		enum likeness likeness;
		uint16_t type;
		struct cursor payload;
	} readings[] = {
		{ like_ipv4(*cursor), ETH_P_IP, *cursor },
		{ word ? like_ethernet(after_word) : UNLIKE, ETH_P_TEB, after_word },
		{ like_ethernet(*cursor), ETH_P_TEB, *cursor },
		{ like_ipv6(*cursor), ETH_P_IPV6, *cursor },
	}, *best = readings;

	for (size_t i = 1; i < ARRAY_SIZE(readings); i++)
		if (readings[i].likeness > best->likeness)
			best = &readings[i];
	if (best->likeness == UNLIKE)
		return cursor->left < ETH_ZLEN ? -ENODATA : 0;
	*cursor = best->payload;
	return best->type;
}

static int open_mpls(struct cursor *cursor)
{
	const uint8_t *label;

	while ((label = pull(cursor, MPLS_LABEL_BYTES)))
		if (label[2] & 1)
			return guess_mpls_payload(cursor);
	return -ENODATA;
}

/* A tag of `size` bytes, and the EtherType after it. */
static int open_tag(struct cursor *cursor, size_t size)
{
	const uint8_t *tag = pull(cursor, size + sizeof(uint16_t));

	return tag ? get_be16(tag + size) : -ENODATA;
}

static int open_vn_tag(struct cursor *cursor)
{
	return open_tag(cursor, VN_TAG_BYTES);
}

static int open_e_tag(struct cursor *cursor)
{
	return open_tag(cursor, E_TAG_BYTES);
}

static int open_i_tag(struct cursor *cursor)
{
	return pull(cursor, I_TAG_BYTES) ? ETH_P_TEB : -ENODATA;
}

static int open_arista(struct cursor *cursor)
{
	const uint8_t *arista = pull(cursor, ARISTA_BYTES);

	if (!arista)
		return -ENODATA;
	unsigned int format = arista[3] >> 4;

	if (get_be16(arista) != ARISTA_TIMESTAMP ||
	    (format != ARISTA_64_BITS && format != ARISTA_48_BITS))
		return 0;
	return open_tag(cursor, format == ARISTA_64_BITS ? 8 : 6);
}

tunnel_opener *tunnel_of_ethertype(uint16_t type)
{
	switch (type) {
	case ETH_P_MPLS_UC:
	case ETH_P_MPLS_MC:
		return open_mpls;
	case ETH_P_8021AH:
		return open_i_tag;
	case ETHERTYPE_VN_TAG:
		return open_vn_tag;
	case ETHERTYPE_E_TAG:
		return open_e_tag;
	case ETHERTYPE_ARISTA:
		return open_arista;
	default:
		return NULL;
	}
}

tunnel_opener *tunnel_of_ip_protocol(uint8_t protocol)
{
	static tunnel_opener *const openers[UINT8_MAX + 1] = {
		[IPPROTO_IPIP] = open_ip,	    [IPPROTO_IPV6] = open_ip,
		[IPPROTO_GRE] = open_gre,	    [IPPROTO_MPLS] = open_mpls,
		[IPPROTO_ETHERNET] = open_ethernet,
	};

	return openers[protocol];
}

tunnel_opener *tunnel_of_udp_port(uint16_t destination)
{
	switch (destination) {
	case PORT_GRE:
		return open_gre;
	case PORT_VXLAN:
	case PORT_VXLAN_LINUX:
		return open_vxlan;
	case PORT_VXLAN_GPE:
		return open_vxlan_gpe;
	case PORT_GENEVE:
		return open_geneve;
	case PORT_MPLS:
		return open_mpls;
	default:
		return NULL;
	}
}

static bool is_roce_udp(struct cursor cursor, size_t header, size_t length)
{
	return cursor.left >= header + UDP_BYTES &&
	       get_be16(cursor.at + header + 2) == ROCE_V2_PORT &&
	       get_be16(cursor.at + header + 4) == length;
}

/* It reads IPV4_BYTES unasked. Each test is of 37 bits or more, so chance rarely passes one. */
static bool starts_rdma(struct cursor cursor)
{
	static const char greeting[] = "MPA ID Re";
	const uint8_t *at = cursor.at;

	if (at[0] == 0x45)
		return at[9] == IPPROTO_UDP &&
		       is_roce_udp(cursor, IPV4_BYTES, get_be16(at + 2) - (size_t)IPV4_BYTES);
	if (at[0] >> 4 == 6)
		return at[6] == IPPROTO_UDP && is_roce_udp(cursor, GRH_BYTES, get_be16(at + 4));
	if (get_be16(at) == ETHERTYPE_ROCE_V1)
		return at[2] >> 4 == 6 && at[8] == GRH_NEXT_IS_BTH &&
		       cursor.left >= 2 + GRH_BYTES + BTH_BYTES && get_be16(at + 6) <= 2 * 4096 &&
		       get_be16(at + 6) % 4 == 0 && (at[2 + GRH_BYTES + 1] & 0x0f) == 0;
	return at[0] == 'M' && !memcmp(at, greeting, strlen(greeting));
}

bool tunnel_hides_rdma(struct cursor cursor)
{
	for (int i = 0; i < SEARCHED_BYTES && cursor.left >= IPV4_BYTES; i++, pull(&cursor, 1))
		if (starts_rdma(cursor))
			return true;
	return false;
}
