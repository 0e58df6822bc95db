#!/bin/bash
# Outside a run, `why` and `status` cover every fabric of the user's, wherever it is kept.
# shellcheck disable=SC2016 # jq expands what is in single quotes.
# shellcheck source=tests/support/subject.sh
source "$(dirname "$0")/../support/subject.sh"

# As a user and on a network of its own, the test meets no fabric but those that it makes.
if [[ ${1:-} != alone ]]; then
	alone=(unshare --user --map-user=$((2000000000 + $$)) --net)
	"${alone[@]}" true || skip "this user may not make namespaces"
	"${alone[@]}" bash "$0" alone
	exit
fi
export XDG_RUNTIME_DIR=$TMP TMPDIR=$TMP
unset SOFTHCA_FABRIC
out=$TMP/out

for command in why status; do
	"$SOFTHCA" $command >"$out"
	expect_match 'no device is in use on any fabric' "$out"
done

start_subject named --fabric "$ODD_NAME" "$SUBJECT" healthy
start_subject directory --fabric "$FABRIC" "$SUBJECT" refused
start_subject private --private "$SUBJECT" stuck
mkdir -p "$TMP/softhca/abandoned"

expect_status 1 "$SOFTHCA" why --json >"$out"
expect_json "$out" -s 'map(.id) | sort == ["bad-attribute", "no-recv-posted"]'
"$SOFTHCA" status --json >"$out"
expect_json "$out" --arg odd "$ODD_SHOWN" '.unreachable == [] and
	(.fabrics | map(.directory | split("/") | last | sub("-.*"; ""))) == ["fabric", $odd, "private"]'
agent=$(jq '.fabrics[0].agent.pid' "$out")
"$SOFTHCA" status >"$out"
expect_plain_text "$out"

# One agent that is stopped hides none of the others.
kill -STOP "$agent"
status=0
"$SOFTHCA" status --json >"$out" 2>"$TMP/err" || status=$?
kill -CONT "$agent"
((status == 125)) || fail "exit status $status with a stopped agent"
expect_json "$out" '(.fabrics | length) == 2 and (.unreachable[0].error | contains("stopped"))'
