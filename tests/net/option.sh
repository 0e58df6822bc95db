#!/bin/bash
# What --net makes of a node, and what it refuses before the command starts.
# shellcheck source=tests/support/net.sh
source "$(dirname "$0")/../support/net.sh"

need ibv_devinfo
PORT=/sys/class/infiniband/softhca0/ports/1

run() {
	"$SOFTHCA" run --fabric "$FABRIC" "$@" >"$TMP/out" 2>&1
}

# refuses REGEX OPTION...
refuses() {
	expect_status 125 run "${@:2}" touch "$TMP/started"
	expect_match "$1" "$TMP/out"
	[[ ! -e $TMP/started ]] || fail "the command started: ${*:2}"
}

join_by_veth 1500
run --net near ibv_devinfo -v
expect_match 'link_layer:\s+Ethernet' "$TMP/out"
expect_match 'active_mtu:\s+1024' "$TMP/out"
for entry in '0\]:\s+fe80::1,' '1\]:\s+::ffff:10.79.0.1,' '3\]:\s+::ffff:10.79.0.1,' \
	'4\]:\s+fd79::1,'; do
	expect_match "GID\[ +$entry RoCE v2" "$TMP/out"
done
guid=$(grep node_guid "$TMP/out")
run --net fd79::1 ibv_devinfo -v
expect_match 'GID\[ +1\]:\s+fd79::1,' "$TMP/out"
[[ $(grep node_guid "$TMP/out") != "$guid" ]] || fail "two addresses have one GUID"
run --net near cat "$PORT/gid_attrs/ndevs/1"
expect_match '^near$' "$TMP/out"
run --net 10.79.0.1 ss -Hlun
[[ $(awk '{ print $4 }' "$TMP/out") == 10.79.0.1:4791 ]] || fail "bound: $(cat "$TMP/out")"
run --net ::1 ibv_devinfo
expect_match 'active_mtu:\s+4096' "$TMP/out"

echo "nested runs, env and shake"
run --net near "$SOFTHCA" run cat "$PORT/gid_attrs/ndevs/1"
expect_match '^near$' "$TMP/out"
run --net near "$SOFTHCA" run --node 2 cat "$PORT/gid_attrs/ndevs/1"
expect_match '^lo$' "$TMP/out"
(
	eval "$("$SOFTHCA" env --fabric "$FABRIC" --net near)"
	grep -qx near "$PORT/gid_attrs/ndevs/1"
) || fail "env did not put the node on the interface"
XDG_RUNTIME_DIR=$TMP "$SOFTHCA" shake -q -n 3 --net near grep -qx near "$PORT/gid_attrs/ndevs/1"

echo "refusals"
refuses 'no such interface.*near' --net nowhere
refuses 'not an address of this host' --net 10.79.0.2
refuses 'not an address of this host' --net 0.0.0.0
refuses 'InfiniBand cannot' --net near --link ib
refuses 'for one node' --net near --node 1,2
refuses 'too long' --net "$(printf %080d 0)"
ip link add name bare type veth peer name spare
refuses 'is down' --net bare
ip link set bare addrgenmode none
ip link set bare up
refuses 'no IP address' --net bare
ip link set bare mtu 300
ip address add 10.79.1.1/24 dev bare
refuses 'MTU of bare is 300' --net bare

echo "a live node"
start_side server 1 sh -c ": >'$TMP/held'; exec sleep $DEADLINE_SECONDS"
holder=$!
wait_for test -e "$TMP/held"
refuses 'in use with --net near' --link roce
refuses 'in use with --net near' --net 127.0.0.2
refuses 'node 1 of this fabric already has the address' --node 2 --net fd79::1
FABRIC=$TMP/other refuses 'port 4791 of 10.79.0.1 is in use' --net 10.79.0.1
expect_status 125 on_host "$NET_CLIENT_HOST" "$SOFTHCA" run --fabric "$FABRIC" --node 2 --net far \
	true 2>"$TMP/out"
expect_match 'another network namespace' "$TMP/out"

echo "the port is free with its last holder, though the fabric lives on"
run --node 2 --link roce sh -c "
	kill $holder
	until '$SOFTHCA' run --fabric '$TMP/other' --node 1 --net near true; do
		[ \$((tries += 1)) -lt 20 ] || exit 1
	done"
for fabric in "$FABRIC" "$TMP/other" "$FABRIC"; do
	FABRIC=$fabric run --net near ibv_devinfo
done
