#!/bin/bash
# Where a fabric lives, and what `env` and a command inside a run inherit.
# shellcheck disable=SC2016 # Inner shells expand what is in single quotes.
# shellcheck source=tests/support/lib.sh
source "$(dirname "$0")/../support/lib.sh"

export XDG_RUNTIME_DIR=$TMP/runtime
mkdir -m 700 "$XDG_RUNTIME_DIR"
here=$(realpath "$TMP")
show=(sh -c 'echo "$SOFTHCA_FABRIC $SOFTHCA_NODES $SOFTHCA_LINK $SOFTHCA_DEBUG"')

# shows PATTERN ARGUMENT...
shows() {
	local got
	got=$("$SOFTHCA" run "${@:2}" "${show[@]}")
	# shellcheck disable=SC2053 # It is a pattern.
	[[ $got == $1 ]] || fail "got '$got', not '$1', from: ${*:2}"
}

base=$here/runtime/softhca
shows "$base/net*-ib 1 ib 0"
shows "$base/lab 3,1 roce 1" --fabric lab --node 3,1 --link roce --debug
SOFTHCA_FABRIC=lab shows "$base/lab 1 ib 0"
(cd "$TMP" && shows "$here/a/b 1 ib 0" --fabric ./a/.//b/)
XDG_RUNTIME_DIR=$TMP/missing shows "*/softhca-$EUID/lab-$$ 1 ib 0" --fabric "lab-$$"

outer=(--fabric lab --node '3,1' --link roce --debug "$SOFTHCA" run)
shows "$base/lab 3,1 roce 1" "${outer[@]}"
shows "$base/lab 2 ib 1" "${outer[@]}" --node 2 --link ib
shows "$base/private-* 3,1 roce 1" "${outer[@]}" --private
shows "$base/net*-roce 1 roce 0" "$SOFTHCA" run --link roce
expect_status 5 "$SOFTHCA" run "$SOFTHCA" run sh -c 'exit 5'

awkward="$here/it's a \$dir"
lines=$("$SOFTHCA" env --fabric "$awkward" --node 4,5)
got=$(sh -c "$lines"'; exec "$@"' sh "${show[@]}")
[[ $got == "$awkward 4,5 ib 0" ]] || fail "env gave $got"
again=$(eval "$lines" && "$SOFTHCA" env)
[[ $again == "$lines" ]] || fail "env is not stable when applied twice: $again"

# No device was asked for, so nothing may have been made, even while a run lasts.
[[ -z $("$SOFTHCA" run ls -A "$XDG_RUNTIME_DIR") ]] || fail "a lazy run made files"
[[ $(ls -A "$TMP") == runtime ]] || fail "a lazy run made its fabric's directory"
