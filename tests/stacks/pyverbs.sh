#!/bin/bash
# A Python program, through rdma-core's own bindings.
# shellcheck source=tests/support/stacks.sh
source "$(dirname "$0")/../support/stacks.sh"

# Debian's bindings are for Debian's interpreter.
PYTHON=/usr/bin/python3
"$PYTHON" -c 'import pyverbs' 2>/dev/null || skip "pyverbs is not installed"

crossing $((3 * 4096)) call "$PYTHON" "$(dirname "$0")/programs/transfer.py"
expect_match '^send, write and read arrived$' "$TMP/client.log"
