#!/bin/bash
# The connection manager's events, statuses and parameters equal those of Linux's rxe.
#
# trace.expected was recorded on Linux 6.12. After changing programs/trace.c, record it again:
#
#   tools/reference-vm 'build/tests/bin/trace 192.0.2.2 192.0.2.2' | sed 1d >tests/cm/trace.expected
#
# shellcheck source=tests/support/lib.sh
source "$(dirname "$0")/../support/lib.sh"

use_variant "$1" "$2"

# trace NODES SERVER_ADDRESS CLIENT_ADDRESS
trace() {
	"$SOFTHCA" run -q --private --node "$1" "${VARIANT[@]}" -- \
		"$SOFTHCA_BUILD/tests/bin/trace" "$2" "$3" >"$TMP/nodes-$1"
}

# Side by side, because each mostly waits for the end of a time-wait.
trace 1 127.0.0.1 127.0.0.1 &
one_node=$!
status=0
trace 1,2 127.0.0.2 127.0.0.1 || status=$?
wait "$one_node" || status=$?
for nodes in 1 1,2; do
	diff -u -F '^[a-z]' "$(dirname "$0")/trace.expected" "$TMP/nodes-$nodes" ||
		fail "the trace on node(s) $nodes differs from the kernel's"
done
((status == 0)) || fail "the trace program exited $status"
