#!/bin/bash
# perftest, connected through librdmacm.
# shellcheck source=tests/support/cm.sh
source "$(dirname "$0")/../support/cm.sh"

measure() {
	serve "$@" -R -F -n 50
	call "$@" -R -F -n 50 "$SERVER"
	join_server
	expect_match '^ *[0-9]+ +50 +[0-9.]+' "$TMP/client.log"
}

for verb in send write read atomic; do
	by_turns measure "ib_${verb}_lat"
done
for verb in send write read atomic; do
	by_turns measure "ib_${verb}_bw"
done
by_turns measure ib_send_lat -c UD
by_turns measure ib_send_bw -e
