#!/bin/bash
# How `softhca shake` runs, judges, explains and ends its runs. races.sh has the real races.
# The scripts in single quotes are for the command's shell.
# shellcheck disable=SC2016
# shellcheck source=tests/support/lib.sh
source "$(dirname "$0")/../support/lib.sh"

cd "$TMP"

# Only what fires is blamed, so the scripts that fake a race first run a correct program.
export TRAFFIC=$SOFTHCA_BUILD/examples/completion_order_fixed

# shake STATUS ARGUMENT...
shake() {
	expect_status "$1" "$SOFTHCA" shake "${@:2}" >log 2>&1
}

each_run_has_its_seed_fabric_and_input() {
	echo text >input
	shake 0 -n 3 --seed 7 --report report \
		sh -c 'echo "$SOFTHCA_SEED $(cat)" >>seeds; echo "$SOFTHCA_FABRIC" >>fabrics; echo noise' <input
	[[ $(xargs <seeds) == '7 text 8 text 9 text' ]] || fail "the runs saw: $(<seeds)"
	[[ $(sort -u fabrics | wc -l) == 3 ]] || fail "fabrics were shared: $(<fabrics)"
	expect_match '3 runs passed' log
	expect_healthy report
	if grep noise log; then
		fail "the output of a passing run was shown"
	fi
}

the_first_failure_is_shown_and_its_replay_works() {
	shake 1 --link roce sh -c 'echo "$0 $SOFTHCA_SEED $SOFTHCA_LINK"; "$TRAFFIC"
		case $SOFTHCA_SEED,$SOFTHCA_SHAKE in 3,*slow-rtr*) exit 9 ;; esac' "it's"
	expect_match 'run 3 of 100 failed, with seed 3: it exited with status 9' log
	expect_match "^it's 3 roce" log
	[[ $(grep -c 'exposed by' log) == 1 ]] || fail "one disturbance is to blame: $(<log)"
	expect_match 'exposed by slow-rtr' log
	expect_match 'replays failed this way, 100%' log
	expect_status 9 bash -c "$(sed '1,/to replay it/d' log)" >replay 2>&1
	expect_match "^it's 3 roce" replay
}

the_replay_line_is_text_for_a_terminal() {
	local word=$'\e]0;it\'s \\n\a\n\xff'
	shake 1 sh -c 'printf %s "$0" >word; "$TRAFFIC"; test -z "$SOFTHCA_SHAKE"' "$word"
	if grep -a $'\e' log; then
		fail "a control character was printed"
	fi
	rm word
	expect_status 1 bash -c "$(sed '1,/to replay it/d' log)" >replay 2>&1
	[[ $(<word) == "$word" ]] || fail "the replay got another word"
}

two_disturbances_are_blamed_together() {
	shake 1 sh -c '"$TRAFFIC"; case $SOFTHCA_SHAKE in *held-ack*late-read*) kill -KILL $$ ;; esac'
	expect_match 'died of signal 9' log
	expect_match 'exposed by held-ack' log
	expect_match 'together with late-read' log
}

a_cause_that_passes_once_is_still_blamed_alone() {
	shake 1 sh -c '"$TRAFFIC"; case $SOFTHCA_SHAKE in
		late-read) mkdir passed_once ;;
		*late-read*) exit 1 ;;
		esac'
	[[ -d passed_once ]] || fail "late-read was not tried alone: $(<log)"
	expect_match 'exposed by late-read' log
	if grep 'together with' log; then
		fail "late-read is enough"
	fi
}

what_never_fired_is_not_blamed() {
	shake 1 sh -c '[ -z "$SOFTHCA_SHAKE" ]'
	expect_match 'none fired' log
	shake 1 sh -c '"$TRAFFIC"; case $SOFTHCA_SHAKE in *late-cm* | *async*) exit 1 ;; esac'
	expect_match 'exposed by async' log
	[[ $(grep -c 'exposed by' log) == 1 ]] || fail "the program has no rdma_cm: $(<log)"
}

a_plain_failure_blames_no_disturbance() {
	shake 1 false
	expect_match 'fails without shaking too' log
	if grep 'exposed by' log; then
		fail "shaking is not to blame"
	fi
}

an_error_finding_fails_a_run_unless_allowed() {
	local command=(sh -c '"$0" || true' "$SOFTHCA_BUILD/examples/reused_buffer_broken")
	shake 1 --disturb late-read "${command[@]}"
	expect_match 'status 0, with the error buffer-reused-in-flight' log
	expect_match '--disturb late-read --strict --' log
	shake 0 -n 1 --disturb late-read --allow buffer-reused-in-flight "${command[@]}"
}

# It opens the device, and leaves a process in a session of its own.
leaver='"$0" >/dev/null; echo "$SOFTHCA_FABRIC" >fabric; setsid sleep 600 & echo $! >>strays'

expect_nothing_left() {
	local pid
	while read -r pid; do
		has_ended "$pid" || return 1
	done <strays
	[[ ! -e $(<fabric) ]]
}

nothing_outlives_a_run() {
	local program=$SOFTHCA_BUILD/examples/completion_order_fixed
	shake 0 -n 2 sh -c "$leaver" "$program"
	expect_nothing_left || fail "a passing run left something behind"
	shake 1 --timeout 200ms --disturb late-cm \
		sh -c 'setsid sleep 600 & echo $! >>strays; [ -z "$SOFTHCA_SHAKE" ] || wait'
	expect_match 'reached the time limit' log
	expect_nothing_left || fail "a run that was cut short left something behind"
}

# a_signal_ends_everything NAME NUMBER
a_signal_ends_everything() {
	rm -f ready
	env --default-signal=INT "$SOFTHCA" shake sh -c "$leaver; touch ready; wait" \
		"$SOFTHCA_BUILD/examples/completion_order_fixed" 2>log &
	wait_for test -e ready
	kill -"$1" $!
	expect_status $((128 + $2)) wait $!
	if [[ $1 == KILL ]]; then
		wait_for expect_nothing_left
	fi
	expect_nothing_left || fail "SIG$1 left something behind"
}

mistakes_are_not_failures() {
	local option
	for option in -n0 -nx --timeout=0 --timeout=5x --timeout=nan --seed=-1 --disturb=none \
		--fault=bad --allow=bad --link=bad --fabric=shared --report=/ --pcap=/; do
		shake 125 "$option" true
	done
	shake 125
	shake 126 "$TMP"
	shake 127 ./missing
	expect_match "cannot run './missing'" log
}

each_run_has_its_seed_fabric_and_input
the_first_failure_is_shown_and_its_replay_works
the_replay_line_is_text_for_a_terminal
two_disturbances_are_blamed_together
a_cause_that_passes_once_is_still_blamed_alone
what_never_fired_is_not_blamed
a_plain_failure_blames_no_disturbance
an_error_finding_fails_a_run_unless_allowed
nothing_outlives_a_run
a_signal_ends_everything INT 2
a_signal_ends_everything KILL 9
mistakes_are_not_failures
