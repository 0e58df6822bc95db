#include "support/report.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/fixture.h"

bool is_reported(const char *id)
{
	const char *path = getenv("SOFTHCA_TEST_REPORT");
	FILE *report = path ? fopen(path, "r") : NULL;
	char line[8192];
	bool found = false;

	require(report);
	while (!found && fgets(line, sizeof(line), report))
		found = strstr(line, id);
	fclose(report);
	return found;
}
