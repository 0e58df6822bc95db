#!/bin/bash
# Packets that the sender's own kernel refuses: too large for the route, or with no route.
# shellcheck source=tests/support/net.sh
source "$(dirname "$0")/../support/net.sh"
RECEIVER=127.0.8.1 SENDER=127.0.8.2
# shellcheck source=tests/support/two_sides.sh
source "$(dirname "$0")/../support/two_sides.sh"

ip route add local "$RECEIVER" dev lo table local mtu lock 800
two_sides routes
