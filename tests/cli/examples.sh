#!/bin/bash
# Each broken example gets its one diagnosis, and each fixed one gets none.
# shellcheck source=tests/support/lib.sh
source "$(dirname "$0")/../support/lib.sh"

run_example() {
	"$SOFTHCA" run --private --link "$link" --report "$report" -- \
		"$SOFTHCA_BUILD/examples/$1" "${@:2}" >"$report.log" 2>&1
}

# check_case ID EXAMPLE [ARGUMENT]
check_case() {
	local report=$TMP/$link-$2-${3:-}
	run_example "$2_fixed" "${@:3}" || fail "$2_fixed failed: $(<"$report.log")"
	expect_healthy "$report"
	expect_status 1 run_example "$2_broken" "${@:3}"
	grep '"severity": *"error"' "$report" >"$report.errors" || true
	if [[ $(wc -l <"$report.errors") != 1 ]] || ! grep -q "\"id\": *\"$1\"" "$report.errors"; then
		fail "${*:2} on $link should give $1 alone: $(<"$report.log")"
	fi
	if [[ $2 == xrc_initiator ]] && grep -i srq "$report.errors"; then
		fail "the SRQ numbers are not at fault"
	fi
}

# Side by side, since most of their time is spent stuck.
jobs=()
for link in ib roce; do
	while read -r -a row; do
		check_case "${row[@]}" &
		jobs+=($!)
	done <<-'END'
		id-mangled byte_order
		psn-mismatch no_completion psn
		wrong-address no_completion address
		wrong-qpn no_completion qpn
		qp-not-ready no_completion state
		qp-type-mismatch xrc_initiator
		cq-event-missed missed_event
	END
done
link=iwarp check_case no-recv-posted late_receive &
jobs+=($!)
# InfiniBand forgives that mistake.
link=ib report=$TMP/forgiven run_example late_receive_broken &
jobs+=($!)
for job in "${jobs[@]}"; do
	wait "$job"
done
