#!/bin/bash
# rping: sends, reads and writes over a connection that librdmacm sets up.
# shellcheck source=tests/support/cm.sh
source "$(dirname "$0")/../support/cm.sh"

# ping ADDRESS OPTION...
ping() {
	call rping -c -v -V -C 5 -a "$@"
	expect_match '^ping data: rdma-ping-4: ' "$TMP/client.log"
}

one_client() {
	serve rping -s -V -C 5 -a "$SERVER" "$@"
	ping "$SERVER" "$@"
	join_server
}

over_ipv6() {
	serve rping -s -V -C 5 -a ::0
	ping "${NET_SERVER_IPV6:-::1}"
	join_server
}

# One after the other: Debian's rping mishandles clients that overlap.
persistent() {
	serve rping -s -P -V -C 5
	for _ in 1 2 3; do
		ping "$SERVER"
	done
	stop_server
}

on_nodes one_client
on_nodes one_client -q
on_nodes persistent
by_turns one_client -S 65535
# The loopback network has one IPv6 address, which two fabrics cannot share.
if [[ -z ${NET_SERVER:-} || ${NET_SERVER_IPV6:-} ]]; then
	by_turns over_ipv6
fi
