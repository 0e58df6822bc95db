/* For a forked child, in which other threads may have held any lock. */
#pragma once

void calls_forget(void);
void objects_forget(void);
void ports_forget(void);
void retention_forget(void);
