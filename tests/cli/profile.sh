#!/bin/bash
# --profile: its link, what inherits it, and what conflicts with it.
# shellcheck disable=SC2016 # Inner shells expand what is in single quotes.
# shellcheck source=tests/support/lib.sh
source "$(dirname "$0")/../support/lib.sh"
need ibv_devinfo jq

export XDG_RUNTIME_DIR=$TMP

# shows PATTERN ARGUMENT...
shows() {
	local got
	got=$("$SOFTHCA" run "${@:2}" sh -c 'echo "$SOFTHCA_PROFILE $SOFTHCA_LINK $SOFTHCA_FABRIC"')
	# shellcheck disable=SC2053 # It is a pattern.
	[[ $got == $1 ]] || fail "got '$got', not '$1', from: ${*:2}"
}

# refuses REGEX ARGUMENT...
refuses() {
	expect_status 125 "$SOFTHCA" run "${@:2}" true 2>"$TMP/said"
	expect_match "$1" "$TMP/said"
}

shows 'none ib *-ib'
shows 'cx3 ib *-ib' --profile cx3
shows 'e810 roce *-roce' --profile e810
shows 'cx6 ib *-ib' --profile cx6 "$SOFTHCA" run
shows 'rxe roce *-roce' "$SOFTHCA" run --profile rxe
shows 'none ib *-ib' --profile rxe "$SOFTHCA" run --profile none --link ib
SOFTHCA_PROFILE=rxe shows 'rxe roce *-roce'
expect_match "SOFTHCA_PROFILE='cx3'" <("$SOFTHCA" env --profile cx3)

refuses "unknown profile 'cx9': choose from none, cx3, cx6, e810, rxe" --profile cx9
refuses 'e810 has no InfiniBand' --profile e810 --link ib
SOFTHCA_PROFILE=cx9 refuses 'SOFTHCA_PROFILE: unknown profile'

live=(--fabric "$FABRIC" --profile cx3 sh -c 'ibv_devinfo >/dev/null && "$@"' sh "$SOFTHCA")
refuses 'node 1 .* in use with --profile cx3, so it cannot be cx6' "${live[@]}" run --profile cx6
"$SOFTHCA" run "${live[@]}" run --node 2 --profile cx6 ibv_devinfo -v >"$TMP/out"
expect_match 'max_sge:\s+30$' "$TMP/out"
"$SOFTHCA" run "${live[@]}" status --json | jq -e '.fabrics[0].nodes[0].profile == "cx3"'
"$SOFTHCA" run "${live[@]}" status >"$TMP/out"
expect_match '^ *1 +ib .* cx3 ' "$TMP/out"

# A node that nobody holds takes the next run's profile.
"$SOFTHCA" run --fabric "$FABRIC" ibv_devinfo -v >"$TMP/out"
expect_match 'max_qp_wr:\s+32768$' "$TMP/out"
