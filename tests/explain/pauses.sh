#!/bin/bash
# Pauses, ECN marks and CNPs are told with their priority, port and flows, and only where they hurt.
# shellcheck source=tests/support/lib.sh
source "$(dirname "$0")/../support/lib.sh"
need jq python3

python3 -B "$(dirname "$0")/pauses.py" "$TMP" >"$TMP/stories" || fail "no captures were written"
while read -r capture expected; do
	found=$({ "$SOFTHCA" explain --json "$capture" 2>/dev/null || (($? == 1)); } | jq -rs 'map(.id + "/" +
		(.evidence | "\(.priority // "")/\((.port // "")[15:])/\(.flows // "")")) | join(" ")')
	[[ $found == "$expected" ]] || fail "${capture##*/} gives '$found', not '$expected'"
done <"$TMP/stories"

"$SOFTHCA" explain --json "$TMP/many/storms" >"$TMP/found" 2>"$TMP/remarks" ||
	fail "600 storms give status $?: $(cat "$TMP/remarks")"
found=$(jq -rs 'group_by(.id) | map("\(length) \(.[0].id)") | join(", ")' "$TMP/found")
[[ $found == "200 pause-storm" ]] || fail "600 storms give $found"
expect_match ' 400 more findings' "$TMP/remarks"
