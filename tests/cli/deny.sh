#!/bin/bash
# --deny makes a note fail the job, and --allow ID@WHERE spares one place only.
# shellcheck source=tests/support/gate.sh
source "$(dirname "$0")/../support/gate.sh"

verdicts='select(.id == "object-busy" or .id == "bad-attribute") | [.severity, .denied, .allowed]'
denied='["error", true, null]' allowed='["note", null, true]' plain='["note", null, null]'
line=$(grep -n 'ibv_destroy_cq' "$(dirname "$SCRIPT")/programs/gated.c" | cut -d: -f1)

gate 0 run --strict "$GATED" refused
expect_findings "$verdicts" "[$plain, $plain]"
for case in run:3 observe:3 shake:1; do
	command=${case%:*} failed=${case#*:}
	gate "$failed" "$command" --deny object-busy "$GATED" refused
	expect_findings "$verdicts" "[$denied, $plain]"
	expect_match '^softhca: error: object-busy: ' err
	gate 0 "$command" --deny rq-full "$GATED" refused
	gate "$failed" "$command" --deny never-destroyed "$GATED" open
	expect_match '^softhca: error: never-destroyed: ' err
	gate "$failed" "$command" --deny object-busy --deny bad-attribute \
		--allow object-busy@libvendor --allow bad-attribute@libvendor "$GATED" refused
	expect_findings "$verdicts" "[$denied, $allowed]"
done
expect_match "run --private .* --allow '?bad-attribute@libvendor'? --deny object-busy" err
expect_match 'status 0, with the error object-busy' err
# The journal then has words for its sites, and still knows their files.
gate 0 observe --journal journals --deny bad-attribute --allow bad-attribute@libvendor "$GATED" refused

# A program, a source file, a line; a folder only where one is asked for.
for where in gated gated.c "gated.c:$line" tests/bin/ ./gated ./gated.c ./programs/ cli/programs/ "programs/gated.c:$line"; do
	gate 0 run --deny object-busy --allow "object-busy@$where" "$GATED" refused
done
for where in gated_library.c "gated.c:${line%?}" "gated.c:${line}0" tests be_refused "$line" \
	programs ./programs ./bin other/gated.c /tests/../ "programs/gated.c:${line}0"; do
	gate 3 run --deny object-busy --allow "object-busy@$where" "$GATED" refused
done
gate 0 observe --journal journals --deny object-busy --allow object-busy@programs/gated.c "$GATED" refused
gate 1 run --strict --allow psn-mismatch@psn_mismatch.c "$SOFTHCA_BUILD/examples/psn_mismatch"
gate 3 run --strict --allow psn-mismatch@other.c "$SOFTHCA_BUILD/examples/psn_mismatch"
# An error that was not denied is still for --strict to judge.
gate 1 run --deny rq-full "$SOFTHCA_BUILD/examples/psn_mismatch"

# A channel is destroyed, though a thread still waits on it.
gate 0 run --deny never-destroyed "$GATED" reader

# What an inner run held back as a note is printed; what it allowed stays allowed.
for inner in --node=1,2 --private; do
	gate 3 run --deny never-destroyed "$SOFTHCA" run "$inner" "$GATED" open
	expect_match '^softhca: error: never-destroyed: ' err
	gate 0 run --deny bad-attribute --allow bad-attribute@libvendor "$SOFTHCA" run "$inner" "$GATED" refused
done
gate 0 run --deny object-busy "$SOFTHCA" run --allow object-busy "$GATED" refused

while IFS='|' read -r options message; do
	# shellcheck disable=SC2086 # several words
	gate 125 run $options true
	expect_match "$message" err
done <<'END'
--deny never_destroyed|the nearest is never-destroyed
--de rq-full|may be --deny or --debug
--deny nonsense|--deny: no finding has the id 'nonsense'
--allow nonsense@a.c|--allow: no finding has the id 'nonsense'
--allow rq-full@|after the @
--allow rq-full@./|after the @
--deny rq-full@a.c|make exceptions with --allow
--deny rq-full --allow rq-full|both allowed and denied
--deny no-traffic|--expect-traffic
END

# Of many that are alike, the first twenty are printed, and all are reported.
gate 3 run --deny never-destroyed "$GATED" leaks
expect_json report -s 'length == 30'
[[ $(grep -c 'never destroyed 1 ' err) == 20 ]] || fail "it printed: $(<err)"
expect_match '^softhca: error: never-destroyed: and 10 more, not printed; the report has them all' err
