#!/bin/bash
# ibv_devices and ibv_devinfo describe each adapter.
# shellcheck source=tests/support/matrix.sh
source "$(dirname "$0")/../support/matrix.sh"
need ibv_devices ibv_devinfo

describe() {
	"$SOFTHCA" run --private --node 1,7 "${VARIANT[@]}" --strict --report "$TMP/report" -- "$@" \
		>"$TMP/out"
	expect_healthy "$TMP/report"
}

describe ibv_devices
expect_match 'softhca0\s+[0-9a-f]{16}' "$TMP/out"
expect_match 'softhca1\s+[0-9a-f]{16}' "$TMP/out"

describe ibv_devinfo -v
[[ $(grep -c 'state:.*PORT_ACTIVE' "$TMP/out") == 2 ]] || fail "not two active ports"

describe ibv_devinfo -v -d softhca1
expect_match 'hca_id:\s+softhca1' "$TMP/out"
expect_match 'phys_state:\s+LINK_UP' "$TMP/out"
expect_match 'atomic_cap:\s+ATOMIC_HCA' "$TMP/out"
expect_match 'GID\[ *0\]:\s+fe80:' "$TMP/out"
if [[ $LINK == ib ]]; then
	expect_match 'link_layer:\s+InfiniBand' "$TMP/out"
	expect_match 'port_lid:\s+7$' "$TMP/out"
else
	expect_match 'link_layer:\s+Ethernet' "$TMP/out"
	expect_match 'GID\[ *1\]:\s+::ffff:127\.0\.0\.7, RoCE v2' "$TMP/out"
	expect_match 'GID\[ *3\]:\s+::ffff:127\.0\.0\.7, RoCE v2' "$TMP/out"
fi
