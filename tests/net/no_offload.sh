#!/bin/bash
# A kernel without segmentation offload for UDP, talking to one that has it.
# shellcheck source=tests/support/net.sh
source "$(dirname "$0")/../support/net.sh"

agent_answers() {
	"$SOFTHCA" status --fabric "$FABRIC" --json 2>/dev/null | grep -q nodes
}

sent_packets() {
	awk '$1 == "near:" { print $11 }' /proc/net/dev
}

join_by_veth 1500
LD_PRELOAD=$SOFTHCA_BUILD/tests/bin/libno_offload.so ASAN_OPTIONS=verify_asan_link_order=0 \
	"$SOFTHCA" agent --fabric "$FABRIC" &
wait_for agent_answers
pingpong rc -n 20 -s 102400 -m 1024 -c -e
# The interface would count a batch as one packet.
(($(sent_packets) >= 20 * 100)) || fail "only $(sent_packets) packets left, so some were batches"
checked_ping "$SERVER" -S 65535
