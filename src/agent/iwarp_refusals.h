/* The rdma_cm commands that fail because the device is an RNIC, each with a note that says so. */
#pragma once

#include "agent/cma.h"
#include "doctor/text.h"

/* Returns 0, or -EOPNOTSUPP for what iWARP lacks. `id` may be NULL. */
int iwarp_check_command(const struct cma_id *id, uint32_t command);
/* Keeps the reason why the command in hand fails, and returns `error`. */
int iwarp_refuse(enum cause cause, int error, struct phrase why);
/* After each command: gives the doctor the reason that was kept. False if there is none. */
bool iwarp_note_refusal(const struct file_call *call);
