#!/bin/bash
# Another user can neither join, read nor disturb a fabric.
# shellcheck source=tests/support/subject.sh
source "$(dirname "$0")/../support/subject.sh"

need setpriv ibv_devices
other=(setpriv --reuid 65534 --regid 65534 --clear-groups)
"${other[@]}" "$SOFTHCA" --version >/dev/null 2>&1 ||
	skip "cannot run softhca as a second user, which takes root"

chmod 755 "$TMP"
mkdir -m 755 "$FABRIC"
start_subject owner --fabric "$FABRIC" "$SUBJECT" healthy
for command in 'run ibv_devices' status why 'port 1 down' agent; do
	read -ra words <<<"$command"
	expect_status 125 "${other[@]}" "$SOFTHCA" "${words[0]}" --fabric "$FABRIC" "${words[@]:1}" \
		2>"$TMP/err"
	expect_match 'owned by another user' "$TMP/err"
done
expect_status 2 "${other[@]}" ls "$FABRIC/.softhca" 2>/dev/null
"$SOFTHCA" why --fabric "$FABRIC"
stop_subject
