# shellcheck shell=bash
# shellcheck disable=SC2034 # The tests read these.
# Sourced by the tests that look at a live program, cli/programs/subject.c.
# shellcheck source=tests/support/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

need jq
SUBJECT=$SOFTHCA_BUILD/tests/bin/subject
# An escape sequence, a newline, a quote and invalid UTF-8; and how softhca shows them.
ODD_NAME=$'a\033[31m\n"\xff'
ODD_SHOWN='a\x1b[31m\x0a"\xff'

# await_subject NAME: waits for "ready" in $TMP/NAME.log, and sets PID.
await_subject() {
	wait_for grep -qs '^ready ' "$TMP/$1.log"
	PID=$(sed -n 's/^ready //p' "$TMP/$1.log")
}

# start_subject NAME RUN_ARGUMENT...: a run in the background on two nodes. Sets JOB and PID.
start_subject() {
	rm -f "$TMP/$1.log"
	"$SOFTHCA" run --node 1,2 "${@:2}" >"$TMP/$1.log" 2>&1 &
	JOB=$!
	await_subject "$1"
}

stop_subject() {
	kill "$PID"
	wait "$JOB"
}

# expect_json FILE [JQ_OPTION...] FILTER
expect_json() {
	[[ $(jq "${@:2}" "$1") == true ]] || fail "not true: ${*:2}"$'\n'"in: $(head -c 4000 "$1")"
}

# Valid UTF-8, with no control character but the ends of lines.
expect_plain_text() {
	iconv -f UTF-8 -t UTF-8 "$1" >/dev/null || fail "invalid UTF-8 in $1"
	if LC_ALL=C grep -q '[[:cntrl:]]' "$1"; then
		fail "a control character in: $(cat -v "$1")"
	fi
}

# on_terminal COMMAND...: prints what it shows on a terminal that has colour, and exits as it does.
on_terminal() {
	need script
	TERM=xterm SHELL=$BASH script -qec "$(printf '%q ' "$@")" /dev/null </dev/null | tr -d '\r'
}
