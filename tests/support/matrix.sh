# shellcheck shell=bash
# Sourced by the tests of stock programs, whose arguments are the link and the mode.
# shellcheck source=tests/support/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

LINK=$1
use_variant "$1" "$2"

# The pingpongs send no GRH unless they are given a GID index, and RoCE needs one.
PINGPONG_GID=()
variant_number=0
if [[ $LINK == roce ]]; then
	PINGPONG_GID=(-g 1)
	variant_number=1
fi
if [[ $2 == debug ]]; then
	variant_number=$((variant_number + 2))
fi
turn=0

# always COMMAND...: a server and its client, in each variant, on one node or two by turns.
# SOFTHCA_TEST_FULL=1 runs both.
always() {
	need "$1"
	turn=$((turn + 1))
	if [[ ${SOFTHCA_TEST_FULL:-} == 1 && -z ${NET_SERVER:-} ]]; then
		run_pair 1 "$@"
		run_pair 2 "$@"
	else
		run_pair $((1 + (turn / 4 + variant_number) % 2)) "$@"
	fi
}

# spread COMMAND...: the same, but only in one variant of the four, unless SOFTHCA_TEST_FULL=1.
spread() {
	if [[ ${SOFTHCA_TEST_FULL:-} == 1 ]] || ((turn % 4 == variant_number)); then
		always "$@"
	else
		turn=$((turn + 1))
	fi
}

# pingpong NAME OPTION...
pingpong() {
	always "ibv_$1_pingpong" "${PINGPONG_GID[@]}" "${@:2}"
	expect_match '^[0-9]+ iters in|success' "$TMP/client.log"
	# With -c, bad data is reported but leaves the exit status at 0.
	if grep 'invalid data' "$TMP/server.log"; then
		fail "the data did not arrive intact"
	fi
}
