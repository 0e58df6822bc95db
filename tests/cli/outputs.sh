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

# Nor does a link to a file that is yet to be made hide it.
mkdir folder
ln -s ../new folder/link
ln -s "$TMP/folder/link" far
for name in folder/link far folder/../new; do
	expect_status 125 attempt run --report "$name" --junit new true
	expect_match 'both name the file' err
	expect_status 125 attempt run --report new --junit "$name" true
	expect_match 'both name the file' err
done
# The check makes and removes no file, which another run could have opened meanwhile.
touch -d @0 folder
expect_status 125 attempt run --report folder/new --pcap ./script true
[[ $(stat -c %Y folder) == 0 ]] || fail "a refused run changed the folder"
attempt run --report folder/twin --junit twin true

# The files of an earlier run are replaced, whatever their mode, and a device can take both.
for _ in first second; do
	expect_status 1 attempt run --report report --pcap capture ./binary
	[[ $(grep -c psn-mismatch report) == 1 ]] || fail "the report holds: $(cat report)"
	chmod +x report capture
done
attempt run --report /dev/null --pcap /dev/null true

# Nor is anything else replaced, such as a script that has no "#!", or the other kind of output.
echo 'print(1)' >job.py
echo '{"schema":1,"id":"mine"}' >config.json
# As tcpdump --nano and Wireshark begin theirs.
printf '\x4d\x3c\xb2\xa1\2\0\4\0\0\0\0\0\0\0\0\0\0\0\4\0\1\0\0\0' >theirs.pcap
printf '\n\r\r\n\x1c\0\0\0\x4d\x3c\x2b\x1a\1\0\0\0\xff\xff\xff\xff\xff\xff\xff\xff\x1c\0\0\0' >theirs.pcapng
sha256sum job.py report capture config.json theirs.* >sums
for slip in '--report job.py' '--pcap job.py' '--report capture' '--pcap report' \
	'--report config.json' '--pcap theirs.pcap' '--pcap theirs.pcapng'; do
	# shellcheck disable=SC2086 # an option and its value
	expect_status 125 attempt run $slip true
	expect_match 'which is no earlier' err
	sha256sum --quiet -c sums || fail "$slip damaged a file"
done

expect_status 125 attempt run --report --strict ./binary
expect_match '--report needs a value' err
expect_status 125 attempt run --link ib --link roce true
expect_match '--link is given twice' err
attempt run --link RoCE --link roce --profile CX6 --pcap capture true
expect_status 125 "$SOFTHCA" observe --journal - true 2>err

expect_status 1 attempt run --report - sh -c 'printf printed; ./binary'
expect_match '^\{"schema":1,"id":"psn-mismatch"' out
expect_match '^printed' err
# What the command prints must not get into the capture.
for command in run shake; do
	expect_status 1 attempt $command --pcap - sh -c 'echo printed; ./binary'
	expect_match '^printed$' err
	expect_status 1 "$SOFTHCA" explain out >story
	expect_match psn-mismatch story
done
[[ ! -e ./- && ! -e ./--strict ]] || fail "a file was named for an option"
