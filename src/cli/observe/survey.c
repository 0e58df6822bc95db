#include "cli/observe/survey.h"

#include <json.h>
#include <stdlib.h>
#include <unistd.h>

#include "diagnosis/rules/patience.h"

/* The observations of the same adapters, with all their journals. */
struct observed_group {
	const struct observation *observations;
	size_t count;
	struct journals journals;
};

static bool is_live(const struct observation *observation)
{
	return observation->ended == NEVER;
}

static bool look(struct observed_group *group)
{
	journal_set_refresh(&group->journals.set);
	for (size_t i = 0; i < group->count; i++)
		journals_add(&group->journals, &group->observations[i]);
	return !journal_set_diagnose(&group->journals.set, clock_now());
}

static bool has_journal(const struct observed_group *group, const struct observation *observation)
{
	for (size_t i = 0; i < group->journals.set.count; i++)
		if (observation_holds(observation, group->journals.set.journals[i]->path))
			return true;
	return false;
}

/*
 * The group that begins at `first`. True, after one look, if a live observation in it has a
 * journal. Close its journals in either case.
 */
static bool open_group(struct observed_group *group, const struct observations *list, size_t first,
		       const char *fabric)
{
	uint32_t scope = list->all[first].scope;

	*group = (struct observed_group){ .observations = &list->all[first] };
	for (size_t i = first; i < list->count && list->all[i].scope == scope; i++) {
		group->count++;
		if (is_live(&list->all[i]) && (!*fabric || scope == observation_scope(fabric)))
			journals_add(&group->journals, &list->all[i]);
	}
	return group->journals.set.count && look(group);
}

static bool is_current(const struct observed_group *group, const struct journal_finding *finding)
{
	for (size_t i = 0; i < group->count; i++)
		if (is_live(&group->observations[i]) &&
		    finding_concerns(&group->journals.set, finding, &group->observations[i]))
			return true;
	return false;
}

static bool any_process_runs(const struct journal_set *set)
{
	for (size_t i = 0; i < set->count; i++)
		if (!journal_has_ended(set->journals[i]))
			return true;
	return false;
}

static void add_findings(struct json_object *array, struct observed_group *group)
{
	struct journal_set *set = &group->journals.set;
	uint64_t end = clock_now() + STALL_TIME;

	/* A journal has no times on the data path, so only watching shows that nothing moves. */
	while (any_process_runs(set) && clock_now() < end) {
		usleep(WATCHDOG_ROUND / MICROSECOND);
		look(group);
	}
	uint64_t before_waits = 0;

	for (size_t i = 0; i < journal_finding_count(set); i++)
		before_waits = max_u64(before_waits, journal_finding_at(set, i)->standing.revision);
	set->lists_waits = true;
	look(group);
	for (size_t i = 0; i < journal_finding_count(set); i++) {
		const struct journal_finding *finding = journal_finding_at(set, i);

		if (!is_current(group, finding))
			continue;
		struct json_object *json = observed_finding_to_json(finding, 1);

		json_object_object_add(json, "observed", json_object_new_boolean(true));
		if (finding->standing.severity == SEVERITY_NOTE &&
		    finding->standing.revision > before_waits)
			json_object_object_add(json, "waiting", json_object_new_boolean(true));
		json_object_array_add(array, json);
	}
}

struct json_object *observed_findings(const char *fabric)
{
	struct json_object *array = NULL;
	struct observed_group group;
	struct observations list;

	observations_list(&list);
	for (size_t first = 0; first < list.count; first += group.count) {
		if (open_group(&group, &list, first, fabric) &&
		    (array = array ?: json_object_new_array()))
			add_findings(array, &group);
		journals_close(&group.journals);
	}
	observations_free(&list);
	return array;
}

static void add_statuses(struct observed_survey *survey, const struct observed_group *group)
{
	for (size_t i = group->count; i-- > 0;) {
		const struct observation *observation = &group->observations[i];

		if (is_live(observation) && has_journal(group, observation))
			survey->all[survey->count++] =
				(struct observed_status){ &group->journals.set, observation };
	}
}

bool observed_survey_take(struct observed_survey *survey, const char *fabric)
{
	*survey = (struct observed_survey){ 0 };
	observations_list(&survey->list);
	survey->all = calloc(survey->list.count + 1, sizeof(*survey->all));
	survey->groups = calloc(survey->list.count + 1, sizeof(*survey->groups));
	if (!survey->all || !survey->groups)
		return false;
	for (size_t first = 0; first < survey->list.count;) {
		struct observed_group *group = &survey->groups[survey->group_count++];

		if (open_group(group, &survey->list, first, fabric))
			add_statuses(survey, group);
		first += group->count;
	}
	return true;
}

void observed_survey_free(struct observed_survey *survey)
{
	for (size_t i = 0; i < survey->group_count; i++)
		journals_close(&survey->groups[i].journals);
	free(survey->groups);
	free(survey->all);
	observations_free(&survey->list);
}
