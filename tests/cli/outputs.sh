#!/bin/bash
# A slip in naming the files of --report and --pcap costs the user nothing.
# shellcheck source=tests/support/lib.sh
source "$(dirname "$0")/../support/lib.sh"

attempt() {
	"$SOFTHCA" "$1" --private "${@:2}" >"$TMP/out" 2>"$TMP/err"
}

cd "$TMP" || exit
cp "$SOFTHCA_BUILD/examples/psn_mismatch" binary
printf '#!/bin/sh\nexit 0\n' >script
chmod +x script
sha256sum binary script >sums

for command in run shake; do
	# The file's name is forgotten, so the program is taken for it, and its argument for the command.
	for option in --report --pcap; do
		for program in ./binary ./script; do
			expect_status 125 attempt "$command" "$option" "$program" 127.0.0.1
			expect_match "^softhca: $option would overwrite the program $program" err
			sha256sum --quiet -c sums || fail "$command $option damaged $program"
		done
	done

	expect_status 125 attempt "$command" --report new --pcap ./new true
	expect_match 'both name the file' err
	[[ ! -e new ]] || fail "a refused $command left a file"
	echo kept >old
	expect_status 125 attempt "$command" --report old --pcap "$TMP/old" true
	expect_match '^kept$' old
done

# The files of an earlier run are replaced, whatever their mode, and a device can take both.
for _ in first second; do
	expect_status 1 attempt run --report report --pcap capture ./binary
	[[ $(grep -c psn-mismatch report) == 1 ]] || fail "the report holds: $(cat report)"
	chmod +x report capture
done
attempt run --report /dev/null --pcap /dev/null true
