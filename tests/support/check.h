/* cmocka, with the headers that it needs first. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

/* An assertion that compilers and analysers know not to return from. */
#define require(condition)                                    \
	do {                                                  \
		if (!(condition)) {                           \
			fail_msg("not true: %s", #condition); \
			abort();                              \
		}                                             \
	} while (0)
