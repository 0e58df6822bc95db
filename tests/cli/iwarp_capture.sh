#!/bin/bash
# --pcap on iWARP: each end's file holds the whole connection once, and tshark accepts all of it.
# shellcheck source=tests/support/lib.sh
source "$(dirname "$0")/../support/lib.sh"
need rping tshark mergecap
cd "$TMP"
PING=(rping -V -C 2 -S 40001)

# record NAME OPTION... -- COMMAND...
record() {
	timeout -k 5 "$DEADLINE_SECONDS" "$SOFTHCA" run --link iwarp --pcap "$1.pcap" "${@:2}"
}

# converse NAME ADDRESS SERVER_OPTIONS CLIENT_OPTIONS
# shellcheck disable=SC2086 # The options are lists of words.
converse() {
	local port server
	port=$(free_port)
	record "$1-server" $3 -- "${PING[@]}" -s -a "$2" -p "$port" &
	server=$!
	wait_for record "$1-client" $4 -- "${PING[@]}" -c -a "$2" -p "$port"
	wait "$server"
}

converse ipv4 127.0.0.2 "--fabric $FABRIC --node 2" "--fabric $FABRIC --node 1"
converse ipv6 ::1 "--fabric $FABRIC" "--fabric $FABRIC"
converse net 127.0.0.3 "--fabric $FABRIC-a --net 127.0.0.3" "--fabric $FABRIC-b --net 127.0.0.4"
for file in *-server.pcap *-client.pcap; do
	"$SOFTHCA" explain "$file" | tr -s ' \n' ' ' >told
	expect_match '2 WRITEs, 2 READs.* 1 conversation, .* 0 retransmissions.*in these packets $' told
done

record refused -- "${PING[@]}" -c -a 127.0.0.1 2>/dev/null && fail "nobody listens, yet it connected"
"$SOFTHCA" explain refused.pcap >told
expect_match 'note: cm-no-listener' told
mergecap -a -w all.pcapng ./*-server.pcap refused.pcap
tshark -r all.pcapng -o tcp.check_checksum:TRUE -o ip.check_checksum:TRUE \
	-o tcp.try_heuristic_first:TRUE --disable-protocol rpcordma -V >dissected 2>/dev/null
! grep -E 'Malformed|Bad CRC|incorrect|Expert Info \((Error|Warning)' dissected | grep -v RST ||
	fail "tshark objects to the above"
# rping's 8 SENDs and 2 READ requests, 4 long messages in two frames each, and the ready message.
(($(grep -c 'Good CRC32' dissected) == 3 * 19)) || fail "$(grep -c 'Good CRC32' dissected) good CRCs"
(($(grep -c 'Flags: 0x012 (SYN, ACK)' dissected) == 3)) || fail "not three handshakes"
(($(grep -c 'Flags: 0x011 (FIN, ACK)' dissected) >= 3)) || fail "a connection has no FIN"
