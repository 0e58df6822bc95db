#!/bin/bash
# Stock programs between two fabrics on the loopback network, with no privilege at all.
ON_LOOPBACK=1
# shellcheck source=tests/support/net.sh
source "$(dirname "$0")/../support/net.sh"

use_network 127.0.0.2 127.0.0.3 127.0.0.2
stock_programs
# With events, perftest takes each send to complete before the reply to it arrives.
for type in RC XRC; do
	run_pair 2 ib_send_lat -F -e -n 2000 -c "$type"
done
