#!/bin/bash
# dlopen() still resolves $ORIGIN and the run path against its caller, not against our library.
# shellcheck disable=SC2016 # $ORIGIN is for the dynamic linker.
# shellcheck source=tests/support/lib.sh
source "$(dirname "$0")/../support/lib.sh"

need cc
mkdir "$TMP/plugins"
cc -shared -fPIC -o "$TMP/plugins/libplugin.so" -x c - <<<'int answer = 42;'
cc -o "$TMP/host" -Wl,--enable-new-dtags,-rpath,'$ORIGIN/plugins' -x c - -ldl <<'END'
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv)
{
	void *plugin = dlopen(argv[argc - 1], RTLD_NOW);

	if (!plugin)
		return fprintf(stderr, "%s\n", dlerror()), 1;
	return *(int *)dlsym(plugin, "answer");
}
END

for name in '$ORIGIN/plugins/libplugin.so' libplugin.so; do
	if [[ ${LD_PRELOAD-} == *san.so* ]] && ! { "$TMP/host" "$name" || (($? == 42)); }; then
		skip "the sanitizer's own dlopen() loses the caller"
	fi
	expect_status 42 "$SOFTHCA" run --private "$TMP/host" "$name"
done
