#!/bin/bash
# `observe` passes no job because its evidence went missing, and fails no healthy one for that.
# usage: gate.sh PROGRAM
# shellcheck disable=SC2016 # Inner shells expand what is in single quotes.
# shellcheck source=tests/support/gate.sh
source "$(dirname "$0")/../support/gate.sh"
program=$1

errors_are() {
	expect_json report -s "map(select(.severity == \"error\").id) | unique == $1"
}

# remembered ID SCENE...: `explain` sees only what is left at the end, however often `observe` looked.
remembered() {
	rm -rf kept
	gate 3 observe --deny "$1" --journal kept "$program" crowd "${@:2}"
	errors_are "[\"$1\"]"
	"$SOFTHCA" explain --json kept >out || true
	expect_json out -s "map(.id) | index(\"$1\") and (index(\"evidence-lost\") | not)"
}

remembered psn-mismatch psn close churn
remembered stale-key stale close churn
remembered packet-loss psn reset error flush
remembered object-busy connect busy probe close churn
remembered cq-overrun overrun
remembered cm-app-reject rejected
remembered destroyed-undrained connect error close churn
gate 3 observe --deny never-destroyed "$program" leak churn
expect_json report -s 'any(.message | test("1 PD made at .*leak"))'

# Expected refusals and churn lose nothing, and the journal does not grow with them.
rm -rf kept
gate 0 observe --strict --deny object-busy --journal kept "$program" connect probe fill close churn
errors_are '[]'
(($(stat -c %s kept/*) < 4000000)) || fail "the journal has grown: $(ls -l kept)"

rm -rf kept
gate 3 observe --strict --journal kept "$program" connect everywhere
errors_are '["evidence-lost"]'
expect_status 1 "$SOFTHCA" explain kept >out
expect_match 'error: evidence-lost: the journal of .* dropped records' out

# Traffic stays counted, but not what never left.
gate 0 observe --expect-traffic "$program" crowd connect write close churn
gate 0 observe --expect-traffic "$program" connect write error flush
gate 0 observe --expect-traffic --allow stale-key "$program" stale
gate 0 observe --expect-traffic "$program" connect write lkey
for scenes in 'crowd connect close churn' 'connect error' 'connect error flush' 'connect lkey' \
	'connect lkey error flush reset'; do
	read -ra words <<<"$scenes"
	gate 3 observe --expect-traffic "$program" "${words[@]}"
	expect_findings 'select(.id == "no-traffic").evidence.reached' '["connected"]'
done

# lost REGEX OPTION... SCRIPT
lost() {
	gate 3 observe "${@:2:$#-2}" sh -c "${!#}" "$program"
	errors_are '["evidence-lost"]'
	expect_json report -s "any(.message | test(\"$1\"))"
}

lost 'stops before' --strict '"$0" limit churn'
lost 'could not be read' --strict 'ulimit -f 10; "$0" connect'
lost 'could not be read' --deny object-busy --journal kept 'ulimit -f 10; "$0" connect'
lost 'has gone' --strict 'rm -r "$SOFTHCA_OBSERVATION"'
gate 0 observe --strict --allow evidence-lost sh -c 'ulimit -f 10; "$0" connect' "$program"

gate 3 observe --strict --journal gone sh -c 'rm -r gone; "$0" psn' "$program"
errors_are '["psn-mismatch"]'
expect_match 'its journal will not be kept' err

# With a hard link, which needs both folders on one file system, it does not matter when it goes.
export XDG_RUNTIME_DIR=$TMP/private
mkdir -m 700 private
gate 3 observe --deny object-busy --journal gone sh -c '"$0" connect busy; rm -r gone' "$program"
errors_are '["object-busy"]'
gate 0 observe --strict --journal gone sh -c '"$0" connect write; rm -r gone' "$program"

if [[ ! -w /dev/shm || $(stat -c %d /dev/shm) == $(stat -c %d .) ]]; then
	skip_part "no second file system for the journals"
	exit
fi
elsewhere=$(mktemp -d -p /dev/shm)
LEFTOVERS+=("$elsewhere")
gate 0 observe --strict --journal "$elsewhere" "$program" connect write
lost 'could not be read' --strict --journal "$elsewhere" '"$0" connect unlink'
