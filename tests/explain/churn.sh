#!/bin/bash
# churn.sh [million]: any number of healthy connections changes no finding, and all are counted.
# shellcheck source=tests/support/lib.sh
source "$(dirname "$0")/../support/lib.sh"
# shellcheck source=tests/support/captures.sh
source "$(dirname "$0")/../support/captures.sh"
need /usr/bin/time
CHURN=$SOFTHCA_BUILD/tests/bin/churn
MEMORY_LIMIT_KB=200000
# A quarter are iWARP, which is enough to fill its table.
MANY=40000
if [[ ${1:-} == million ]]; then
	[[ ${SOFTHCA_TEST_FULL:-} == 1 ]] || skip "a million connections take long: set SOFTHCA_TEST_FULL=1"
	MANY=1000000
fi

# explain: reads records, and prints the findings.
explain() {
	local status=0
	cat <(head -c 24 "$TESTS/captures/rxe-ud.pcap") - |
		/usr/bin/time -o "$TMP/peak" -f %M "$SOFTHCA" explain - >"$TMP/output" 2>&1 || status=$?
	((status < 2)) || fail "status $status: $(cat "$TMP/output")"
	(($(tail -1 "$TMP/peak") < MEMORY_LIMIT_KB)) || fail "it took $(<"$TMP/peak") kB"
	sed -En 's/^softhca: ((error|warning|note): [a-z-]+): .*/\1/p' "$TMP/output" | sort -u
}

# expect WHAT FINDINGS [CONVERSATIONS]
expect() {
	local found
	found=$(explain)
	[[ $found == "$2" ]] || fail "$1 gives '$found', not '$2': $(cat "$TMP/output")"
	[[ -z ${3:-} ]] || [[ $(tr -d , <"$TMP/output") == *"In all: $3 conversations"* ]] ||
		fail "$1 does not count $3 conversations: $(cat "$TMP/output")"
}

healthy() {
	"$CHURN" 1 open "${1:-rcuw}" 0 "$MANY"
}

expect "healthy connections" "" "$MANY" < <(healthy)
expect "speaking again" "" "$MANY" < <(healthy && "$CHURN" 100 again rcuw 4000 400)
for number in 4000 4001; do
	expect "a late failure" "error: peer-gone" "$MANY" \
		< <(healthy && "$CHURN" 100 die rcuw "$number" 1)
done

for capture in "$TESTS"/captures/{,iwarp/}*.pcap; do
	alone=$(tail -c +25 "$capture" | explain)
	[[ -n $alone ]] || continue
	kinds=rcuw
	# Beside RoCE, a refused TCP connection between other hosts is not taken for iWARP's.
	[[ $capture != *no-listener* ]] || kinds=w
	expect "$capture, last" "$alone" < <(healthy "$kinds" && tail -c +25 "$capture")
	expect "$capture, first" "$alone" < <(tail -c +25 "$capture" && healthy "$kinds")
done

# crowd SECOND KINDS: a whole file, with enough of each kind to fill its table.
crowd() {
	head -c 24 "$TESTS/captures/rxe-ud.pcap"
	"$CHURN" "$1" open "$2" 0 $((MANY > 100000 ? MANY : 100000))
}

# The same traffic at both ends, by one clock or two.
while read -r kinds second options; do
	read -ra options <<<"$options"
	/usr/bin/time -o "$TMP/peak" -f %M "$SOFTHCA" explain "${options[@]}" <(crowd 1 "$kinds") \
		<(crowd "$second" "$kinds") >"$TMP/output" 2>&1 || fail "$kinds: $(cat "$TMP/output")"
	(($(<"$TMP/peak") < MEMORY_LIMIT_KB)) || fail "two files of $kinds took $(<"$TMP/peak") kB"
	expect_no_match '^softhca: (error|warning|note):|^\{' "$TMP/output"
done <<-END
	rcuw 1 --json
	rcuw 2
	RCUWT 1 --html $TMP/page.html
END

refused=$("$CHURN" 1 refuse r 0 1 | explain)
expect "a table full of failures" "$(sort <<<"$refused"$'\n'"error: peer-gone")" $((MANY + 1)) < <(
	"$CHURN" 1 refuse r 0 1000
	"$CHURN" 2 open c "$MANY" 1
	"$CHURN" 3 die c "$MANY" 1
	"$CHURN" 4 refuse r 1000 $((MANY - 1000))
)
grep -q "$MANY NAKs" < <(tr -d , <"$TMP/output") || fail "NAKs are lost: $(cat "$TMP/output")"
