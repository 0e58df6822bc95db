#!/bin/bash
# `softhca why --allow` makes an expected finding a note. A run's --allow does not reach it.
# shellcheck source=tests/support/subject.sh
source "$(dirname "$0")/../support/subject.sh"

why=("$SOFTHCA" why --fabric "$FABRIC" --json)
start_subject refused --fabric "$FABRIC" "$SUBJECT" refused
"${why[@]}" --allow bad-attribute >"$TMP/out"
expect_json "$TMP/out" -s 'map([.id, .severity, .allowed]) == [["bad-attribute", "note", true]]'
"${why[@]}" --allow peer-gone >"$TMP/out"
expect_json "$TMP/out" -s 'map(.allowed == true) == [false]'
expect_status 125 "${why[@]}" --allow nonsense 2>"$TMP/err"
expect_match "no finding has the id 'nonsense'" "$TMP/err"
stop_subject

# shellcheck disable=SC2016 # The inner shell expands these.
expect_status 1 "$SOFTHCA" run -q --fabric "$FABRIC" --allow psn-mismatch \
	sh -c '"$1" >&2; "$0" why --json' "$SOFTHCA" "$SOFTHCA_BUILD/examples/psn_mismatch" >"$TMP/out"
expect_json "$TMP/out" -s 'map([.id, .severity]) == [["psn-mismatch", "error"]]'
