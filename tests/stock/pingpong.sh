#!/bin/bash
# rdma-core's example programs, polling and sleeping on events. xrc.sh has ibv_xsrq_pingpong.
# shellcheck source=tests/support/matrix.sh
source "$(dirname "$0")/../support/matrix.sh"

for kind in rc uc ud srq; do
	# More exchanges than receives, so that the queue is refilled.
	pingpong "$kind" -n 100 -r 40 -c
	pingpong "$kind" -n 100 -r 40 -c -e
done
pingpong rc -n 20 -s 1
pingpong rc -n 20 -s 100000 -m 256 -c
pingpong uc -n 20 -s 100000 -m "${NET_ROCE_MTU:-4096}" -c
