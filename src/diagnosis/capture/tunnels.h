/* The headers that mirror ports and overlay networks put around a packet. Trusts no byte. */
#pragma once

#include "diagnosis/capture/cursor.h"

enum {
	TUNNELS_DEEPEST = 8,
	VLAN_BYTES = 4,
};

/*
 * Steps over a tunnel's header, and returns the EtherType of what follows: ETH_P_TEB for Ethernet,
 * 0 for what cannot be RDMA. Fails with -ENODATA if the header was not captured whole, and with
 * -EOPNOTSUPP if the payload is in an unknown form.
 */
typedef int tunnel_opener(struct cursor *cursor);

/* Each is NULL where the number stands for no tunnel. */
tunnel_opener *tunnel_of_ethertype(uint16_t type);
tunnel_opener *tunnel_of_ip_protocol(uint8_t protocol);
tunnel_opener *tunnel_of_udp_port(uint16_t destination);

/* Whether bytes of an unknown kind hold, near their start, RoCE's headers or an MPA greeting. */
bool tunnel_hides_rdma(struct cursor cursor);
bool ethertype_is_vlan(uint16_t type);
