#!/bin/bash
# `softhca port` pulls and plugs a cable, from inside a run or outside, and explains its refusals.
# shellcheck disable=SC2016 # Inner shells expand what is in single quotes.
# shellcheck source=tests/support/lib.sh
source "$(dirname "$0")/../support/lib.sh"

need ibv_asyncwatch stdbuf

# refused REGEX ARGUMENT...
refused() {
	expect_status 125 "$SOFTHCA" "${@:2}" 2>"$TMP/error"
	expect_match "^softhca: .*$1" "$TMP/error"
}

refused 'needs N up' port
refused "'255' is not a node" port 255 down
refused "'1,2' is not a node" port 1,2 down
refused "'up' or 'down'" port 1
refused "'up' or 'down'" port 1 sideways
refused "unexpected argument 'now'" port 1 up now
refused 'no device is in use' port --fabric "$FABRIC" 1 down
refused 'has no node 7' run --private "$SOFTHCA" port 7 down

for link in ib roce; do
	# The command comes before anything has opened the device. A repeat changes nothing.
	states=$("$SOFTHCA" run --private --node 1,2 --link $link sh -ec '
		"$0" port 2 down
		"$0" port 2 down
		cat "$1"/softhca[01]/ports/1/state
		"$0" port 2 up
		cat "$1"/softhca1/ports/1/state "$1"/softhca1/ports/1/counters/link_downed
		' "$SOFTHCA" /sys/class/infiniband)
	[[ $states == $'4: ACTIVE\n1: DOWN\n4: ACTIVE\n1' ]] || fail "on $link: $states"
done

# Every context of the node hears of it, and no other node's.
for watcher in first:1 second:1 other:2; do
	start_side "${watcher%:*}" "${watcher#*:}" stdbuf -oL ibv_asyncwatch
	wait_for grep -qs 'async event FD' "$TMP/${watcher%:*}.log"
done
"$SOFTHCA" port --fabric "$FABRIC" 1 down
"$SOFTHCA" port 1 up --fabric "$FABRIC"
"$SOFTHCA" port --fabric "$FABRIC" 2 down
for watcher in first second; do
	wait_for grep -q 'IBV_EVENT_PORT_ACTIVE (9), port 1' "$TMP/$watcher.log"
	expect_match 'IBV_EVENT_PORT_ERR \(10\), port 1' "$TMP/$watcher.log"
done
wait_for grep -q IBV_EVENT_PORT_ERR "$TMP/other.log"
(($(grep -c IBV_EVENT "$TMP/other.log") == 1)) || fail "node 2 got node 1's events"
