#!/bin/bash
# storm.sh ib|roce direct|debug: runs soak/storm.c, and hides the doctor's many findings if it passes.
# shellcheck source=tests/support/lib.sh
source "$(dirname "$0")/../support/lib.sh"

if ! bash "$(dirname "$0")/../support/run_program.sh" "$SOFTHCA_BUILD/tests/bin/storm" "$@" \
	>"$TMP/log" 2>&1; then
	grep -m 3 -A 40 ThreadSanitizer: "$TMP/log" >&2 || tail -n 60 "$TMP/log" >&2
	fail "the storm with seed ${STORM_SEED:-1}:"$'\n'"$(grep '^storm: ' "$TMP/log")"
fi
grep '^storm: ' "$TMP/log"
