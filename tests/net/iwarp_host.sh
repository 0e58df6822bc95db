#!/bin/bash
# Stock programs on iWARP, between two nodes of one fabric.
# shellcheck source=tests/support/cm.sh
source "$(dirname "$0")/../support/cm.sh" iwarp direct
# shellcheck source=tests/support/iwarp.sh
source "$(dirname "$0")/../support/iwarp.sh"

NODES=2 SERVER=127.0.0.2
iwarp_programs 0.0.0.0 send write read
