#include "cli/observe/unread.h"

#include <string.h>
#include <unistd.h>

#include "diagnosis/rules/shortcomings.h"

static void add(struct unread_journals *unread, const char *path)
{
	if (!unread->count++)
		unread->first = phrase("%s", basename(path));
}

static bool was_read_to_end(const struct journal_set *set, const char *path)
{
	for (size_t i = set->count; i-- > 0;)
		if (!strcmp(set->journals[i]->path, path))
			return journal_has_ended(set->journals[i]) &&
			       !set->journals[i]->problem.text[0];
	return false;
}

void unread_count_ended(struct unread_journals *unread, struct processes *processes,
			const struct journal_set *set)
{
	for (size_t i = 0; i < processes->count; i++) {
		struct upkeep *upkeep = &processes->all[i];

		if (upkeep->file >= 0 || upkeep->is_accounted_for)
			continue;
		upkeep->is_accounted_for = true;
		if (!was_read_to_end(set, upkeep->path))
			add(unread, upkeep->path);
	}
}

bool unread_diagnose(struct finding *finding, struct unread_journals *unread,
		     const struct processes *processes, const char *command)
{
	const char *folder = processes->observation->path;

	for (size_t i = 0; i < processes->count; i++)
		if (processes->all[i].file >= 0 && access(processes->all[i].path, R_OK))
			add(unread, processes->all[i].path);
	if (!unread->count && !access(folder, R_OK))
		return false;
	diagnose_unread_journals(finding, command, unread->count,
				 unread->count ? unread->first.text : folder);
	return true;
}
