#!/bin/bash
# Latency and bandwidth, beside UCX and the machine's floor. With SOFTHCA_BENCH_PLOT=FILE, also a
# plot against the message size.

# shellcheck source=tests/support/lib.sh
source "$(dirname "$0")/../tests/support/lib.sh"
need ib_send_lat ucx_perftest taskset python3
(($(nproc) >= 2)) || skip "it takes two cores"

if [[ -n ${SOFTHCA_BENCH_PLOT:-} ]]; then
	python3 -B "$(dirname "$0")/speed.py" --plot "$SOFTHCA_BENCH_PLOT"
fi
python3 -B "$(dirname "$0")/speed.py"
