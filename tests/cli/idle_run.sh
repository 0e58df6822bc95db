#!/bin/bash
# A run whose command never asks for a device still keeps its fabric's port states.
# shellcheck source=tests/support/lib.sh
source "$(dirname "$0")/../support/lib.sh"

STATE=/sys/class/infiniband/softhca0/ports/1/state
mkfifo "$TMP/hold"
# shellcheck disable=SC2016 # the inner shell expands them
"$SOFTHCA" run --fabric "$FABRIC" -- sh -c ': >"$0/started"; cat "$0/hold"' "$TMP" &
wait_for test -e "$TMP/started"

# The idle run has only a moment to answer, which a busy machine may not give it at first.
wait_for "$SOFTHCA" port 1 down --fabric "$FABRIC"
"$SOFTHCA" run --fabric "$FABRIC" -- cat "$STATE" >"$TMP/state"
expect_match DOWN "$TMP/state"
expect_status 125 "$SOFTHCA" run --fabric "$FABRIC" --link roce -- cat "$STATE"

: >"$TMP/hold"
wait $!
