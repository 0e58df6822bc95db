#!/bin/bash
# The library is found from anywhere, and added to what the user has set.
# shellcheck disable=SC2016 # Inner shells expand what is in single quotes.
# shellcheck source=tests/support/lib.sh
source "$(dirname "$0")/../support/lib.sh"

prefix=$(dirname "$(dirname "$(realpath "$SOFTHCA")")")
library=$prefix/lib/softhca/libsofthca.so
theirs=${LD_PRELOAD:+$LD_PRELOAD:}libm.so.6

got=$(LD_PRELOAD=$theirs "$SOFTHCA" run --private "$SOFTHCA" run printenv LD_PRELOAD)
[[ $got == "$theirs:$library" ]] || fail "LD_PRELOAD is $got"
got=$(ASAN_OPTIONS=detect_leaks=0 "$SOFTHCA" run --private "$SOFTHCA" run printenv ASAN_OPTIONS)
[[ $got == detect_leaks=0:verify_asan_link_order=0 ]] || fail "ASAN_OPTIONS is $got"

ln -s "$SOFTHCA" "$TMP/link"
(cd / && "$TMP/link" run --private grep -qF "$library" /proc/self/maps) ||
	fail "the library was not loaded through a link to the program"

mkdir -p "$TMP/a b/bin" "$TMP/a b/lib/softhca"
cp "$SOFTHCA" "$TMP/a b/bin/softhca"
expect_status 125 "$TMP/a b/bin/softhca" run --private true 2>"$TMP/err"
expect_match 'cannot read the library' "$TMP/err"
cp "$library" "$TMP/a b/lib/softhca"
"$TMP/a b/bin/softhca" run --private grep -q 'a b/lib/softhca/libsofthca.so' /proc/self/maps ||
	fail "the library was not loaded from a path with a space"
mv "$TMP/a b" "$TMP/a:b"
expect_status 125 "$TMP/a:b/bin/softhca" run --private true 2>"$TMP/err"
expect_match 'cannot preload' "$TMP/err"

need cc
echo 'int main(void) { return 7; }' | cc -static -x c -o "$TMP/static" - ||
	skip "cannot link a static program"
PATH=$TMP:$PATH expect_status 7 "$SOFTHCA" run --private static 2>"$TMP/err"
expect_match '^softhca: warning: static is statically linked' "$TMP/err"
