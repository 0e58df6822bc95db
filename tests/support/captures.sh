# shellcheck shell=bash
# For the tests that read captures. Sourced after lib.sh.

TESTS=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# use_captures ours|public: lists them in CAPTURES. Other people's are not in the repository.
# shellcheck disable=SC2034
use_captures() {
	local folder=$TESTS/captures
	if [[ $1 == public ]]; then
		folder=${SOFTHCA_PUBLIC_CAPTURES:-}
		[[ -d $folder ]] || skip "SOFTHCA_PUBLIC_CAPTURES names no folder of captures from real cards"
	fi
	CAPTURES=("$folder"/*.pcap*)
}

# reshape CAPTURE: writes its forms to $FORMS/whole/ and $FORMS/partial/.
reshape() {
	local source=$1
	FORMS=$TMP/${1##*/}.forms
	if [[ $1 == *.pcapng ]]; then
		source=$TMP/converted.pcap
		editcap -F pcap "$1" "$source"
	fi
	python3 "$TESTS/explain/reshape.py" "$source" "$FORMS"
}
