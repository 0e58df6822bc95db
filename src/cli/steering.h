/* For the commands that change a live fabric. */
#pragma once

#include "cli/fabric.h"

/* Has the fabric's runs join it, and greets its agent. Returns a socket, or an error. */
int steering_connect(const struct choice *choice, struct reason *reason);
