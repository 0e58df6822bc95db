#!/bin/bash
# A child stays in its run whatever environment it is given, unless it leaves on purpose.
# shellcheck disable=SC2016 # Inner shells expand what is in single quotes.
# shellcheck source=tests/support/lib.sh
source "$(dirname "$0")/../support/lib.sh"

need ibv_devices ibv_devinfo nm
starter=$SOFTHCA_BUILD/tests/bin/starter
folder=$(dirname "$(dirname "$(realpath "$SOFTHCA")")")/lib/softhca
run=("$SOFTHCA" run --fabric "$FABRIC" --name kept0 --)
observe=("$SOFTHCA" observe -q --journal "$TMP/journals" --)
devices=$(command -v ibv_devices)
if ldd "$SOFTHCA" | grep 'lib[at]san' >/dev/null; then
	skip "a sanitized library needs its runtime preloaded, which these children drop"
fi

# prints REGEX COMMAND...
prints() {
	"${@:2}" >"$TMP/out" 2>&1 || fail "${*:2}: $(<"$TMP/out")"
	expect_match "$1" "$TMP/out"
}

ways=(execve execv execvp execvpe execl execlp execle fexecve posix_spawn posix_spawnp system popen
	vfork)
if nm -D "$starter" | grep -w execveat >/dev/null; then
	ways+=(execveat)
fi
for way in "${ways[@]}"; do
	prints "^it's sh $folder/libsofthca-observe.so:$folder/libsofthca.so $TMP/journals$" \
		"${run[@]}" "${observe[@]}" "$starter" "$way" \
		'echo "it'\''s $0 $LD_PRELOAD $SOFTHCA_JOURNAL"; LD_PRELOAD=libm.so.6 '"$devices"
	expect_match kept0 "$TMP/out"
done
prints kept0 "${run[@]}" "$starter" itself ''
prints kept0 "${run[@]}" env -i "$devices"
prints kept0 "${run[@]}" env -u LD_PRELOAD "$devices"
prints '1 run passed' "$SOFTHCA" shake --name kept0 --runs 1 sh -c 'env -i "$0" | grep kept0' "$devices"
rm -rf "$TMP/journals"
prints kept0 "${run[@]}" "${observe[@]}" env -i "$(command -v ibv_devinfo)"
[[ $(ls "$TMP/journals") ]] || fail "a child with no environment was not observed"

# What the child sets stays, and comes first.
prints "^libm.so.6:$folder/libsofthca.so detect_leaks=0:verify_asan_link_order=0$" "${run[@]}" \
	env LD_PRELOAD=libm.so.6 ASAN_OPTIONS=detect_leaks=0 sh -c 'echo "$LD_PRELOAD $ASAN_OPTIONS"'
# But not before ours, if ours replace its functions.
for library in libibverbs.so.1 librdmacm.so.1 libc.so.6; do
	prints kept0 env "LD_PRELOAD=$library" "${run[@]}" env -i "$devices"
	prints kept0 "${run[@]}" env "LD_PRELOAD=$library" "$devices"
	prints kept0 "${run[@]}" env "LD_PRELOAD=$library" env -i "$devices"
	prints "^libm.so.6:$folder/libsofthca-observe.so:$folder/libsofthca.so:$library$" \
		"${run[@]}" "${observe[@]}" \
		sh -c 'LD_PRELOAD="libm.so.6 $0:$LD_PRELOAD" printenv LD_PRELOAD' "$library"
done
prints other0 "${run[@]}" env -i SOFTHCA_NAMES=other0 SOFTHCA_NODES=2 "$devices"
prints '^unset$' "${run[@]}" env -u SOFTHCA_RUN sh -c 'echo "${SOFTHCA_RUN-unset}"'
prints inner0 "${run[@]}" env -i "$SOFTHCA" run --node 3 --name inner0 env -i "$devices"

prints '^<libm.so.6>$' "${run[@]}" "${observe[@]}" sh -c 'SOFTHCA_LEAVE=1 LD_PRELOAD=libm.so.6:$LD_PRELOAD \
	sh -c "echo \"<\$LD_PRELOAD\$SOFTHCA_FABRIC\$SOFTHCA_JOURNAL>\""'
prints softhca0 "${run[@]}" env SOFTHCA_LEAVE=1 "$SOFTHCA" run --private env "$devices"

mkdir -p "$TMP/a b/bin" "$TMP/a b/lib/softhca"
cp "$SOFTHCA" "$TMP/a b/bin"
cp "$folder/libsofthca.so" "$TMP/a b/lib/softhca"
prints softhca0 "$TMP/a b/bin/softhca" run --private env -i "$devices"
prints "^/mine:$TMP/a b/lib/softhca$" "$TMP/a b/bin/softhca" run --private \
	env LD_LIBRARY_PATH=/mine printenv LD_LIBRARY_PATH
