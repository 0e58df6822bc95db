#!/bin/bash
# 64 processes and 10,000 connections within 1,024 descriptors, with their data checked, and a large
# region that stays untouched. SOFTHCA_TEST_FULL=1 takes 100,000 regions, rather than 10,000.
# shellcheck source=tests/support/lib.sh
source "$(dirname "$0")/../support/lib.sh"

regions=10000
[[ ${SOFTHCA_TEST_FULL:-} != 1 ]] || regions=100000
ulimit -n 1024

scale() {
	"$SOFTHCA" run --private --node 1,2 --report "$TMP/report.jsonl" -- \
		"$SOFTHCA_BUILD/bench/scale" "$@" >"$TMP/figures"
	expect_healthy "$TMP/report.jsonl"
}

scale load 63 10000 "$regions" 5
expect_match '^deregister_ms ' "$TMP/figures"

scale register 1024
expect_match '^growth_kb -?[0-9]{1,4}$' "$TMP/figures"
