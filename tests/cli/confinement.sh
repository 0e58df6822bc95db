#!/bin/bash
# Data crosses where process_vm_* is forbidden, and between PID namespaces that share a fabric.
# shellcheck source=tests/support/lib.sh
source "$(dirname "$0")/../support/lib.sh"

need unshare ibv_rc_pingpong

# pingpong WRAPPER...: each side runs under a wrapper of its own, and checks what it receives.
pingpong() {
	local port server
	port=$(free_port)
	local side=("$@" "$SOFTHCA" run --fabric "$FABRIC" --strict
		ibv_rc_pingpong -c -e -s 65536 -n 20 -p "$port")
	"${side[@]}" >"$TMP/server.log" 2>&1 &
	server=$!
	wait_for listens_or_ended "$port" "$server"
	"${side[@]}" 127.0.0.1 >"$TMP/client.log" 2>&1 || fail "$*: $(cat "$TMP"/*.log)"
	wait "$server" || fail "$*: $(cat "$TMP"/*.log)"
	if grep 'invalid data' "$TMP"/*.log; then
		fail "wrong data under $*"
	fi
}

# EPERM, which is Docker's answer, and ENOSYS. The agent inherits the filter.
for error in 1 38; do
	FABRIC=$TMP/fabric-$error pingpong "$SOFTHCA_BUILD/tests/bin/confined" "$error"
done

unshare -Urpf --mount-proc true 2>/dev/null || skip "cannot make a PID namespace"
# An agent that a run starts would die with that run's namespace.
"$SOFTHCA" agent --fabric "$FABRIC" 2>"$TMP/agent.err" &
wait_for grep -qs 'agent ready' "$TMP/agent.err"
pingpong unshare -Urpf --kill-child --mount-proc
