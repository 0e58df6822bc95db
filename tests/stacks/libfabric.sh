#!/bin/bash
# libfabric's verbs provider with each type of endpoint, data checked.
# shellcheck source=tests/support/stacks.sh
source "$(dirname "$0")/../support/stacks.sh"

need fi_pingpong
libfabric_tests
