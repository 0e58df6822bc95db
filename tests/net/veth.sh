#!/bin/bash
# Stock programs between two namespaces, at an MTU of 1500, packet by packet.
# shellcheck source=tests/support/net.sh
source "$(dirname "$0")/../support/net.sh"

join_by_veth 1500
cut_batches_apart
stock_programs
