#!/bin/bash
# What a run does with a finding: the terminal, --report, --allow, --strict, and runs around it.
# shellcheck source=tests/support/lib.sh
source "$(dirname "$0")/../support/lib.sh"

broken=$SOFTHCA_BUILD/examples/psn_mismatch
report=$TMP/report.jsonl

run() {
	"$SOFTHCA" run --fabric "$FABRIC" "$@" >"$TMP/out" 2>"$TMP/err"
}

# expect_lines COUNT REGEX FILE
expect_lines() {
	[[ $(grep -Ec -- "$2" "$3") == "$1" ]] || fail "not $1 lines with '$2' in: $(cat "$3")"
}

expect_status 1 run --report "$report" -- "$broken"
expect_lines 1 '^softhca: error: psn-mismatch: ' "$TMP/err"
expect_match 'psn_mismatch\.c:[0-9]+' "$TMP/err"
expect_lines 0 $'\033' "$TMP/err"
expect_lines 1 '^\{"schema":1,"id":"psn-mismatch","severity":"error",.*\}$' "$report"

expect_status 3 run -q --strict -- "$broken"
expect_lines 0 . "$TMP/err"

# An allowed finding is a note, which is printed only with -v or when the command fails.
expect_status 1 run --strict --allow psn-mismatch --report "$report" -- "$broken"
expect_healthy "$report"
expect_lines 1 '^softhca: note: psn-mismatch: ' "$TMP/err"
run --allow psn-mismatch -- sh -c "'$broken' || true"
expect_lines 0 . "$TMP/err"
run -v --allow psn-mismatch -- sh -c "'$broken' || true"
expect_lines 1 '^softhca: note: ' "$TMP/err"

expect_status 125 run --allow no-such-id -- true
expect_match no-such-id "$TMP/err"
expect_status 125 run --report "$TMP/missing/report" -- true

# The command's own output survives a report that goes to the same file.
expect_status 1 run --report /dev/stdout -- "$broken"
expect_lines 1 '^the send completed' "$TMP/out"
expect_lines 1 '^\{"schema"' "$TMP/out"

expect_status 3 run --strict --report "$report" -- "$SOFTHCA" run -- "$broken"
expect_lines 1 psn-mismatch "$TMP/err"
expect_lines 1 psn-mismatch "$report"
