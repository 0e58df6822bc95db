#!/bin/bash
# The stock programs that use XRC.
# shellcheck source=tests/support/matrix.sh
source "$(dirname "$0")/../support/matrix.sh"

# They name their domains by fixed files, which they leave behind for the next user to trip over.
for file in /tmp/xrc_domain /tmp/xrc_domain_server /tmp/xrc_domain_client; do
	if [[ ! -e $file ]]; then
		LEFTOVERS+=("$file")
	elif [[ ! -O $file ]]; then
		skip "the stock XRC programs need $file, which another user left behind"
	fi
done

pingpong xsrq -n 20
pingpong xsrq -n 20 -e

for verb in send write read atomic; do
	spread "ib_${verb}_lat" -F -n 50 -c XRC
	spread "ib_${verb}_bw" -F -n 50 -c XRC
	spread "ib_${verb}_bw" -F -n 50 -c XRC -b -q 8
done
