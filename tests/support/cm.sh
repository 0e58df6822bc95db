# shellcheck shell=bash
# shellcheck disable=SC2034 # The tests read SERVER.
# Sourced by the tests of stock programs that connect through librdmacm. Their ports belong to
# the test's own fabric, so the programs' defaults never collide.
# shellcheck source=tests/support/matrix.sh
source "$(dirname "${BASH_SOURCE[0]}")/matrix.sh"

# on_nodes FUNCTION ARGUMENT...: calls it with NODES 1, then 2. The client is always on node 1, and
# the server on node $NODES, at the address $SERVER.
on_nodes() {
	if [[ ${NET_SERVER:-} ]]; then
		NODES=2 SERVER=$SERVER_HOST
		"$@"
		return
	fi
	for NODES in 1 2; do
		SERVER=127.0.0.$NODES
		"$@"
	done
}

# by_turns FUNCTION ARGUMENT...: the same, but only one of the two, unless SOFTHCA_TEST_FULL=1.
by_turns() {
	if [[ ${SOFTHCA_TEST_FULL:-} == 1 || ${NET_SERVER:-} ]]; then
		on_nodes "$@"
		return
	fi
	turn=$((turn + 1))
	NODES=$((1 + (turn + variant_number + variant_number / 2) % 2))
	SERVER=127.0.0.$NODES
	"$@"
}

fail_with_logs() {
	tail -n 40 "$TMP"/*.log >&2
	fail "$@"
}

server_is_ready_or_ended() {
	"$@" || has_ended "$SERVER_JOB"
}

# start_server COMMAND...
start_server() {
	echo "on $NODES node(s): $*"
	rm -f "$TMP"/*.log
	start_side server "$NODES" "$@"
	SERVER_JOB=$!
}

has_cm_listener() {
	[[ $("$SOFTHCA" status --fabric "$FABRIC" --json) == *'"cm_listeners":[{'* ]]
}

# serve COMMAND...: starts a server, and returns once it listens.
serve() {
	need "$1"
	start_server "$@"
	wait_for server_is_ready_or_ended has_cm_listener
}

# serve_until REGEX COMMAND...: starts a server, and returns once it has printed that.
serve_until() {
	start_server "${@:2}"
	wait_for server_is_ready_or_ended grep -Eqs "$1" "$TMP/server.log"
}

# await_side JOB SIDE WHAT
await_side() {
	local status=0
	wait "$1" || status=$?
	((status == 0)) || fail_with_logs "the $2 exited $status$3"
	expect_healthy "$TMP/$2.jsonl"
}

# call COMMAND...: runs a client, which must succeed and be healthy.
call() {
	start_side client 1 "$@"
	await_side $! client ": $*"
}

# The server must end by itself, successful and healthy.
join_server() {
	await_side "$SERVER_JOB" server ""
}

# For a server that never ends by itself: it must still be running, and healthy.
stop_server() {
	kill "$SERVER_JOB" || fail_with_logs "the server has ended"
	wait "$SERVER_JOB" || (($? == 128 + 15)) || fail_with_logs "the server failed"
	expect_healthy "$TMP/server.jsonl"
}
