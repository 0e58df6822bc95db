#!/bin/bash
# Many queue pairs, and many processes, behind one port.
# shellcheck source=tests/support/net.sh
source "$(dirname "$0")/../support/net.sh"

join_by_veth 1500

# A sender that overran the peer's socket would send most packets several times.
for verb in write read; do
	before=$(interface_bytes near)
	always "ib_${verb}_bw" -F -q 128 -n 8 -t 8 -s 65536
	moved=$(($(interface_bytes near) - before)) payload=$((128 * 8 * 65536))
	echo "$moved bytes on the wire for $payload of payload"
	((moved >= payload && moved < 2 * payload)) || fail "the traffic collapsed"
done

need ibv_rc_pingpong
jobs=()
for pair in 1 2 3 4; do
	start_side "server$pair" 1 ibv_rc_pingpong -g 1 -e -c -n 300 -p $((18000 + pair))
	jobs+=($!)
	wait_for listens_or_ended $((18000 + pair)) $!
done
for pair in 1 2 3 4; do
	start_side "client$pair" 1 ibv_rc_pingpong -g 1 -e -c -n 300 -p $((18000 + pair)) "$SERVER"
	jobs+=($!)
done
for job in "${jobs[@]}"; do
	wait "$job" || fail_with_logs "a side exited $?"
done
for report in "$TMP"/{server,client}[1-4].jsonl; do
	expect_healthy "$report"
done
if grep 'invalid data' "$TMP"/server[1-4].log; then
	fail "the data did not arrive intact"
fi
