#!/bin/bash
# mckey: a multicast group joined through librdmacm. It sleeps for three seconds, so it runs once.
# shellcheck source=tests/support/cm.sh
source "$(dirname "$0")/../support/cm.sh"

multicast() {
	need mckey
	serve_until 'joined dgid' stdbuf -oL mckey -m 239.1.2.3 -b "$SERVER" -c 2
	call mckey -m 239.1.2.3 -b 127.0.0.1 -s
	join_server
	expect_match 'data transfers complete' "$TMP/server.log"
}

by_turns multicast
