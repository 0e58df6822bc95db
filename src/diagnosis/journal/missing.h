/* What a set's journals have lost; and the hosts and ranks that they speak of, but that have none.
 */
#pragma once

#include "diagnosis/journal/set.h"

void journal_report_missing(struct journal_set *set);
