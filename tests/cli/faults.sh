#!/bin/bash
# Injected faults: each kind of rule, what it leaves in captures, counters and findings.
# shellcheck disable=SC2016 # The inner shells expand their own arguments.
# shellcheck source=tests/support/subject.sh
source "$(dirname "$0")/../support/subject.sh"

need tshark
ORDEAL=$SOFTHCA_BUILD/tests/bin/ordeal
REPORT=$TMP/report

run() {
	"$SOFTHCA" run -q --fabric "$FABRIC" --node 1,2 --report "$REPORT" "$@"
}

# arrives EXPECTED RUN_ARGUMENT...: which of six UC messages do.
arrives() {
	local got
	got=$(run "${@:2}" "$ORDEAL" unreliable 6)
	[[ ${got% } == "$1" ]] || fail "'$got' arrived, not '$1', with ${*:2}"
	expect_healthy "$REPORT"
}

# refused WORD RULE
refused() {
	expect_status 125 run --fault "$2" true 2>"$TMP/said"
	expect_match "$1" "$TMP/said"
}

# finds ID RULE_REGEX RUN_ARGUMENT...
finds() {
	run "${@:3}" 2>"$TMP/said" || fail "$(cat "$TMP/said")"
	expect_json "$REPORT" -s --arg id "$1" --arg rule "injected fault '$2'" \
		'map(select(.severity == "error")) | length > 0 and
		all(.id == $id and (tostring | test($rule)))'
}

refused "at 'dorp=5%'" dorp=5%
refused "at 'drop=0.05'" drop=0.05
refused "at 'kind=akc'" drop,kind=akc
refused "at 'delay=5'" delay=5
refused "at 'nth=0'" drop,nth=0
refused "at 'node=255'" drop,node=255
refused "fault add" remove,node=1

arrives "1 2 4 5 6" --fault drop,nth=3
arrives "1 2 4 5 6" --fault $' Drop, kind = SEND+ack, node=2, qp=1, nth=3,\r\n'
arrives "1 2 3 4 5 6" --fault 'drop,kind=write;drop,node=3;drop,qp=3;drop=0%'
arrives "1 3 4 5 6" --fault corrupt,nth=2
arrives "1 2 2 3 4 5 6" --fault duplicate,nth=2
arrives "1 2 3 4 5 6" --fault delay=2ms,p=50%
# An inner run meets the outer one's rule once, on this fabric or another.
arrives "1 3 4 5 6" --fault drop,nth=2 "$SOFTHCA" run --private
run --fault drop,nth=2 "$SOFTHCA" run "$SOFTHCA" fault list >"$TMP/list"
[[ $(grep -c '^drop,nth=2: ' "$TMP/list") == 1 ]] || fail "inherited: $(cat "$TMP/list")"

lossy() {
	run --seed "$1" --fault drop=50% "$ORDEAL" unreliable 14
}
first=$(lossy 1)
[[ $first == "$(lossy 1)" ]] || fail "one seed hit different packets"
[[ $first != "$(lossy 2)" ]] || fail "two seeds hit the same packets"

# The ACK of the first SEND and the second SEND are each sent twice.
run --pcap "$TMP/pcap" --fault 'drop,kind=ack,nth=1;corrupt,kind=send,nth=3' sh -c \
	'"$1" sends 2 && "$2" status --json >"$3" &&
	cat /sys/class/infiniband/softhca1/ports/1/counters/port_rcv_errors' \
	sh "$ORDEAL" "$SOFTHCA" "$TMP/status" >"$TMP/errors"
expect_healthy "$REPORT"
expect_match '^1$' "$TMP/errors"
expect_json "$TMP/status" \
	'.fabrics[0].nodes[1].counters | .send_discards == 1 and .receive_errors == 1'
tshark -r "$TMP/pcap" -Y 'infiniband.bth.opcode == 4' -T fields -e infiniband.invariant.crc \
	2>/dev/null | uniq -c | awk '{ printf "%s", $1 }' >"$TMP/checksums"
expect_match '^211$' "$TMP/checksums"

finds packet-loss drop --fault drop "$ORDEAL" starve
finds packet-loss corrupt,kind=ack --fault corrupt,kind=ack "$ORDEAL" starve
finds packet-loss delay=30s --fault delay=30s "$ORDEAL" starve
finds bad-key drop,nth=1 --fault drop,nth=1 "$ORDEAL" bad-key
finds packet-loss part=2:1 "$ORDEAL" part
finds peer-not-ready 'error,qp=0x.*' "$ORDEAL" error
finds link-down remove,node=2 "$ORDEAL" remove

# From outside, a rule reaches the live runs, and not the next.
start_subject live --fabric "$FABRIC" "$SUBJECT" healthy
"$SOFTHCA" fault add drop --fabric "$FABRIC"
run "$ORDEAL" sends 1
"$SOFTHCA" fault list --fabric "$FABRIC" >"$TMP/list"
expect_match '^drop: hit 0 of 0 ' "$TMP/list"
expect_status 125 "$SOFTHCA" fault add error,qp=9 --fabric "$FABRIC"
"$SOFTHCA" fault clear --fabric "$FABRIC"
[[ -z $("$SOFTHCA" fault list --fabric "$FABRIC") ]] || fail "a rule outlived clear"
stop_subject

operations=10000
if [[ ${SOFTHCA_TEST_FULL:-} == 1 ]]; then
	operations=1000000
fi
run --seed 1 --fault drop=5% --fault duplicate=5% --fault reorder=5% sh -c \
	'"$1" soak "$2" && "$3" fault list' sh "$ORDEAL" "$operations" "$SOFTHCA" | tee "$TMP/list"
expect_healthy "$REPORT"
[[ $(grep -Ec ': hit [0-9]{4,} ' "$TMP/list") == 3 ]] || fail "too few packets were hit"
