#!/bin/bash
# perftest, with each option that a program accepts. xrc.sh has -c XRC.
#
# The time goes into perftest's own measurement of the CPU clock, 0.2 s or 0.4 s for each message
# size, so the options are spread over the variants.
# shellcheck source=tests/support/matrix.sh
source "$(dirname "$0")/../support/matrix.sh"

# Within the receive depth, because a UC or UD message that is legally dropped hangs perftest.
short=(-F -n 50)

for verb in send write read atomic; do
	always "ib_${verb}_lat" "${short[@]}"
	always "ib_${verb}_bw" "${short[@]}"
done

for kind in lat bw; do
	spread "ib_send_$kind" "${short[@]}" -c UC
	spread "ib_send_$kind" "${short[@]}" -c UD
	spread "ib_send_$kind" "${short[@]}" --use-srq
	spread "ib_send_$kind" "${short[@]}" -e
	spread "ib_write_$kind" "${short[@]}" -c UC
	spread "ib_read_$kind" "${short[@]}" -e
	spread "ib_atomic_$kind" "${short[@]}" -A CMP_AND_SWAP
done

for verb in send write read atomic; do
	spread "ib_${verb}_bw" "${short[@]}" -b
	spread "ib_${verb}_bw" "${short[@]}" -q 8
	spread "ib_${verb}_bw" "${short[@]}" -b -q 8
done
spread ib_send_bw "${short[@]}" -c UC -b
spread ib_send_bw "${short[@]}" -c UD -b
spread ib_send_bw "${short[@]}" -c UD -q 8
spread ib_send_bw "${short[@]}" -q 8 --use-srq
spread ib_write_bw "${short[@]}" -c UC -b -q 8
# Enough to go round the queues, with most sends unsignaled.
spread ib_send_bw -F -n 2000 -s 64
spread ib_write_bw -F -n 2000 -s 64 -l 8

# All 23 sizes take ten seconds, so only the full matrix has them; otherwise the largest stands in.
sizes=(-s 8388608)
if [[ ${SOFTHCA_TEST_FULL:-} == 1 ]]; then
	sizes=(-a)
	spread ib_send_bw -F -n 5 -a -c UD
fi
for verb in send write read; do
	spread "ib_${verb}_lat" -F -n 5 "${sizes[@]}"
	spread "ib_${verb}_bw" -F -n 5 "${sizes[@]}"
done
