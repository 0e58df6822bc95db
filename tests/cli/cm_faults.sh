#!/bin/bash
# rping -V while the connection manager's packets are lost, repeated or late.
set -- ib direct
# shellcheck source=tests/support/cm.sh
source "$(dirname "$0")/../support/cm.sh"

need rping

# Each loss costs a time-out of seconds, so the cases run side by side, on a fabric each.
ping_with() {
	TMP=$TMP/$1
	FABRIC=$TMP/fabric
	NODES=2
	mkdir "$TMP"
	serve rping -s -V -C 5 -a 127.0.0.2
	VARIANT=(--fault "$1")
	# shellcheck disable=SC2016 # The inner shell expands it.
	call sh -c 'rping -c -v -V -C 5 -a 127.0.0.2 && "$SOFTHCA" fault list'
	expect_match '^ping data: rdma-ping-4: ' "$TMP/client.log"
	expect_match ': hit [1-9]' "$TMP/client.log"
	join_server
}

cases=()
for rule in drop,kind=cm,nth={1,2,3} duplicate,kind=cm delay=5ms,kind=cm; do
	ping_with "$rule" &
	cases+=($!)
done
for job in "${cases[@]}"; do
	wait "$job"
done
