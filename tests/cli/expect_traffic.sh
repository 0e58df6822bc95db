#!/bin/bash
# --expect-traffic fails a job whose programs sent nothing, and says how far they got.
# shellcheck disable=SC2016 # Inner shells expand what is in single quotes.
# shellcheck source=tests/support/gate.sh
source "$(dirname "$0")/../support/gate.sh"
need ibstat perfquery

# reached STAGE run|shake|observe ARGUMENT...
reached() {
	local status=3
	[[ $2 != shake ]] || status=1
	gate "$status" "$2" --expect-traffic "${@:3}"
	expect_findings 'select(.severity == "error") | [.id, .evidence.reached]' "[[\"no-traffic\", \"$1\"]]"
	expect_match 'error: no-traffic: no packet of ' err
}

for command in run observe; do
	reached nothing $command true
	reached opened $command "$GATED" open
	reached connected $command "$GATED" connect
	reached connected $command "$GATED" cm
	gate 0 $command --expect-traffic "$GATED" write
	gate 0 $command --expect-traffic "$GATED" cm-send
	gate 127 $command --expect-traffic ./missing
done
reached listed run "$GATED" list
reached opened shake "$GATED" open
expect_match 'run --private .* --expect-traffic' err
gate 0 shake --expect-traffic "$GATED" write
gate 0 run --expect-traffic --allow no-traffic true
gate 0 run --expect-traffic --allow no-traffic@true true
gate 3 run --expect-traffic --allow no-traffic@other true

# Neither management nor the set-up of a connection is a program's traffic.
reached listed run perfquery
for link in roce iwarp; do
	reached connected run --link $link "$GATED" cm
	gate 0 run --link $link --expect-traffic -v "$GATED" cm-send
	expect_match '^softhca: node 2 sent . packets .* and received 1 packets' err
done

# Runs inside count, on any fabric; other runs on the same nodes do not.
gate 0 run --expect-traffic "$SOFTHCA" run "$GATED" write
gate 0 run --expect-traffic "$SOFTHCA" run "$SOFTHCA" run --private "$GATED" write
reached opened run "$SOFTHCA" run --private "$GATED" open
gate 0 observe --expect-traffic "$SOFTHCA" observe "$SOFTHCA" observe "$GATED" write
reached connected observe "$SOFTHCA" observe "$GATED" connect
mkfifo other
"$SOFTHCA" run --fabric "$FABRIC" --node 1,2 --expect-traffic sh -c '"$0" open; echo >other; cat other' "$GATED" 2>err &
cat other
"$SOFTHCA" run --fabric "$FABRIC" --node 1,2 "$GATED" write
echo >other
expect_status 3 wait $!

# So does a server that outlives the command.
gate 0 run --expect-traffic sh -c '{ "$0" healthy & } | head -1' "$SUBJECT"
kill "$(sed -n 's/^ready //p' out)"

# The members of a multicast group only receive. Their port counts a packet once.
SOFTHCA_TEST_LINK=roce gate 0 run -v --link roce sh -c '"$0" multicast && "$SOFTHCA" status --json' "$GATED"
expect_match '^softhca: node 2 sent 0 packets \(0 bytes\) and received 2 packets' err
expect_json out '[.fabrics[0].nodes[].counters.received_packets] == [0, 1]'

# An agent that dies takes its counts and last findings along, which is no proof of anything.
lose_agent='"$0" write && kill -KILL "$("$SOFTHCA" status --json | jq .fabrics[0].agent.pid)"'
gate 3 run --expect-traffic sh -c "$lose_agent" "$GATED"
expect_findings '.evidence.reached' '["unknown"]'
gate 3 run --deny object-busy sh -c "$lose_agent" "$GATED"
expect_findings '.id' '["evidence-lost"]'
gate 3 run --strict sh -c "$lose_agent" "$GATED"
expect_findings '.id' '["evidence-lost"]'
gate 3 run --strict "$SOFTHCA" run --private sh -c "$lose_agent" "$GATED"
expect_findings '.id' '["evidence-lost"]'
gate 1 shake sh -c "$lose_agent" "$GATED"
expect_findings '.id' '["evidence-lost"]'
gate 0 run --strict --deny object-busy --allow evidence-lost sh -c "$lose_agent" "$GATED"
gate 0 run sh -c "$lose_agent" "$GATED"

# Three WRITEs with 1,000 bytes and 40 of headers and ICRC, and their ACKs.
for inner in '' '--node=1,2' --private; do
	gate 0 run -v ${inner:+"$SOFTHCA" run -q "$inner"} "$GATED" write
	expect_match '^softhca: node 1 sent 3 packets \(3120 bytes\) and received 3 packets \(84 bytes\)$' err
	expect_match '^softhca: node 2 sent 3 packets \(84 bytes\) and received 3 packets \(3120 bytes\)$' err
done
gate 0 shake -v --disturb late-cm "$GATED" write
expect_match '^softhca: node 1 sent 6 packets \(6240 bytes\)' err
gate 0 run -v true
expect_match '^softhca: node 2 sent 0 packets' err
gate 0 observe -v "$GATED" write
expect_match '^softhca: port 1 of softhca0 sent 3 packets \(31[0-9]{2} bytes\) and received 3 packets' err
