/* The fuzz targets' assertion. libFuzzer keeps the input that made it fail. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define require(condition) ((condition) ? (void)0 : unmet(__FILE__, __LINE__, #condition))

static inline _Noreturn void unmet(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: %s\n", file, line, condition);
	abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
