#!/bin/bash
# librdmacm's examples: synchronous endpoints, XRC, many connections, and datagrams.
# shellcheck source=tests/support/cm.sh
source "$(dirname "$0")/../support/cm.sh"

endpoints() {
	serve rdma_server
	call rdma_client -s "$SERVER"
	join_server
	expect_match 'rdma_server: end 0' "$TMP/server.log"
}

extended_endpoints() {
	serve rdma_xserver -c "$1"
	call rdma_xclient -c "$1" -s "$SERVER"
	join_server
	expect_match 'rdma_xserver: end 0' "$TMP/server.log"
}

# transfers ucmatose|udaddy OPTION...
transfers() {
	serve "$@"
	call "$@" -s "$SERVER"
	join_server
	expect_match 'data transfers complete' "$TMP/server.log"
	expect_match 'data transfers complete' "$TMP/client.log"
}

# cmtime exits 0 even when connections fail, so look at what it says.
thousand_connections() {
	serve cmtime
	call cmtime -c 1000 -s "$SERVER"
	stop_server
	expect_match '^disconnect +:' "$TMP/client.log"
	if grep -Ei 'fail|error|event:' "$TMP/server.log" "$TMP/client.log"; then
		fail "some of cmtime's connections failed"
	fi
}

on_nodes endpoints
on_nodes extended_endpoints r
on_nodes extended_endpoints x
on_nodes transfers ucmatose
by_turns transfers ucmatose -c 8 -C 20 -S 5000
by_turns transfers ucmatose -m
by_turns transfers ucmatose -t 32 -a 16
on_nodes transfers udaddy
by_turns transfers udaddy -c 4 -C 20 -S 1000
on_nodes thousand_connections
