# shellcheck shell=bash
# Sourced, after cm.sh or net.sh, by the tests of `--link iwarp`.

use_variant iwarp direct

# iwarp_ping ADDRESS: sends, reads and writes of several segments, with the data compared.
iwarp_ping() {
	serve rping -s -V -C 5 -S 65535 -a ::0
	call rping -c -v -V -C 5 -S 65535 -a "$1"
	expect_match '^ping data: rdma-ping-4: ' "$TMP/client.log"
	join_server
}

# iwarp_programs WILDCARD_ADDRESS VERB...: the verbs are perftest's.
iwarp_programs() {
	local verb port options=(-p verbs -e msg -S 65536 -I 10 -c)
	need rping rdma_client ucmatose ib_send_bw fi_pingpong
	iwarp_ping "$SERVER"
	serve rdma_server -s "$1"
	call rdma_client -s "$SERVER"
	join_server
	expect_match 'rdma_server: end 0' "$TMP/server.log"
	serve ucmatose -c 4 -b "$1"
	call ucmatose -c 4 -s "$SERVER"
	join_server
	expect_match 'data transfers complete' "$TMP/client.log"
	for verb in "${@:2}"; do
		serve "ib_${verb}_bw" -R -F -n 50
		call "ib_${verb}_bw" -R -F -n 50 "$SERVER"
		join_server
		expect_match '^ *65536 +50 +[0-9.]+' "$TMP/client.log"
	done
	port=$(free_port)
	[[ $SERVER != *:* ]] || options+=(-6)
	start_server fi_pingpong "${options[@]}" -B "$port"
	wait_for listens_or_ended "$port" "$SERVER_JOB"
	call fi_pingpong "${options[@]}" -P "$port" "$SERVER_HOST"
	join_server
	expect_match ' 10 +=10 ' "$TMP/client.log"
}
