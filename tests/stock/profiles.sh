#!/bin/bash
# Stock programs under each profile: the card's GID table, and traffic through it.
# shellcheck source=tests/support/cm.sh
source "$(dirname "$0")/../support/cm.sh"
need ibv_devinfo ibv_rc_pingpong
PLAIN=("${VARIANT[@]}")

run() {
	"$SOFTHCA" run --private "${VARIANT[@]}" -- "$@"
}

# has_gids ENTRY...: the whole table, the same from the verbs and from sysfs.
has_gids() {
	local port=/sys/class/infiniband/softhca0/ports/1 entries
	entries=$(run ibv_devinfo -v |
		sed -nE 's/(0000:){5}/::/; s/.*GID\[.*\s(fe80|::ffff):.*RoCE (v[12])/\1-\2/p' | xargs)
	[[ $entries == "$*" ]] || fail "the verbs list the GIDs $entries, not $*"
	entries=$(run sh -c "cat $port/gid_attrs/types/*" | grep -o 'v[12]' | xargs)
	[[ $entries == "${*##*-}" ]] || fail "sysfs lists the types $entries, not those of $*"
}

connects() {
	serve rping -s -V -C 2 -a "$SERVER"
	call rping -c -V -C 2 -a "$SERVER"
	join_server
}

# works PROFILE IPV4_INDEX ENTRY...
works() {
	local gid=()
	VARIANT=("${PLAIN[@]}" --profile "$1")
	FABRIC=$TMP/$1
	if [[ $LINK == roce ]]; then
		has_gids "${@:3}"
		gid=(-g "$2")
	fi
	run_pair 2 ibv_rc_pingpong -n 10 -e "${gid[@]}"
	by_turns connects
}

works cx3 1 fe80-v1 ::ffff-v1
works cx6 3 fe80-v1 fe80-v2 ::ffff-v1 ::ffff-v2
[[ $LINK == roce ]] || exit 0
works rxe 1 fe80-v2 ::ffff-v2
works e810 1 fe80-v2 ::ffff-v2
