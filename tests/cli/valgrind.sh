#!/bin/bash
# A program under Valgrind sees the device, gets its diagnosis, and its leak check ends.
# shellcheck source=tests/support/lib.sh
source "$(dirname "$0")/../support/lib.sh"
need valgrind

expect_status 1 timeout -s KILL "$DEADLINE_SECONDS" "$SOFTHCA" run --private --report "$TMP/report" \
	-- valgrind --error-exitcode=9 "$SOFTHCA_BUILD/examples/psn_mismatch" 2>"$TMP/log"
expect_match 'psn-mismatch' "$TMP/report"
expect_match 'ERROR SUMMARY: 0 errors' "$TMP/log"
