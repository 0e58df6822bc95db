#!/bin/bash
# Stock perftest on softhca beside the kernel's Soft-RoCE, both in one guest with two processors.
# The guest is emulated unless REFERENCE_VM_ACCEL says otherwise, so only the ratios mean anything.
# SOFTHCA_BENCH_ROUNDS sets the rounds (5).

# shellcheck source=tests/interop/support/vm.sh
source "$(dirname "$0")/../tests/interop/support/vm.sh"

ROUNDS=${SOFTHCA_BENCH_ROUNDS:-5}
# Program, size and count.
CASES=("ib_send_lat 8 1000" "ib_write_lat 8 1000" "ib_read_lat 8 1000" "ib_send_bw 8 5000"
	"ib_write_bw 1048576 20")

# pair PROGRAM SIZE COUNT WRAPPER...: prints the client's row of figures.
pair() {
	local test=(timeout -k 5 "$DEADLINE_SECONDS" "$1" -F -x 1 -s "$2" -n "$3" -p $((++port)))
	taskset -c 0 "${@:4}" "${test[@]}" >"$TMP/server.log" 2>&1 &
	wait_for listens_or_ended "$port" $!
	taskset -c 1 "${@:4}" "${test[@]}" 127.0.0.1 >"$TMP/client.log" 2>&1 ||
		fail "the client failed: $*: $(tail "$TMP"/*.log)"
	wait $! || fail "the server failed: $*: $(tail "$TMP"/*.log)"
	# The mean latency in us; else thousands of messages, or MiB, each second.
	awk -v test="$1" -v size="$2" '$1 == size {
		print test ~ /_lat/ ? $6 : (size > 1024 ? $4 : $5 * 1000) }' "$TMP/client.log"
}

median() {
	sort -g "$1" | sed -n "$((ROUNDS / 2 + 1))p"
}

in_guest() {
	local case round words ours theirs unit port=18000
	"$SOFTHCA" agent --fabric "$FABRIC" >/dev/null 2>&1 &
	wait_for "$SOFTHCA" status --fabric "$FABRIC" >/dev/null 2>&1
	echo "| Work | softhca | rxe | softhca / rxe |"
	echo "|---|---|---|---|"
	for case in "${CASES[@]}"; do
		read -r -a words <<<"$case"
		rm -f "$TMP"/{ours,theirs}
		for ((round = 0; round < ROUNDS; round++)); do
			pair "${words[@]}" "$SOFTHCA" run --fabric "$FABRIC" --link roce -- >>"$TMP/ours"
			pair "${words[@]}" env >>"$TMP/theirs"
		done
		ours=$(median "$TMP/ours") theirs=$(median "$TMP/theirs") unit=k/s
		((words[1] <= 1024)) || unit=MiB/s
		[[ $case != *_lat* ]] || unit=us
		echo "| ${words[0]}, ${words[1]} B | $ours $unit | $theirs $unit |" \
			"$(awk "BEGIN { printf \"%.2f\", $ours / $theirs }") |"
	done
}

if [[ ${1:-} == in-guest ]]; then
	in_guest
	exit
fi
need ib_send_lat taskset
need_virtual_machine
echo "Measured in a guest, with QEMU's accelerator ${REFERENCE_VM_ACCEL:-tcg} (tcg is emulation)"
guest=(env SOFTHCA="$SOFTHCA" SOFTHCA_BENCH_ROUNDS="$ROUNDS" bash "$(readlink -f "$0")" in-guest)
"$(dirname "$0")/../tools/reference-vm" -c 2 -t $((SECONDS_TO_BOOT + 120 * ROUNDS)) "${guest[*]@Q}"
