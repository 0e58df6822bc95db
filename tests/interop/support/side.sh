#!/bin/bash
# One side of every case. tools/reference-vm runs it, and provides mark, await and $EXCHANGE.
# usage: side.sh FOLDER SECONDS_FOR_A_CASE kernel | softhca nobody|self
set -uo pipefail
folder=$1 limit=$2 side=$3 user=${4:-self}
declare -A address=([softhca]=192.0.2.1 [kernel]=192.0.2.2)
declare -A other=([softhca]=kernel [kernel]=softhca)
softhca=("$folder/user/bin/softhca")
fabric=(--fabric "$folder/user/fabric")

# Outside reference-vm's private network, these addresses may belong to someone else.
if [[ ! -d ${EXCHANGE:-}/marks || -n $(ip route show default) ]]; then
	echo "side.sh: this runs only inside tools/reference-vm" >&2
	exit 2
fi
if [[ $user == nobody ]]; then
	softhca=(setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups
		env -u XDG_RUNTIME_DIR -u TMPDIR HOME="$folder/user" "${softhca[@]}")
fi

listens() {
	if [[ $* != rping* && $* != *" -R"* ]]; then
		[[ -n $(ss -Hltn "sport = $port") ]]
	elif [[ $side == kernel ]]; then
		[[ $(rdma resource show cm_id) == *LISTEN* ]]
	else
		[[ $("${softhca[@]}" status "${fabric[@]}" --json 2>&1) == *'"cm_listeners":[{'* ]]
	fi
}

start() {
	local wrapper=()
	[[ $side == kernel ]] || wrapper=("${softhca[@]}" run "${fabric[@]}" --net "${address[softhca]}"
		--strict --report "$folder/user/$number.jsonl" --)
	timeout -k 2 "$limit" "${wrapper[@]}" "$@" -p "$port" </dev/null \
		>"$EXCHANGE/$number.$side.log" 2>&1 &
	job=$!
}

serve() {
	if [[ $1 == rping ]]; then start "$@" -s -a "${address[$side]}"; else start "$@"; fi
	while kill -0 "$job" 2>/dev/null && ! listens "$@"; do sleep 0.1; done
	mark "$number.listening"
}

call() {
	local server=${address[${other[$side]}]}
	await "$number.listening"
	if [[ $1 == rping ]]; then start "$@" -c -a "$server"; else start "$@" "$server"; fi
}

cd / || exit
number=0
while read -r -a words; do
	number=$((number + 1))
	port=$((18000 + number))
	if [[ ${words[0]} == "$side" ]]; then serve "${words[@]:1}"; else call "${words[@]:1}"; fi
	wait "$job"
	echo $? >"$EXCHANGE/$number.$side.status"
	mark "$number.$side"
	await "$number.${other[$side]}"
done <"$folder/cases"
