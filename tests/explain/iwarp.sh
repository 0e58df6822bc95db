#!/bin/bash
# `softhca explain` on iWARP: the kernel's siw, and streams that TCP or the sniffer has mangled.
# shellcheck source=tests/support/lib.sh
source "$(dirname "$0")/../support/lib.sh"
# shellcheck source=tests/support/captures.sh
source "$(dirname "$0")/../support/captures.sh"
need python3
export LC_ALL=C
SIW=$TESTS/captures/iwarp/siw

# expect_told STATUS REGEX ARGUMENT...: the explanation, on one line, matches.
expect_told() {
	local status=0
	"$SOFTHCA" explain "${@:3}" >"$TMP/out" || status=$?
	((status == $1)) || fail "exit status $status, not $1: ${*:3}"$'\n'"$(cat "$TMP/out")"
	tr -s ' \n' ' ' <"$TMP/out" | grep -Eq -- "$2" || fail "no '$2' in:"$'\n'"$(cat "$TMP/out")"
}

expect_told 0 'iWARP.* 4 SENDs, 2 WRITEs, 2 READs.*in these packets $' "$SIW-rping.pcap"
expect_told 0 '64 B: 1 SEND.*in these packets $' "$SIW-send.pcap"
expect_told 0 'note: cm-no-listener: .* port 18612' "$SIW-cm-no-listener.pcap"
expect_told 0 'note: cm-app-reject: .* port 18611' "$SIW-cm-reject.pcap"
expect_told 1 'error: bad-key: 192.0.2.2:18615 .* rkey 0x12345600 .*>> 9 .*TERMINATE' \
	"$SIW-terminate-bad-stag.pcap"
expect_told 1 'TCP port 18615.*culprit.*TERMINATE' --html - "$SIW-terminate-bad-stag.pcap"
expect_told 0 '>MPA Request.*>READ Request' --html - "$SIW-rping.pcap"
expect_told 0 ': RC, .*: iWARP, ' "$SIW-rping.pcap" "$TESTS/captures/rxe-rping.pcap"

python3 "$TESTS/explain/streams.py" "$TMP" >"$TMP/stories"
while read -r name status pattern; do
	expect_told "$status" "$pattern" "$TMP/$name".*
done <"$TMP/stories"
