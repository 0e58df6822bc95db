#!/bin/bash
# What 10,000 and 100,000 QPs or findings cost. It fails if the larger costs much more than ten times
# the smaller.
# usage: growth.sh [ROW]...
# SOFTHCA_BENCH_COUNT sets the smaller count.

# shellcheck source=tests/support/lib.sh
source "$(dirname "$0")/../tests/support/lib.sh"
need /usr/bin/time

SMALLER=${SOFTHCA_BENCH_COUNT:-10000}
# Ten, and as much again for the caches that the larger outgrows. A square would be 100.
MOST_TIMES=20
# Less than this is noise.
LEAST_SECONDS=0.02
FAILURES=(wrong-qpn wrong-address psn-mismatch peer-gone bad-key)
ROWS=(findings status status-json why destroy-oldest destroy-newest destroy-srq reset close
	"${FAILURES[@]}" observed-{status,status-json,why,explain} watcher watcher-failures)
GROWTH=$SOFTHCA_BUILD/bench/growth
TIMED=(/usr/bin/time -qo "$TMP/time" -f '%M %U %S')

# measure ROW COUNT: prints seconds, megabytes and lines. Each has an agent of its own.
measure() {
	local agent kilobytes user=0 system=0 lines outer=() words=("$1" "$2")
	local job=${1#observed-} observe=()
	[[ $job == "$1" ]] || observe=("$SOFTHCA" observe --journal "$TMP/journals")
	case $job in
	findings) outer=("${TIMED[@]}") ;;
	status | why) words=(command "$2" "${TIMED[@]}" "$SOFTHCA" "$job") ;;
	status-json) words=(command "$2" "${TIMED[@]}" "$SOFTHCA" status --json) ;;
	explain) words=(command "$2" "${TIMED[@]}" "$SOFTHCA" explain "$TMP/journals") ;;
	watcher) words=(watcher "$2" "$SOFTHCA" observe "$GROWTH" reset "$2") ;;
	watcher-failures) words=(watcher "$2" "$SOFTHCA" observe "$GROWTH" psn-mismatch "$2") ;;
	esac
	"$SOFTHCA" agent --fabric "$FABRIC" >/dev/null 2>&1 &
	agent=$!
	wait_for "$SOFTHCA" status --fabric "$FABRIC" >/dev/null 2>&1
	GROWTH_AGENT=$agent "${outer[@]}" "$SOFTHCA" run -v --fabric "$FABRIC" -- \
		"${observe[@]}" "$GROWTH" "${words[@]}" >"$TMP/out" 2>"$TMP/said" ||
		fail "$1 of $2: exit status $?: $(tail "$TMP/said")"
	lines=$(wc -l <"$TMP/said")
	case $job in
	findings) read -r kilobytes user system <"$TMP/time" ;;
	status* | why | explain)
		read -r kilobytes _ <"$TMP/time"
		lines=$(($(wc -l <"$TMP/out") - 1))
		;;
	watcher*) kilobytes=$(awk 'END { print $4 }' "$TMP/out") ;;
	*) kilobytes=$(awk '$1 == "VmHWM:" { print $2 }' "/proc/$agent/status") ;;
	esac
	kill "$agent"
	wait "$agent"
	rm -rf "$TMP/journals"
	! grep evidence-lost "$TMP/said" >&2 || fail "$1 of $2: not all was diagnosed"
	[[ " ${FAILURES[*]} " != *" $1 "* ]] || expect_match "^softhca: error: $1: " "$TMP/said"
	# For findings, the time is that of `run` and its command.
	tail -n 1 "$TMP/out" | awk -v run="$user" -v kernel="$system" -v kilobytes="$kilobytes" \
		-v lines="$lines" '{ print run + kernel ? run + kernel : $2, kilobytes * 1024 / 1e6, lines }'
}

status=0
(($#)) || set -- "${ROWS[@]}"
printf '%-20s %26s %26s\n' '' "$SMALLER" $((10 * SMALLER))
for row; do
	[[ " ${ROWS[*]} " == *" $row "* ]] || fail "no such row: $row; there are ${ROWS[*]}"
	measure "$row" "$SMALLER" >"$TMP/figures"
	measure "$row" $((10 * SMALLER)) >>"$TMP/figures"
	awk -v row="$row" -v most="$MOST_TIMES" -v least="$LEAST_SECONDS" '
		NR == 1 { printf "%-20s", row; seconds = $1 > least ? $1 : least; megabytes = $2 }
		{ printf " %6.2f s %5.0f MB %6d lines", $1, $2, $3 }
		END {
			grew = $1 > most * seconds || $2 > most * megabytes
			printf "  %5.1f times as long%s\n", $1 / seconds, grew ? ": REGRESSION" : ""
			exit grew
		}' "$TMP/figures" || status=1
done
exit "$status"
