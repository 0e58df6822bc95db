#!/bin/bash
# Stock programs on iWARP between two namespaces, and the sockets that it opens there.
# shellcheck source=tests/support/net.sh
source "$(dirname "$0")/../support/net.sh"
# shellcheck source=tests/support/iwarp.sh
source "$(dirname "$0")/../support/iwarp.sh"

# expect_sockets ADDRESS...: all that listen in this namespace, sorted.
expect_sockets() {
	local found
	found=$(ss -Hlntu | awk '{ print $5 }' | LC_ALL=C sort | xargs)
	[[ $found == "$*" ]] || fail "bound: '$found', not '$*'"
}

join_by_veth 1500
echo "only the node's addresses are bound"
serve rping -s -a ::0 -p 7000
expect_sockets 10.79.0.1:7000 '[fd79::1]:7000' '[fe80::1]%near:7000'
echo "a TCP port in use"
expect_status 255 "$SOFTHCA" run --private --link iwarp --net 10.79.0.1 --report "$TMP/busy" \
	rping -s -p 7000
expect_match 'iWARP needs TCP port 7000 of 10.79.0.1 on this host: Address already in use' "$TMP/busy"
stop_server
wait_for eval '! is_listening 7000'
NET_SERVER=10.79.0.1 FABRIC=$TMP/one serve rping -s -a ::0 -p 7001
expect_sockets 10.79.0.1:7001
stop_server
wait_for eval '! is_listening 7001'
echo "without --net, none is"
NET_SERVER='' FABRIC=$TMP/none serve rping -s -p 7002
expect_sockets
stop_server

echo "a port that is down takes no request"
FABRIC=$TMP/down
serve rping -s -p 7003
"$SOFTHCA" port --fabric "$FABRIC" 1 down
start_side client 1 rping -c -p 7003 -a "$SERVER"
wait $! || true
expect_match 'RDMA_CM_EVENT_REJECTED, error -104' "$TMP/client.log"
kill "$SERVER_JOB"

FABRIC=$TMP/four iwarp_programs 0.0.0.0 ${SOFTHCA_TEST_FULL:+send write} read
use_network fd79::1 fd79::2 fd79::1
if [[ ${SOFTHCA_TEST_FULL:-} == 1 ]]; then
	# Debian's perftest resolves only IPv4 addresses.
	FABRIC=$TMP/six iwarp_programs ::
else
	FABRIC=$TMP/six iwarp_ping "$SERVER"
fi
