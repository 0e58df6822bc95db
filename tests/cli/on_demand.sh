#!/bin/bash
# Agents start when a device is asked for, one for each fabric, and leave nothing behind.
# shellcheck disable=SC2016 # Inner shells expand what is in single quotes.
# shellcheck source=tests/support/lib.sh
source "$(dirname "$0")/../support/lib.sh"

need ibv_devices
export XDG_RUNTIME_DIR=$TMP/runtime
mkdir -m 700 "$XDG_RUNTIME_DIR"
base=$(realpath "$XDG_RUNTIME_DIR")/softhca

# has_agents COUNT PATH_PREFIX
has_agents() {
	local count
	count=$(grep -lsazFx -- agent /proc/[0-9]*/cmdline | xargs -r grep -lsaF -- "$2" | wc -l) || true
	((count == $1))
}

# together COUNT OPTION...: runs that all have the device, and stay until release.
together() {
	local i
	runs=()
	touch "$TMP/held"
	for ((i = 0; i < $1; i++)); do
		rm -f "$TMP/devices.$i"
		"$SOFTHCA" run "${@:2}" sh -c 'ibv_devices >"$1"; while [ -e "$0" ]; do sleep 0.1; done' \
			"$TMP/held" "$TMP/devices.$i" &
		runs+=($!)
	done
	for ((i = 0; i < $1; i++)); do
		wait_for grep -qs softhca0 "$TMP/devices.$i"
	done
}

release() {
	local run
	rm "$TMP/held"
	for run in "${runs[@]}"; do
		expect_status 0 wait "$run"
	done
}

together 8 --private
has_agents 8 "$base/private-" || fail "eight private runs do not have an agent each"
release

together 20 --fabric crowd
wait_for has_agents 1 "$base/crowd"
release

# With no run, the program starts the agent itself, which must not hold on to its output.
devices=$(eval "$("$SOFTHCA" env --fabric ide --node 1,2)" && ibv_devices)
[[ $devices == *softhca0*softhca1* ]] || fail "env gave these devices: $devices"

# An inner run wakes the outer one, which then holds its node for as long as it lasts.
expect_status 125 "$SOFTHCA" run --fabric nested sh -c \
	'"$SOFTHCA" run --node 2 ibv_devices && "$SOFTHCA" run --link roce true' 2>"$TMP/err"
expect_match '^softhca: .*node 1' "$TMP/err"

# A conflict that arises only after the command has started still fails the run.
expect_status 125 "$SOFTHCA" run --fabric late "$SOFTHCA" run --link roce \
	sh -c 'ibv_devices; true' 2>"$TMP/err"
expect_match '^softhca: .*node 1' "$TMP/err"

wait_for has_agents 0 "$base/"
[[ ! -e $base ]] || fail "left behind: $(find "$base")"
