/*
 * A kill at a random moment hardly ever falls between a change to shared memory and the write(2)
 * that wakes its reader. A tripwire holds a thread just there until the kill comes.
 */
#pragma once

#include "os/base.h"

/*
 * At its next write(2), the calling thread sets `*tripped` instead, and stops for good. Does
 * nothing where there is no seccomp.
 */
void tripwire_lay(atomic_bool *tripped);
