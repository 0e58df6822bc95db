#!/bin/bash
# Stock programs between two namespaces, at an MTU of 9000, with batches left whole.
# shellcheck source=tests/support/net.sh
source "$(dirname "$0")/../support/net.sh"

join_by_veth 9000
stock_programs
