#include "cli/observe/journals.h"

#include <errno.h>
#include <json.h>

#include "cli/command/command.h"

static void add(const char *path, void *context)
{
	struct journals *journals = context;
	struct phrase problem;

	if (json_object_object_get_ex(journals->known, path, NULL))
		return;
	int error = journal_set_add(&journals->set, path, &problem);

	/* It is just being made; or its observation has just ended, or its folder was emptied. */
	if (error == -EAGAIN || error == -ENOENT)
		return;
	if (error)
		say("%s: %s", path, problem.text);
	json_object_object_add(journals->known, path, NULL);
}

bool journals_add(struct journals *journals, const struct observation *observation)
{
	size_t count = journals->set.count;

	journals->known = journals->known ?: json_object_new_object();
	if (journals->known)
		observation_visit_journals(observation, add, journals);
	return journals->set.count != count;
}

void journals_close(struct journals *journals)
{
	journal_set_close(&journals->set);
	json_object_put(journals->known);
	*journals = (struct journals){ 0 };
}

bool finding_names(const struct finding *finding, const struct journal *journal)
{
	for (unsigned int i = 0; i < finding->end_count; i++)
		if (finding->ends[i].pid == journal->header.pid)
			return true;
	return false;
}

bool finding_concerns(const struct journal_set *set, const struct journal_finding *finding,
		      const struct observation *observation)
{
	/* Nobody knows whose findings were left out. */
	if (finding->finding.id == FINDING_EVIDENCE_LOST && !finding->finding.end_count)
		return true;
	for (size_t i = 0; i < set->count; i++) {
		const struct journal *journal = set->journals[i];

		if ((journal == finding->place.journal ||
		     finding_names(&finding->finding, journal)) &&
		    observation_holds(observation, journal->path))
			return true;
	}
	for (const struct journal_end *end = set->ends; end < set->ends + set->end_count; end++)
		if (end->finding == finding->finding.identity &&
		    observation_holds(observation, end->journal->path))
			return true;
	return false;
}

struct json_object *observed_finding_to_json(const struct journal_finding *finding,
					     uint64_t revision)
{
	struct standing standing = finding->standing;

	standing.revision = revision;
	return finding_to_json(&finding->finding, &standing);
}
