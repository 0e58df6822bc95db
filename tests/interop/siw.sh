#!/bin/bash
# Stock programs between softhca and the kernel's Soft-iWARP, in both roles, in one boot.
# usage: siw.sh [short]
# shellcheck source=tests/interop/support/vm.sh
source "$(dirname "$0")/support/vm.sh"

[[ ${1:-} != short ]] || skip "siw has no short form: its module must be built first"
in_both_roles rping -V -C 10 -S 20000
for verb in write read send; do
	in_both_roles "ib_${verb}_bw" -F -n 50 -R
done
run_cases siw iwarp
