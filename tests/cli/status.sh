#!/bin/bash
# `softhca status`: its JSON, its tables, and --watch.
# shellcheck disable=SC2016 # jq expands what is in single quotes.
# shellcheck source=tests/support/subject.sh
source "$(dirname "$0")/../support/subject.sh"

need rping python3
unset NO_COLOR
out=$TMP/out

status() {
	"$SOFTHCA" status --fabric "$FABRIC" "$@" >"$out"
}

# holds FILTER: whether that is true of the fabric now.
holds() {
	status --json && [[ $(jq ".fabrics[0] | $1" "$out") == true ]]
}

expect() {
	holds "$1" || fail "not true: $1"$'\n'"in: $(head -c 4000 "$out")"
}

status
expect_match 'no device is in use' "$out"
status --json
expect_json "$out" '.schema == 1 and .fabrics == [] and .unreachable == []'
[[ ! -e $FABRIC ]] || fail "it started an agent"
"$SOFTHCA" status --fabric "$TMP/$ODD_NAME" >"$out"
expect_plain_text "$out"

cp "$SUBJECT" "$TMP/$ODD_NAME"
start_subject healthy --fabric "$FABRIC" "$TMP/$ODD_NAME" healthy
wait_for holds '.qps[0].send | .posted == 2 and .in_flight == 0 and .unpolled == 2'
expect_plain_text "$out"
expect_json "$out" --arg name "$ODD_SHOWN" --argjson pid "$PID" \
	'.fabrics[0].processes == [{pid: $pid, program: $name, waits: []}]'
[[ $(readlink "/proc/$(jq '.fabrics[0].agent.pid' "$out")/exe") == "$(realpath "$SOFTHCA")" ]] ||
	fail "that is not the agent's pid"
expect '.nodes | map([.node, .link, .lid, .port_state]) ==
	[[1, "ib", 1, "ACTIVE"], [2, "ib", 2, "ACTIVE"]]'
expect '.nodes[0].counters.sent_bytes >= 300 and (.nodes[0].gids[0].gid | startswith("fe80:"))'
expect '.qps as [$a, $b] | $a.type == "RC" and $a.state == "RTS" and $a.peer.qpn == $b.qpn and
	$a.peer.node == 2 and $a.peer.pid == $b.pid and $b.peer.qpn == $a.qpn and
	$a.send.next_psn == $b.receive.expected_psn and $a.counters.sent_packets == 3'
expect '.qps[1].receive | .capacity == 16 and .posted == 4 and .available == 2 and .unpolled == 2'
expect '.qps[1].receive.cq as $id | .cqs[] | select(.id == $id) | .unpolled == 2 and .armed == "no"'
peer=$(printf '0x%06x' "$(jq '.fabrics[0].qps[1].qpn' "$out")")

status
expect_plain_text "$out"
expect_match "^  0x[0-9a-f]{6} +1 .*\[$PID\] +RC +RTS +$peer +2 " "$out"
grep -qF "$ODD_SHOWN" "$out" || fail "the program's name is missing: $(cat "$out")"
on_terminal "$SOFTHCA" status --fabric "$FABRIC" >"$out"
expect_match $'\033\\[32mRTS\033\\[0m' "$out"
NO_COLOR=1 on_terminal "$SOFTHCA" status --fabric "$FABRIC" >"$out"
expect_plain_text "$out"

"$SOFTHCA" port --fabric "$FABRIC" 2 down
expect '.nodes[1] | .port_state == "DOWN" and .counters.link_downs == 1'
"$SOFTHCA" port --fabric "$FABRIC" 2 up

# On a terminal of 10 rows, --watch draws what fits over the last picture, and Ctrl-C ends it.
TERM=xterm timeout "$DEADLINE_SECONDS" python3 - "$SOFTHCA" status --fabric "$FABRIC" --watch <<'END'
import fcntl, os, pty, struct, sys, termios
pid, terminal = pty.fork()
if pid == 0:
    fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", 10, 80, 0, 0))
    os.execv(sys.argv[1], sys.argv[1:])
shown = b""
while shown.count(b"\033[J") < 2:
    shown += os.read(terminal, 65536)
os.write(terminal, b"\x03")
assert os.waitpid(pid, 0)[1] == 0
picture = shown.split(b"\033[H")[2]
assert b"Nodes" in picture and b"more lines" in picture and picture.count(b"\n") < 10, picture
END
stop_subject

SOFTHCA_TEST_LINK=roce start_subject stuck --fabric "$FABRIC" --link roce "$SUBJECT" stuck
wait_for holds '.qps | any(.send.waits_for == "receive" and .send.in_flight == 1 and
	.counters.retransmissions > 0 and .peer.gid != null)'
expect '.nodes[0] | .link == "roce" and .lid == null and any(.gids[]; .gid == "::ffff:127.0.0.1")'
expect '(.srqs | map(.id) | sort) == (.qps | map(.receive.srq) | sort) and .srqs[0].available == 0'
stop_subject

start_subject crowd --fabric "$FABRIC" "$SUBJECT" crowd
expect '.qps | map(.qpn) | unique | length == 10000'
status
(($(grep -c ' RESET ' "$out") == 10000)) || fail "the table lacks queue pairs"
stop_subject

start_side server 2 rping -s -a 127.0.0.2 -p 7000
server=$!
wait_for holds '.cm_listeners | map([.address, .port, .port_space, .node, .program]) ==
	[["127.0.0.2", 7000, "tcp", 2, "rping"]]'
start_side client 1 rping -c -a 127.0.0.2 -p 7000
client=$!
wait_for holds '.cm_connections | map(.state) == ["established", "established"]'
expect '.cm_connections | sort_by(.node) as [$a, $b] | $a.peer.address == "127.0.0.2" and
	$a.peer.port == 7000 and $a.peer.qpn == $b.qpn and $b.peer.port == $a.port'
wait_for holds 'any(.processes[].waits[]; .for == "cq_event")'
status
expect_match '^  127\.0\.0\.2 +tcp/7000 +2 +rping\[[0-9]+\]$' "$out"

# A watcher sees the agent go, and does not hold it back.
"$SOFTHCA" status --fabric "$FABRIC" --watch --json >"$TMP/watch" &
watcher=$!
wait_for test -s "$TMP/watch"
kill "$client" "$server"
wait_for grep -q '"fabrics":\[\]' "$TMP/watch"
kill -INT "$watcher"
wait "$watcher"
expect_json "$TMP/watch" -s 'all(.schema == 1) and (first.fabrics | length) == 1'
(($(jq -s length "$TMP/watch") == $(wc -l <"$TMP/watch"))) || fail "not one object a line"
