#!/bin/bash
# Help, the version, and a clear refusal of each kind of bad usage.
# shellcheck disable=SC2016 # Inner shells expand what is in single quotes.
# shellcheck source=tests/support/lib.sh
source "$(dirname "$0")/../support/lib.sh"

# refused REGEX ARGUMENT...
refused() {
	expect_status 125 "$SOFTHCA" "${@:2}" >"$TMP/out" 2>"$TMP/err"
	expect_match "^softhca: .*$1" "$TMP/err"
	[[ ! -s $TMP/out ]] || fail "it wrote to stdout, or the command ran: ${*:2}"
}

"$SOFTHCA" --version >"$TMP/out"
expect_match '^softhca [0-9]+\.[0-9]+' "$TMP/out"
"$SOFTHCA" --help >"$TMP/help"
for command in run env agent; do
	expect_match "^  $command " "$TMP/help"
	"$SOFTHCA" "$command" --help >"$TMP/out"
	expect_match "^Usage: softhca $command " "$TMP/out"
	expect_match '--fabric NAME\|DIR' "$TMP/out"
done
for command in why status; do
	"$SOFTHCA" "$command" --help >"$TMP/out"
	expect_match '--fabric .*default: .*all of yours' "$TMP/out"
done
for command in port fault agent; do
	"$SOFTHCA" "$command" --help >"$TMP/out"
	expect_match '--link .*default fabric' "$TMP/out"
done
expect_status 125 "$SOFTHCA" --help >/dev/full

refused 'no command'
refused "unknown command 'walk'" walk
refused "unknown option '--bogus'" run --bogus echo ran
refused "unknown option '-x'" run -vx echo ran
refused "unknown option '--strict'" env --strict
refused 'needs COMMAND' run --
refused "unexpected argument 'more'" env more
refused '--node needs a value' run --node
refused '--fabric needs a value' run --fabric '' echo ran
refused '--strict takes no value' run --strict=yes echo ran
for nodes in 0 255 -1 one '1,' ,1 1,,2 '1 2' 1.5 4294967297; do
	refused 'bad node list' run --node "$nodes" echo ran
done
refused 'node 2 is named twice' run --node 2,1,2 echo ran
refused "unknown link type 'token-ring'" run --link token-ring echo ran
refused 'exclude each other' run --private --fabric one echo ran
refused 'exclude each other' run -v -q echo ran
refused 'no-such-finding' run --allow no-such-finding echo ran
refused 'missing/report' run --report "$TMP/missing/report" echo ran
refused "not a fabric's name" run --fabric .. echo ran
refused 'too long' run --fabric "$(printf 'n%.0s' {1..300})" echo ran
refused 'Not a directory' run --fabric "$TMP/help" echo ran
SOFTHCA_NODES=0 refused 'SOFTHCA_NODES' run echo ran

[[ $("$SOFTHCA" run --private echo --node -v) == '--node -v' ]] ||
	fail "the command's options were taken for ours"
