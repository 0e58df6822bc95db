#!/bin/bash
# `--allow`, of `softhca why` or of a live run, makes an expected finding a note in `why`.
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

# So does a run's own --allow, and that of a run around it.
run=("$SOFTHCA" run -q --fabric "$FABRIC")
# shellcheck disable=SC2016 # The inner shell expands these.
then_why=(sh -c '"$1" >&2; "$0" why $2' "$SOFTHCA" "$SOFTHCA_BUILD/examples/psn_mismatch")
is_allowed='map([.id, .severity, .allowed]) == [["psn-mismatch", "note", true]]'
is_error='map([.id, .severity, .allowed]) == [["psn-mismatch", "error", null]]'
"${run[@]}" --allow psn-mismatch "${then_why[@]}" --json >"$TMP/out"
expect_json "$TMP/out" -s "$is_allowed"
"${run[@]}" --allow psn-mismatch "${run[@]}" "${then_why[@]}" >"$TMP/out"
expect_match '^softhca: note: psn-mismatch: ' "$TMP/out"
expect_match 'nothing is wrong or stuck but what --allow expects' "$TMP/out"
expect_status 1 "${run[@]}" --allow peer-gone "${then_why[@]}" --json >"$TMP/out"
expect_json "$TMP/out" -s "$is_error"

# Between two runs, it stands for as long as the one that does not allow it.
mkfifo "$TMP/there" "$TMP/back"
"${run[@]}" --allow psn-mismatch "$SUBJECT" sender "$TMP/there" "$TMP/back" >"$TMP/sender.log" &
sender=$!
"${run[@]}" "$SUBJECT" receiver "$TMP/there" "$TMP/back" >"$TMP/receiver.log" &
JOB=$!
await_subject sender
await_subject receiver
expect_status 1 "${why[@]}" >"$TMP/out"
expect_json "$TMP/out" -s "$is_error"
stop_subject
"${why[@]}" >"$TMP/out"
expect_json "$TMP/out" -s "$is_allowed"
JOB=$sender
await_subject sender
stop_subject
