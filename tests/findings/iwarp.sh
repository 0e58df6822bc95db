#!/bin/bash
# Mistakes on iWARP: two runs on one fabric, two fabrics on loopback, and a foreign peer.
# shellcheck source=tests/support/lib.sh
source "$(dirname "$0")/../support/lib.sh"

# The cases use the ports from two below this one to twelve above.
ports_are_free() {
	local near
	port=$(free_port)
	for ((near = port - 2; near <= port + 12; near++)); do
		! is_listening "$near" || return 1
	done
}
wait_for ports_are_free
jobs=()

# side ROLE SERVER_ADDRESS fabric|network OPTION...
side() {
	local name=$TMP/$1-$3
	SOFTHCA_TEST_REPORT=$name.jsonl timeout -k 5 "$DEADLINE_SECONDS" \
		"$SOFTHCA" run --link iwarp --report "$name.jsonl" "${@:4}" -- \
		"$SOFTHCA_BUILD/tests/bin/iwarp_sides" "$1" "$2" "$port" "$3" >"$name.log" 2>&1 &
	jobs+=($!)
}

side server 127.0.0.2 fabric --fabric "$FABRIC" --node 2
side server 127.0.8.21 network --fabric "$FABRIC-server" --net 127.0.8.21
side alone 127.0.8.23 network --fabric "$FABRIC-alone" --net 127.0.8.23
server_listens() {
	"$SOFTHCA" status --fabric "$FABRIC" 2>&1 | grep -w "$port" >/dev/null
}
wait_for server_listens
side client 127.0.0.2 fabric --fabric "$FABRIC" --node 1
side client 127.0.8.21 network --fabric "$FABRIC-client" --net 127.0.8.22

status=0
for job in "${jobs[@]}"; do
	wait "$job" || status=$?
done
tail -n 200 "$TMP"/*.log
((status == 0)) || fail "a side exited $status"
