#!/bin/bash
# Whoever reads a live journal holds one copy of its records: not the file, nor a second copy after
# a refresh, nor all the rows of a status.

# shellcheck source=tests/support/lib.sh
source "$(dirname "$0")/../support/lib.sh"
need /usr/bin/time jq

FEW=2000
MANY=10000
# A QP's record is 1,600 bytes without its rings, and over 3,000 in the file.
MOST_BYTES_FOR_A_QP=2800
READERS=(status json explain why)
export XDG_RUNTIME_DIR=$TMP/private
mkdir -m 700 "$XDG_RUNTIME_DIR"

# measure COUNT: leaves the output and the peak of each reader in the folder $TMP/COUNT.
measure() {
	mkdir "$TMP/$1"
	# shellcheck disable=SC2016 # The inner shell expands them.
	"$SOFTHCA" run -q --private -- "$SOFTHCA" observe -q --journal "$TMP/$1/journals" \
		"$SOFTHCA_BUILD/bench/growth" command "$1" bash -ec '
		peak() { /usr/bin/time -o "$0/$1.peak" -f %M "$SOFTHCA" "${@:2}" >"$0/$1"; }
		peak status status
		peak json status --json
		peak explain explain "$0/journals"
		peak why why' "$TMP/$1" >/dev/null
}

measure "$FEW" &
few=$!
measure "$MANY"
wait "$few"
connected=$(jq '[.observations[].qps[] | select(.peer.state == "RTS")] | length' "$TMP/$MANY/json")
((connected == MANY)) || fail "status shows $connected connected QPs of $MANY"
for reader in "${READERS[@]}"; do
	bytes=$((($(<"$TMP/$MANY/$reader.peak") - $(<"$TMP/$FEW/$reader.peak")) * 1024 / (MANY - FEW)))
	echo "$reader: $bytes bytes for each QP"
	((bytes <= MOST_BYTES_FOR_A_QP)) || fail "$reader takes over $MOST_BYTES_FOR_A_QP"
done
