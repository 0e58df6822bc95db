#!/bin/bash
# frames.sh [public]: the reader finds the packets that tshark finds, and the same in each form.
# shellcheck source=tests/support/lib.sh
source "$(dirname "$0")/../support/lib.sh"
# shellcheck source=tests/support/captures.sh
source "$(dirname "$0")/../support/captures.sh"
need python3 editcap tshark
use_captures "${1:-ours}"
FRAMES=$SOFTHCA_BUILD/tests/bin/frames

# expect_frames WHAT CAPTURE...
expect_frames() {
	"$FRAMES" "${@:2}" >"$TMP/got" || fail "$1 is unreadable"
	grep ^frame "$TMP/got" | diff "$TMP/expected" - || fail "$1 has other frames"
}

headers() {
	grep ^frame "$1" | sed 's/ payload=.*//'
}

for capture in "${CAPTURES[@]}"; do
	reshape "$capture"
	"$FRAMES" "$FORMS/whole/big-endian" | grep ^frame >"$TMP/expected"
	tshark -r "$capture" -Y infiniband.bth -T fields -e infiniband.bth.psn >"$TMP/psns" 2>/dev/null
	"$FRAMES" "$capture" | sed -n 's/^frame psn=\([0-9]*\).*/\1/p' | diff "$TMP/psns" - ||
		fail "tshark finds other PSNs in $capture"
	for form in "$FORMS"/whole/*; do
		expect_frames "$form" "$form"
		expect_match ' short=0 .* malformed=0 .* cut=0$' "$TMP/got"
	done
	for form in gzip pcapng pcapng-gzip nanoseconds; do
		expect_frames "$form from a pipe" - < <(cat "$FORMS/whole/$form")
	done

	"$FRAMES" "$FORMS/partial/snap-128" >"$TMP/got"
	diff <(headers "$TMP/expected") <(headers "$TMP/got") || fail "a snap length changes $capture"
	"$FRAMES" "$FORMS/partial/snap-30" >"$TMP/got"
	expect_match ' frames=0 short=[1-9]' "$TMP/got"

	sed -i '$d' "$TMP/expected"
	for form in "$FORMS"/partial/cut-*; do
		expect_frames "$form" "$form"
		expect_match ' cut=1$' "$TMP/got"
	done
done
