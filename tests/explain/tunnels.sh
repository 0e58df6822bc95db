#!/bin/bash
# A capture gives the same findings in every tunnel, and what a tunnel hides is said to be unread.
# shellcheck source=tests/support/lib.sh
source "$(dirname "$0")/../support/lib.sh"
# shellcheck source=tests/support/captures.sh
source "$(dirname "$0")/../support/captures.sh"
need python3 editcap mergecap tshark
mkdir "$TMP/plain"
for capture in "$TESTS"/captures/rxe-*.pcap "$TESTS"/captures/iwarp/siw-*.pcap; do
	editcap -F pcap "$capture" "$TMP/plain/${capture##*/}"
done
python3 -B "$TESTS/explain/wrap.py" "$TMP" "$TMP"/plain/*

# explain CAPTURE: sets STATUS, and FINDINGS in full.
explain() {
	STATUS=0
	FINDINGS=$("$SOFTHCA" explain --json "$1" 2>"$TMP/remarks") || STATUS=$?
}

# The last remarks, on one line.
said() {
	tr -s ' \n' ' ' <"$TMP/remarks"
}

shopt -s extglob
for capture in "$TMP"/plain/*; do
	forms=$TMP/${capture##*/}
	explain "$capture"
	status=$STATUS findings=$FINDINGS
	for form in "$forms"/whole/*; do
		explain "$form"
		[[ $STATUS == "$status" && $FINDINGS == "$findings" ]] ||
			fail "$form gives $STATUS and '$FINDINGS', not $status and '$findings'"
	done
	for form in "$forms"/unread/*; do
		explain "$form"
		[[ $STATUS != 0 && -z $FINDINGS && $(said) == *"left out"* ]] ||
			fail "$form gives $STATUS and: $(said)"
	done
	[[ $capture == */rxe-* ]] || continue
	for form in "$forms"/cut/* "$forms/rewritten"; do
		explain "$form"
		[[ $STATUS == "$status" && $FINDINGS == "$findings" ]] || fail "$form gives '$FINDINGS'"
	done
done

# tshark reads the port that was sent from the original.
explain "$TMP/rxe-remote-access-error.pcap/rewritten"
[[ $(said) =~ port\ was\ rewritten\ \(([0-9]+)\ to\ 1234\) && $(said) != *"final checksum"* ]] ||
	fail "a rewritten port gives: $(said)"
port=${BASH_REMATCH[1]}
tshark -r "$TMP/plain/rxe-remote-access-error.pcap" -T fields -e udp.srcport >"$TMP/ports" 2>/dev/null
expect_match "^$port\$" "$TMP/ports"

# tshark must be told of pseudowires, an old VLAN type and Linux's port. It leaves IP in ERSPAN III
# as data, with no preference or decode-as for that, so a script hands those bytes to its IP dissector.
cat >"$TMP/erspan.lua" <<-'END'
	local frame_type, data = Field.new("erspan.ft"), Field.new("data.data")
	local inner = Proto("erspan_ip", "IP in ERSPAN III")
	function inner.dissector(_, info, tree)
		if frame_type() and frame_type().value == 2 and data() then
			Dissector.get("ip"):call(data().range:tvb(), info, tree)
		end
	end
	register_postdissector(inner)
END
COMPARED='*'
if ((EUID == 0)) || [[ $(tshark -v 2>/dev/null | tr '\n' ' ') != *"with Lua"* ]]; then
	skip_part "tshark runs no Lua here, and reads no IP in ERSPAN III without"
	COMPARED='!(erspan-iii-ip)'
fi

# dissect FORMS OPTION...: tshark's fields for the captures that match, one after the other.
dissect() {
	# shellcheck disable=SC2086
	mergecap -a -F pcap -w "$TMP/all" "$TMP"/$1/whole/$COMPARED
	tshark -r "$TMP/all" -X "lua_script:$TMP/erspan.lua" -d udp.port==8472,vxlan \
		-d ethertype==0x9200,vlan \
		-d mpls.label==301,pwethcw -d mpls.label==302,pwethnocw -T fields "${@:2}" 2>/dev/null
}

dissect 'rxe-*' -Y infiniband.bth -e infiniband.bth.psn >"$TMP/psns"
[[ -s $TMP/psns ]] || fail "tshark finds no RDMA"
"$SOFTHCA_BUILD/tests/bin/frames" "$TMP/all" | sed -n 's/^frame psn=\([0-9]*\).*/\1/p' |
	diff -q "$TMP/psns" - || fail "tshark finds other packets in the tunnels"

# A line for each form of each iWARP capture: its TCP segments, and its MPA greetings and frames.
dissect 'siw-*' -Y tcp -e tcp.stream -e iwarp_mpa.rev -e iwarp_mpa.ulpdulength |
	awk -F '[\t,]' '{ segments[$1]++; for (i = 2; i <= NF; i++) units[$1] += $i != "" }
		END { for (s = 0; s in segments; s++) print segments[s], units[s] }' >"$TMP/theirs"
# shellcheck disable=SC2231
for form in "$TMP"/siw-*/whole/$COMPARED; do
	{ "$SOFTHCA" explain "$form" || (($? == 1)); } | tr -s ' \n' ' ' | awk '{
		for (i = 1; i < NF; i++) {
			if ($(i + 1) == "RDMA" && !segments) segments = $i
			if ($i == "->" || $i == "<-") units += $(i + 1)
		}
		print segments, units + 0
	}'
done >"$TMP/ours"
expect_match '^26 16$' "$TMP/ours"
diff "$TMP/theirs" "$TMP/ours" || fail "tshark counts other iWARP packets in the tunnels"
