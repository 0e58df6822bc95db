/* Finds the runs that a packet concerns, and hands it to their captures. */
#pragma once

#include "progress/tap.h"
#include "wire/datagram.h"

extern const struct tap agent_tap;

/* For a management datagram that is about to leave as `packet`. */
void tap_datagram(const struct datagram *datagram, const struct packet *packet);
