#!/bin/bash
# Each side of a network says what it can see, and no more.
# shellcheck source=tests/support/lib.sh
source "$(dirname "$0")/../support/lib.sh"
RECEIVER=127.0.8.1 SENDER=127.0.8.2
# shellcheck source=tests/support/two_sides.sh
source "$(dirname "$0")/../support/two_sides.sh"

two_sides plain
# This one is about no live process, and still reaches the run.
expect_match '"id":"peer-gone".*the message was not delivered' "$TMP/receiver.jsonl"

need rping
on_side receiver "$RECEIVER" -- rping -s -C 1 -p 7174 -a "$RECEIVER" &
wait_for receiver_listens 7174
on_side sender "$SENDER" -- rping -c -C 1 -p 7175 -a "$RECEIVER" && fail "rping connected to nobody"
expect_match "\"id\":\"cm-no-listener\".*connects to $RECEIVER.*status 8" "$TMP/sender.jsonl"
on_side sender "$SENDER" -- rping -c -C 1 -p 7174 -a "$RECEIVER"
wait $!
expect_match '"id":"cm-no-listener".*listens on .* port 7174' "$TMP/receiver.jsonl"

# A host on which nothing has used the CM rejects too.
RECEIVER=127.0.8.5
mv "$TMP/receiver" "$TMP/earlier"
# shellcheck disable=SC2016 # The inner shell expands it.
on_side receiver "$RECEIVER" -- sh -c 'touch "$0"; while [ -e "$0" ]; do sleep 0.02; done' "$TMP/up" &
wait_for test -e "$TMP/up"
on_side sender "$SENDER" -- rping -c -C 1 -a "$RECEIVER" && fail "rping connected to nobody"
rm "$TMP/up"
wait $!
expect_match '"id":"cm-no-listener".*nobody listens anywhere' "$TMP/receiver.jsonl"
