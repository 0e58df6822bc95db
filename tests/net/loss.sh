#!/bin/bash
# A network that loses one packet in a hundred, and then all.
# shellcheck source=tests/support/net.sh
source "$(dirname "$0")/../support/net.sh"

need nft rping ib_write_bw
join_by_veth 1500
cut_batches_apart

# QP 1 is spared: a lost CM message is repeated only after seconds.
nft -f - <<'END' || skip "this kernel's nftables cannot drop packets at random"
table inet lossy {
	counter lost {}
	chain judge {
		udp dport 4791 @th,104,24 != 1 numgen random mod 100 0 counter name lost drop
	}
	chain arriving { type filter hook input priority 0; jump judge; }
}
END
nft list table inet lossy | on_host "$NET_CLIENT_HOST" nft -f -

rounds=15
[[ ${SOFTHCA_TEST_FULL:-} != 1 ]] || rounds=300
VARIANT+=(--allow packet-loss)
# The server stays, so that it can repeat a last ACK that was lost.
serve rping -s -P -V -S 65535
call rping -c -v -V -C "$rounds" -S 65535 -a "$SERVER"
grep -q "^ping data: rdma-ping-$((rounds - 1)): " "$TMP/client.log" || fail "the pings stopped early"
kill "$SERVER_JOB"
wait "$SERVER_JOB" || true
{
	nft list counter inet lossy lost
	on_host "$NET_CLIENT_HOST" nft list counter inet lossy lost
} >"$TMP/lost"
expect_match 'packets [1-9]' "$TMP/lost"
nft delete table inet lossy
on_host "$NET_CLIENT_HOST" nft delete table inet lossy

has_carried() {
	(($(interface_bytes near) > $1))
}

echo "a cut link"
port=$(free_port)
enough=$(($(interface_bytes near) + 1000000))
start_server ib_write_bw -F -n 100000000 -p "$port"
wait_for listens_or_ended "$port" "$SERVER_JOB"
start_side client 1 ib_write_bw -F -n 100000000 -u 14 -p "$port" "$SERVER"
client=$!
wait_for has_carried "$enough"
cut_at=${EPOCHREALTIME/[.,]/}
ip link set near down
wait "$client" || true
waited=$((${EPOCHREALTIME/[.,]/} - cut_at))
expect_match 'Failed status 12' "$TMP/client.log"
# Eight tries of 67 ms, of which the first may have begun. A slow machine only takes longer.
((waited >= 7 * 67108)) || fail "it gave up after $waited us"
echo "status 12 after $waited us"
