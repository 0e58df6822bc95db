#!/bin/bash
# UCX with its verbs transports alone: tag matching, put, get and atomics.
# shellcheck source=tests/support/stacks.sh
source "$(dirname "$0")/../support/stacks.sh"

need ucx_perftest
ucx_tests ucp_put_bw
