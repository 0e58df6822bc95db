/* The report of the run around a test, as text. findings/findings.h reads it as JSON. */
#pragma once

#include <stdbool.h>

/* Whether any finding so far holds this id. */
bool is_reported(const char *id);
