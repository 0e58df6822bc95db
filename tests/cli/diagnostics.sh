#!/bin/bash
# ibstat, ibstatus, perfquery, smpquery and sysfs tell the truth about ports and their traffic.
# shellcheck source=tests/support/lib.sh
source "$(dirname "$0")/../support/lib.sh"

PATH=$PATH:/usr/sbin
need ibstat ibstatus perfquery smpquery ibv_rc_pingpong
if (($# == 0)); then
	for link in ib roce; do
		"$SOFTHCA" run --private --node 5,9 --link $link -- bash "$0" $link
	done
	exit
fi
link=$1
class=/sys/class/infiniband

# counter DEVICE NAME
counter() {
	cat "$class/softhca$1/ports/1/counters/$2"
}

# expect_counter DEVICE NAME VALUE
expect_counter() {
	(($(counter "$1" "$2") == $3)) || fail "$2 of softhca$1 is $(counter "$1" "$2"), not $3"
}

# shows COMMAND...: keeps the output for `field` and expect_match.
shows() {
	"$@" >"$TMP/out" || fail "$* failed"
}

# field NAME VALUE
field() {
	expect_match "^$1:\.*$2\$" "$TMP/out"
}

guid=$(tr -d : <$class/softhca1/node_guid)
shows ibstat softhca1
expect_match "Node GUID: 0x$guid" "$TMP/out"
expect_match 'State: Active' "$TMP/out"
expect_match 'Rate: 100$' "$TMP/out"
if [[ $link == ib ]]; then
	expect_match 'Base lid: 9$' "$TMP/out"
else
	expect_match 'Link layer: Ethernet' "$TMP/out"
fi
shows ibstatus softhca1
expect_match 'phys state:\s+5: LinkUp' "$TMP/out"

# Each way: 10 messages of 4 packets, and an acknowledgement for each of the other side's.
port=$(free_port)
pingpong=(ibv_rc_pingpong -n 10 -s 4096 -m 1024 -p "$port")
[[ $link == ib ]] || pingpong+=(-g 1)
"${pingpong[@]}" -d softhca0 &
wait_for_port "$port"
"${pingpong[@]}" -d softhca1 127.0.0.1
wait $!
for device in 0 1; do
	expect_counter $device port_xmit_packets 50
	expect_counter $device port_rcv_packets 50
	expect_counter $device port_rcv_errors 0
	expect_counter $device port_xmit_discards 0
done
expect_counter 1 port_rcv_data "$(counter 0 port_xmit_data)"
[[ $link == ib ]] || exit 0

shows smpquery nodeinfo 9
field Guid "0x$guid"
shows smpquery nodedesc 9
expect_match 'softhca node 9$' "$TMP/out"
shows smpquery -D portinfo 0
field Lid 5
field LinkState Active
field LinkWidthActive 4X
shows smpquery pkeys 9
expect_match '0xffff 0x8001 0x8002 0x7fff' "$TMP/out"
expect_counter 1 port_rcv_packets 50

# perfquery asks for ClassPortInfo first: two requests have arrived, and one reply has left.
shows perfquery 9 1
field PortRcvPkts 52
field PortXmitPkts 51
shows perfquery -x 9 1
field PortRcvPkts 54
field PortXmitPkts 53
field PortRcvData "$(counter 1 port_rcv_data)"
shows perfquery
expect_match '^# Port counters: Lid 5 port 1' "$TMP/out"

# A mask resets PortRcvPkts alone.
perfquery -R 9 1 0x8000
expect_counter 1 port_rcv_packets 0
expect_counter 1 port_xmit_packets 56
"$SOFTHCA" port 9 down
expect_status 255 perfquery -t 20 9 1
"$SOFTHCA" port 9 up
shows perfquery 9 1
field LinkDownedCounter 1
perfquery -x -R 9 1
expect_counter 1 port_xmit_packets 1
expect_counter 1 link_downed 1
perfquery -R 9 1
expect_counter 1 link_downed 0
expect_counter 1 port_rcv_data 0

expect_status 255 perfquery 9 2
expect_status 255 perfquery -t 20 77 1
