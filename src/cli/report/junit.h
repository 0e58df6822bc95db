/* The file behind --junit: a test case for each finding, which fails if that is an error. */
#pragma once

#include <stdio.h>

#include "diagnosis/report/finding.h"

/* Every such file begins so. */
#define JUNIT_START "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"softhca\""

struct junit_suite {
	/* The command's words, up to a NULL. */
	char **command;
	size_t findings;
	size_t errors;
	uint64_t duration;
	/* How the command failed, or NULL. */
	const char *failure;
};

/* Between these two, call junit_add() for each of the suite's findings. */
void junit_begin(FILE *stream, const struct junit_suite *suite);
void junit_end(FILE *stream);
/* `names` is an object, empty at first, that counts the cases of each name. */
void junit_add(FILE *stream, struct json_object *names, struct json_object *finding);
