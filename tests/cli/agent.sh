#!/bin/bash
# The agent in the foreground: its directory, conflicts, and its death.
# shellcheck disable=SC2016 # Inner shells expand what is in single quotes.
# shellcheck source=tests/support/lib.sh
source "$(dirname "$0")/../support/lib.sh"

# start_agent DIRECTORY: sets $agent.
start_agent() {
	rm -f "$TMP/agent.log"
	"$SOFTHCA" agent --fabric "$1" 2>"$TMP/agent.log" &
	agent=$!
	wait_for grep -qs '^softhca: agent ready' "$TMP/agent.log"
}

stop_agent() {
	kill -TERM "$agent"
	expect_status 0 wait "$agent"
}

# hold DIRECTORY: a run on node 1 that lasts until release.
hold() {
	rm -f "$TMP/held"
	"$SOFTHCA" run --fabric "$1" sh -c 'touch "$0"; while [ -e "$0" ]; do sleep 0.02; done' \
		"$TMP/held" 2>"$TMP/holder.log" &
	holder=$!
	wait_for test -e "$TMP/held"
}

release() {
	rm "$TMP/held"
	expect_status 0 wait "$holder"
}

# The path is longer than a socket's address can be.
long=$FABRIC/$(printf 'd%.0s' {1..200})/deeper
start_agent "$long"
[[ $(stat -c %a "$long") == 700 ]] || fail "the fabric's directory is open to others"
expect_status 125 "$SOFTHCA" agent --fabric "$long" 2>"$TMP/err"
expect_match 'already serves' "$TMP/err"
hold "$long"
expect_status 125 "$SOFTHCA" run --fabric "$long" --link roce touch "$TMP/ran" 2>"$TMP/err"
expect_match '^softhca: .*node 1' "$TMP/err"
[[ ! -e $TMP/ran ]] || fail "the command ran in spite of the conflict"

kill -KILL "$agent"
wait_for grep -q 'agent .* has died' "$TMP/holder.log"
release
start_agent "$long"
stop_agent
[[ ! -e $FABRIC ]] || fail "left behind: $(find "$FABRIC")"

mkdir -p "$TMP/volume/sys"
touch "$TMP/volume/sys/theirs" "$TMP/volume/agent"
chmod 777 "$TMP/volume"
before=$(find "$TMP/volume" -printf '%p %m\n' | sort)
start_agent "$TMP/volume"
"$SOFTHCA" run --fabric "$TMP/volume" true
stop_agent
[[ $(find "$TMP/volume" -printf '%p %m\n' | sort) == "$before" ]] ||
	fail "the user's own directory was changed"

mkdir -m 755 "$TMP/volume/.softhca"
expect_status 125 "$SOFTHCA" run --fabric "$TMP/volume" true 2>"$TMP/err"
expect_match 'open to other users' "$TMP/err"

# Only root can make a directory that is somebody else's; to everyone else, / is one.
foreign=/
if ((EUID == 0)); then
	foreign=$TMP/foreign
	install -d -o 65534 "$foreign" || skip "there is no second user to own a directory"
fi
expect_status 125 "$SOFTHCA" run --fabric "$foreign" true 2>"$TMP/err"
expect_match 'owned by another user' "$TMP/err"
