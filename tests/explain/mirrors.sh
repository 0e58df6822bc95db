#!/bin/bash
# What a mirror port repeats, tags, cuts or hides gives no false alarm, and no false all-clear.
# shellcheck source=tests/support/lib.sh
source "$(dirname "$0")/../support/lib.sh"
need python3
export LC_ALL=C

python3 -B "$(dirname "$0")/mirrors.py" "$TMP" >"$TMP/stories" || fail "no captures were written"
wrong=()
while read -r name expected pattern; do
	status=0
	"$SOFTHCA" explain "$TMP/$name".* >"$TMP/out" 2>&1 || status=$?
	((status == expected)) && grep -Eq -- "$pattern" <(tr -s ' \n' ' ' <"$TMP/out") && continue
	echo "$name gives $status, not $expected and '$pattern':"
	cat "$TMP/out"
	wrong+=("$name")
done <"$TMP/stories"
((!${#wrong[@]})) || fail "${wrong[*]}"
