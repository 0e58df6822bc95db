#!/bin/bash
# run_program.sh PROGRAM ib|roce direct|debug
# Runs a test program with two adapters on a fabric of its own. It finds its variant in
# SOFTHCA_TEST_LINK and SOFTHCA_TEST_MODE, and the run's report in SOFTHCA_TEST_REPORT.
# shellcheck source=tests/support/lib.sh
source "$(dirname "$0")/lib.sh"

use_variant "$2" "$3"
export SOFTHCA_TEST_LINK=$2 SOFTHCA_TEST_MODE=$3 SOFTHCA_TEST_REPORT=$TMP/report.jsonl
"$SOFTHCA" run --private --node 1,2 "${VARIANT[@]}" --report "$SOFTHCA_TEST_REPORT" -- "$1"
