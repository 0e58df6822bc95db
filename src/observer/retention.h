/*
 * Which records outlast their turn: those of the first failures from each line of the program, and
 * of the objects that explain them. What finds no room is counted in the header's `dropped`.
 */
#pragma once

#include "observer/format/calls.h"

/* Each is true if the record must not be retired. `subject` is the call's object, or NULL. */
bool retain_call(const struct journal_call *call, const struct journal_object *subject);
bool retain_event(const struct journal_event *event, const struct journal_object *subject);
bool retain_cm_misuse(const struct journal_cm_misuse *misuse);

/* After a completion that failed, and is no flush; after an event that tells of a failure. */
void retain_failed_qp(const struct journal_qp *qp, const struct journal_failure *failure);
void retain_failed_cm_id(const struct journal_cm_id *id);

/* True if the way in which it ended is a finding. It does not take the objects' lock. */
bool retain_ended(const struct journal_object *object);
