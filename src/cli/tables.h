/* One fabric of `softhca status`, from its JSON form to tables for people. */
#pragma once

#include <stdio.h>

#include "cli/observe/survey.h"
#include "cli/status_reader.h"

/* Each returns false if a table is missing or incomplete, for lack of memory. */
bool tables_print(FILE *stream, struct status_reader *reader, const char *directory, bool colour);
/* All the observations, as one set of tables: a launcher starts one for each rank. */
bool tables_print_observed(FILE *stream, const struct observed_survey *observed, bool colour);
