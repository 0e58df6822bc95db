#!/bin/bash
# On a host that has a card, a program under softhca sees only softhca0.
# shellcheck source=tests/support/lib.sh
source "$(dirname "$0")/../support/lib.sh"
need ibv_devices ibstat unshare
unshare -Urm true 2>/dev/null || skip "user namespaces are not allowed here"

# shellcheck disable=SC2016 # the inner shell expands them
unshare -Urm bash -ec '
	mount -t tmpfs none /sys/class
	mkdir -p /sys/class/infiniband/mlx5_0 /sys/class/infiniband_verbs/uverbs7
	"$SOFTHCA" run --fabric "$1" -- sh -c "ibv_devices; ibstat -l; ls /sys/class/infiniband*"
' _ "$FABRIC" >"$TMP/out"
[[ $(grep -c softhca0 "$TMP/out") == 3 ]] || fail "softhca0 is missing from: $(<"$TMP/out")"
if grep -E 'mlx5_0|uverbs7' "$TMP/out"; then
	fail "the host's card shows"
fi
