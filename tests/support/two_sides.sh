# shellcheck shell=bash
# Two fabrics on loopback, for a test that has sourced lib.sh and set RECEIVER and SENDER to their
# addresses. Each side's files are $TMP/SIDE.{log,jsonl}.

RECEIVER_OPTIONS=()
SENDER_OPTIONS=()

# on_side SIDE ADDRESS OPTION... -- COMMAND...
on_side() {
	rm -f "$TMP/$1.jsonl"
	SOFTHCA_TEST_LINK=roce SOFTHCA_TEST_REPORT=$TMP/$1.jsonl timeout -k 5 "$DEADLINE_SECONDS" \
		"$SOFTHCA" run --fabric "$TMP/$1" --net "$2" --report "$TMP/$1.jsonl" "${@:3}" \
		>"$TMP/$1.log" 2>&1
}

# receiver_listens PORT
receiver_listens() {
	"$SOFTHCA" status --fabric "$TMP/receiver" 2>&1 | grep -w "$1" >/dev/null
}

# two_sides CASES
two_sides() {
	local program=$SOFTHCA_BUILD/tests/bin/two_sides status=0
	rm -f "$TMP/socket"
	on_side receiver "$RECEIVER" "${RECEIVER_OPTIONS[@]}" -- "$program" receiver "$TMP/socket" "$1" &
	on_side sender "$SENDER" "${SENDER_OPTIONS[@]}" -- "$program" sender "$TMP/socket" "$1" || status=$?
	wait $! || status=$?
	if ((status != 0)); then
		cat "$TMP/receiver.log" "$TMP/sender.log" >&2
	fi
	((status == 0)) || fail "a side exited $status: $1"
}
