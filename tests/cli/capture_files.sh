#!/bin/bash
# Where `run --pcap` writes: a slow pipe, a full disk, a crash, and a command with no traffic.
# shellcheck source=tests/support/lib.sh
source "$(dirname "$0")/../support/lib.sh"
need capinfos ibv_rc_pingpong

# Runs 100 exchanges of 64 packets each way: 12,800 packets and 200 ACKs, 13 MB.
cat >"$TMP/traffic" <<END
source "$(cd "$(dirname "$0")" && pwd)/../support/lib.sh"
port=\$(free_port)
ibv_rc_pingpong -n 100 -s 65536 -p \$port >/dev/null &
wait_for_port \$port
ibv_rc_pingpong -n 100 -s 65536 -p \$port 127.0.0.1 >/dev/null
wait \$!
END

capture() {
	"$SOFTHCA" run --private --strict --pcap "$1" -- "${@:2}" 2>"$TMP/log" || {
		local status=$?
		cat "$TMP/log" >&2
		return "$status"
	}
}

packets_in() {
	capinfos -TrMc "$1" | cut -f2
}

capture "$TMP/empty.pcap" true
[[ $(packets_in "$TMP/empty.pcap") == 0 ]] || fail "a command with no traffic leaves no valid file"

expect_status 125 capture "$TMP/missing/file" true
expect_match 'cannot write the capture' "$TMP/log"

mkfifo "$TMP/pipe"
dd if="$TMP/pipe" of="$TMP/piped.pcap" bs=512 status=none &
capture "$TMP/pipe" bash "$TMP/traffic"
wait $!
[[ $(packets_in "$TMP/piped.pcap") == 13000 ]] || fail "a slow reader lost packets"

head -c 100000 "$TMP/pipe" >/dev/null &
capture "$TMP/pipe" bash "$TMP/traffic"
[[ $(grep -c 'reader has gone' "$TMP/log") == 1 ]] || fail "not one message: $(<"$TMP/log")"

capture /dev/full bash "$TMP/traffic"
[[ $(grep -c 'No space left' "$TMP/log") == 1 ]] || fail "not one message: $(<"$TMP/log")"

# shellcheck disable=SC2016 # the inner shell expands them
expect_status 137 capture "$TMP/crash.pcap" bash -c 'bash "$0"; kill -KILL $$' "$TMP/traffic"
[[ $(packets_in "$TMP/crash.pcap") == 13000 ]] || fail "a crash lost packets"

unshare -Urm true 2>/dev/null || skip "a small disk needs user namespaces"
mkdir "$TMP/disk"
# shellcheck disable=SC2016
unshare -Urm bash -ec 'mount -t tmpfs -o size=1m none "$0/disk"
	"$SOFTHCA" run --fabric "$0/fabric" --pcap "$0/disk/file" -- bash "$0/traffic"
	cp "$0/disk/file" "$0/cut.pcap"' "$TMP" 2>"$TMP/log"
[[ $(grep -c 'No space left' "$TMP/log") == 1 ]] || fail "not one message: $(<"$TMP/log")"
count=$(packets_in "$TMP/cut.pcap") || fail "the file does not end with a whole record"
((count > 500)) || fail "only $count packets were kept"
