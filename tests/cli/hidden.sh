#!/bin/bash
# A program that the library cannot reach gets device-hidden, if it has to do with RDMA.
# shellcheck disable=SC2016 # Inner shells expand what is in single quotes.
# shellcheck source=tests/support/lib.sh
source "$(dirname "$0")/../support/lib.sh"

need cc pkg-config ibv_devices
cd "$TMP"
echo 'int main(void) { return 0; }' >plain.c
echo 'void *ibv_get_device_list(int *); int main(void) { return !ibv_get_device_list(0); }' >verbs.c
read -ra netlink < <(pkg-config --libs libnl-route-3.0)
{
	cc -static -o plain plain.c &&
		cc -s -static -o static verbs.c -libverbs "${netlink[@]}" -pthread &&
		cc -s -o archive verbs.c -l:libibverbs.a "${netlink[@]}" -pthread
} 2>errors || skip "cannot link with libibverbs.a: $(tail -n 1 errors)"

# expect_hidden COUNT
expect_hidden() {
	[[ $(grep -c '"device-hidden"' report) == "$1" ]] || fail "not $1 in: $(<report)"
}

for command in run observe; do
	wrapper=("$SOFTHCA" "$command" --report report)
	[[ $command != run ]] || wrapper+=(--fabric "$FABRIC")

	expect_status 1 "${wrapper[@]}" sh -c './plain; "$0" --version; ./static; ./static
		PATH=$PWD:$PATH env archive; exit 1' "$SOFTHCA" >/dev/null 2>err
	expect_hidden 2
	expect_match '^softhca: note: device-hidden: .*/static is statically linked' err
	expect_match '^softhca: note: device-hidden: .*/archive is linked with libibverbs\.a' err

	"${wrapper[@]}" sh -c './static; exit 0' 2>err
	expect_hidden 1
	! grep device-hidden err || fail "a note was printed, though the command succeeded"

	expect_status 3 "${wrapper[@]}" --deny device-hidden sh -c './static; exit 0' 2>err
	"${wrapper[@]}" --deny device-hidden --allow "device-hidden@/${PWD##*/}/" sh -c './static; exit 0'

	# A script counts as its interpreter, which must show that it has to do with RDMA.
	for interpreter in static plain; do
		printf '#! %s an argument\n' "$PWD/$interpreter" >"$interpreter.script"
		chmod +x "$interpreter.script"
	done
	expect_status 3 "${wrapper[@]}" --deny device-hidden ./static.script 2>err
	expect_match 'device-hidden: .*/static is statically linked' err
	"${wrapper[@]}" --deny device-hidden ./plain.script

	# The command itself is meant to see the adapter, whatever it holds.
	"${wrapper[@]}" -v ./plain 2>err
	expect_hidden 1
	expect_match '^softhca: warning: \./plain is statically linked' err
	expect_match '^softhca: note: device-hidden' err
done

# A file of another group: one of ours, or with privileges any.
group=$(id -G | tr ' ' '\n' | grep -vx "$(id -g)" | head -n 1) || group=$(($(id -g) + 1))
cp "$(command -v ibv_devices)" "$(type -P true)" .
if chgrp "$group" ibv_devices true 2>/dev/null && chmod g+s ibv_devices true &&
	! findmnt -no OPTIONS -T . | grep -w nosuid >/dev/null; then
	"$SOFTHCA" run --private --report report sh -c './true; ./ibv_devices; exit 0' >/dev/null 2>&1
	expect_hidden 1
	expect_match 'ibv_devices is setgid' report
	[[ -z $("$SOFTHCA" run --private ./true 2>&1) ]] || fail "a warning for a program without verbs"
fi
