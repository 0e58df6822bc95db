/* Finds the runs that a packet concerns, and hands it to their faults and captures. */
#pragma once

#include "progress/tap.h"
#include "wire/datagram.h"

extern const struct tap agent_tap;

/* As `judge` and `record` in struct tap, for a management datagram that leaves as `packet`. */
void tap_judge_datagram(const struct datagram *datagram, const struct packet *packet,
			struct fate *fate);
void tap_record_datagram(const struct datagram *datagram, const struct packet *packet,
			 const struct fate *fate);
