#!/bin/bash
# fio's rdma engine, with each of its verbs.
# shellcheck source=tests/support/stacks.sh
source "$(dirname "$0")/../support/stacks.sh"

need fio
JOB=(--ioengine=rdma --port=8998 --bs=64k --size=1m --thread)

# fio has no flow control and no RNR retries, so the server posts a receive for every block at once.
transfer() {
	serve fio --name=server "${JOB[@]}" --rw=read --iodepth=16
	call fio --name=client "${JOB[@]}" --rw=write --hostname="$SERVER" --verb="$1"
	join_server
	expect_match 'io=1024KiB' "$TMP/client.log"
}

for verb in write read send; do
	crossing 1048576 transfer "$verb"
done
