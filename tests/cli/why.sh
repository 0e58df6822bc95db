#!/bin/bash
# `softhca why` tells what is wrong with what is alive, and nothing else.
# shellcheck disable=SC2016 # jq and inner shells expand what is in single quotes.
# shellcheck source=tests/support/subject.sh
source "$(dirname "$0")/../support/subject.sh"

unset NO_COLOR
out=$TMP/out

# why STATUS OPTION...
why() {
	expect_status "$1" "$SOFTHCA" why --fabric "$FABRIC" "${@:2}" >"$out" 2>"$TMP/err"
}

why 0
expect_match 'no device is in use' "$out"
why 0 --json
[[ ! -s $out ]] || fail "--json printed: $(cat "$out")"
expect_match 'no device is in use' "$TMP/err"
[[ ! -e $FABRIC ]] || fail "it started an agent"

# This one keeps the agent, and so its memory of the others, to the end.
start_subject healthy --fabric "$FABRIC" "$SUBJECT" healthy
why 0
expect_match 'nothing is wrong' "$out"

# A hang is explained however young it is.
cp "$SUBJECT" "$TMP/$ODD_NAME"
start_subject stuck --fabric "$FABRIC" "$TMP/$ODD_NAME" stuck
why 1 --json
expect_plain_text "$out"
expect_json "$out" -s --argjson pid "$PID" --arg name "$ODD_SHOWN" 'length == 1 and (.[0] |
	.schema == 1 and .id == "no-recv-posted" and .severity == "error" and .stalled and
	.ends[0].pid == $pid and .ends[0].program == $name)'
why 1
expect_match '^softhca: stuck: no-recv-posted: ' "$out"
expect_match '^  fix: ' "$out"
expect_plain_text "$out"

expect_status 1 on_terminal "$SOFTHCA" why --fabric "$FABRIC" >"$out"
expect_match $'^softhca: \033\\[1;31mstuck: no-recv-posted:\033\\[0m ' "$out"
NO_COLOR=1 expect_status 1 on_terminal "$SOFTHCA" why --fabric "$FABRIC" >"$out"
expect_match '^softhca: stuck: ' "$out"
expect_plain_text "$out"

# Inside a run, only that run's fabric counts.
expect_status 1 "$SOFTHCA" run --fabric "$FABRIC" "$SOFTHCA" why >"$out"
expect_match no-recv-posted "$out"
"$SOFTHCA" run --private "$SOFTHCA" why >"$out"
expect_match 'no device is in use' "$out"

stop_subject
why 0 --json
[[ ! -s $out ]] || fail "left over from an ended run: $(cat "$out")"

# A program's findings last as long as its run.
expect_status 1 "$SOFTHCA" run -q --fabric "$FABRIC" sh -c '"$1"; "$0" why' \
	"$SOFTHCA" "$SOFTHCA_BUILD/examples/psn_mismatch" >"$out"
expect_match '^softhca: error: psn-mismatch: ' "$out"

# With no run, they last as long as the program. A note is no error.
(
	eval "$("$SOFTHCA" env --fabric "$FABRIC")"
	exec "$SUBJECT" refused
) >"$TMP/refused.log" &
JOB=$!
await_subject refused
why 0 --json
expect_json "$out" -s 'map([.id, .severity]) == [["bad-attribute", "note"]]'
stop_subject
why 0 --json
[[ ! -s $out ]] || fail "left over from an ended program: $(cat "$out")"

agent=$("$SOFTHCA" status --fabric "$FABRIC" --json | jq '.fabrics[0].agent.pid')
kill -STOP "$agent"
status=0
"$SOFTHCA" why --fabric "$FABRIC" >"$out" 2>"$TMP/err" || status=$?
kill -CONT "$agent"
((status == 125)) || fail "exit status $status with a stopped agent"
expect_match 'does not answer; is it stopped' "$TMP/err"
[[ ! -s $out ]] || fail "it gave a verdict without an answer: $(cat "$out")"

# The same program with another build id.
need python3
python3 - "$SOFTHCA" "$TMP/other" "$("$SOFTHCA" --version | cut -d' ' -f2)" <<'END'
import re, sys
program = open(sys.argv[1], "rb").read()
build = re.escape(sys.argv[3].encode()) + rb".{1,2}[0-9a-f]{8}"
open(sys.argv[2], "wb").write(re.sub(build, lambda match: match[0][:-1] + b"x", program))
END
chmod +x "$TMP/other"
expect_status 125 "$TMP/other" why --fabric "$FABRIC" 2>"$TMP/err"
expect_match 'served by softhca .*, and this is ' "$TMP/err"
