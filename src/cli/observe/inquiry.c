#include "cli/observe/inquiry.h"

#include <errno.h>
#include <fcntl.h>
#include <json.h>
#include <search.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

#include "cli/launch/child.h"
#include "cli/launch/hidden.h"
#include "cli/observe/ports.h"
#include "diagnosis/journal/ends.h"
#include "diagnosis/rules/patience.h"
#include "os/sys.h"
#include "os/task.h"
#include "rpc/connect_run.h"

#define SETTLING_TIME (STALL_TIME + SECOND)
#define LONGEST_REST (10 * SECOND)
#define UPKEEP_ROUND (5 * SECOND)

enum {
	/* A look is followed by a rest of so many times its cost; or so many, soon after trouble.
	 */
	REST_FACTOR = 400,
	HURRIED_REST_FACTOR = 10,
	/* Else each of a hundred ranks would keep reading a hundred journals. */
	FEW_SIBLINGS = 8,
	/* How many journals whose files have gone the set may hold. */
	MAX_STALE = 256,
};

struct told {
	uint64_t identity;
	/* The log's, which are its own; and the report's, which count as a sibling's do. */
	uint64_t logged_revision;
	uint64_t revision;
};

static void forward(void *context, const char *json, size_t length)
{
	const struct inquiry *inquiry = context;
	const struct iovec line[] = { { (char *)json, length }, { "\n", 1 } };

	sys(SYS_writev, inquiry->outer_findings, line, ARRAY_SIZE(line));
}

int inquiry_open(struct inquiry *inquiry, const struct observation *observation,
		 const struct report_options *report, bool keeps_journals, struct reason *reason)
{
	const char *outer = getenv(JOURNAL_LINKS_VARIABLE);
	struct report_options options = *report;

	*inquiry = (struct inquiry){
		.observation = observation,
		.options = *report,
		.usage.use.is_observed = true,
		.processes = { .observation = observation, .keeps_journals = keeps_journals },
		.listener = rpc_listen_as_run(rpc_name_observation(observation->path)),
		.outer_findings = outer ? observation_open_file(outer, OBSERVATION_FINDINGS,
								O_WRONLY | O_APPEND | O_CREAT)
					: -1,
	};
	options.forward = inquiry->outer_findings >= 0 ? forward : NULL;
	options.context = inquiry;
	inquiry->report = report_open(&options, reason);
	return inquiry->report ? 0 : -EIO;
}

static void take_inner_findings(struct inquiry *inquiry)
{
	char *line = NULL;
	size_t room = 0;

	if (!inquiry->inner_findings) {
		int fd = observation_open_file(inquiry->observation->path, OBSERVATION_FINDINGS,
					       O_RDONLY);

		if (fd < 0 || !(inquiry->inner_findings = fdopen(fd, "r"))) {
			sys_close(fd);
			return;
		}
	}
	clearerr(inquiry->inner_findings);
	for (ssize_t length; (length = getline(&line, &room, inquiry->inner_findings)) > 0;) {
		if (line[length - 1] != '\n') {
			fseek(inquiry->inner_findings, -length, SEEK_CUR);
			break;
		}
		report_take(inquiry->report, line, length - 1, true);
	}
	free(line);
}

static void count_journal(const char *path UNUSED, void *context)
{
	++*(size_t *)context;
}

static bool is_sibling(const struct inquiry *inquiry, const struct observation *other)
{
	return observations_overlap(inquiry->observation, other) &&
	       strcmp(other->path, inquiry->observation->path) != 0;
}

static int compare_told(const void *one, const void *other)
{
	const struct told *a = one;
	const struct told *b = other;

	return (a->identity > b->identity) - (a->identity < b->identity);
}

static void forget_logged_revision(const void *node, VISIT visit UNUSED, int depth UNUSED)
{
	(*(struct told *const *)node)->logged_revision = 0;
}

static void start_afresh(struct inquiry *inquiry)
{
	struct journal_set *set = &inquiry->journals.set;
	struct journal_set empty = { .lists_waits = set->lists_waits,
				     .lists_leftovers = set->lists_leftovers };

	journals_close(&inquiry->journals);
	*set = empty;
	twalk(inquiry->told, forget_logged_revision);
}

/* Brings the set up to date. True if it has changed. */
static bool gather(struct inquiry *inquiry)
{
	struct journals *journals = &inquiry->journals;
	struct observations list;
	size_t theirs = 0;

	observations_list(&list);
	for (size_t i = 0; i < list.count; i++)
		if (is_sibling(inquiry, &list.all[i]))
			observation_visit_journals(&list.all[i], count_journal, &theirs);
	if (journals->set.count > inquiry->processes.count + theirs + MAX_STALE &&
	    !inquiry->has_stall)
		start_afresh(inquiry);
	bool changed = journal_set_refresh(&journals->set);

	changed |= journals_add(journals, inquiry->observation);
	inquiry->narrow = theirs > FEW_SIBLINGS && !inquiry->troubled;
	for (size_t i = 0; !inquiry->narrow && i < list.count; i++)
		if (is_sibling(inquiry, &list.all[i]))
			changed |= journals_add(journals, &list.all[i]);
	observations_free(&list);
	return changed;
}

/* Whether requests have failed since the last look, or wait while none completes. */
static bool wants_counters(struct inquiry *inquiry)
{
	const struct journal_set *set = &inquiry->journals.set;
	const struct journal_qp *qp;
	uint64_t completions = 0;
	uint64_t failures = 0;
	bool waits = false;

	for (size_t i = 0; i < set->count; i++) {
		journal_for_each(set->journals[i], JOURNAL_QP, qp) {
			failures += qp->sends.failed + qp->receives.failed;
			completions += qp->sends.completions + qp->receives.completions;
			waits |= journal_awaited_send(qp) != NULL;
		}
	}
	bool wanted = failures != inquiry->failures ||
		      (waits && completions == inquiry->completions && !inquiry->has_stall);

	inquiry->failures = failures;
	inquiry->completions = completions;
	return wanted;
}

static bool has_trouble(const struct journal_set *set)
{
	for (size_t i = 0; i < journal_finding_count(set); i++)
		if (journal_finding_at(set, i)->standing.severity > SEVERITY_NOTE)
			return true;
	return false;
}

static bool diagnose(struct inquiry *inquiry)
{
	struct journal_set *set = &inquiry->journals.set;

	if (wants_counters(inquiry)) {
		/* A failure is explained once, so a death just before it must be known by then. */
		processes_attend(&inquiry->processes);
		processes_apply(&inquiry->processes, upkeep_sample_ports);
		journal_set_refresh(set);
	}
	if (journal_set_diagnose(set, clock_now()))
		return false;
	if (!inquiry->narrow || !has_trouble(set))
		return true;
	/* What was concluded without the other end must not be told. */
	inquiry->troubled = true;
	start_afresh(inquiry);
	gather(inquiry);
	return !journal_set_diagnose(set, clock_now());
}

static int open_beside(const struct journal *journal, const char *name)
{
	char folder[PATH_MAX];

	snprintf(folder, sizeof(folder), "%.*s", (int)(strrchr(journal->path, '/') - journal->path),
		 journal->path);
	return observation_open_file(folder, name, O_RDWR | O_CREAT);
}

/* Nudges the others that it names. All who print it use the ledger of its first end. */
static void share(struct inquiry *inquiry, const struct journal_finding *found, bool nudges)
{
	const struct journal_set *set = &inquiry->journals.set;

	report_use_ledger(inquiry->report, -1);
	for (size_t i = 0; i < set->count; i++) {
		const struct journal *journal = set->journals[i];

		if (!finding_names(&found->finding, journal))
			continue;
		if (journal->header.pid == found->finding.ends[0].pid)
			report_use_ledger(inquiry->report,
					  open_beside(journal, OBSERVATION_PRINTED));
		if (nudges && !observation_holds(inquiry->observation, journal->path))
			sys_close(open_beside(journal, OBSERVATION_NUDGE));
	}
}

/* NULL when memory runs out. */
static struct told *told_of(struct inquiry *inquiry, uint64_t identity)
{
	struct told key = { .identity = identity };
	struct told **found = tfind(&key, &inquiry->told, compare_told);
	struct told *told = found ? *found : malloc(sizeof(*told));

	if (found || !told)
		return told;
	*told = key;
	if (tsearch(told, &inquiry->told, compare_told))
		return told;
	free(told);
	return NULL;
}

static void tell(struct inquiry *inquiry, const struct journal_finding *found)
{
	struct told *told = told_of(inquiry, found->finding.identity);
	bool is_trouble = found->standing.severity > SEVERITY_NOTE;

	if (!told || told->logged_revision == found->standing.revision ||
	    !finding_concerns(&inquiry->journals.set, found, inquiry->observation))
		return;
	told->logged_revision = found->standing.revision;
	struct json_object *json = observed_finding_to_json(found, ++told->revision);
	const char *line = finding_json_line(json);

	share(inquiry, found, is_trouble && told->revision == 1);
	if (line)
		report_take(inquiry->report, line, strlen(line), false);
	json_object_put(json);
	if (is_trouble && told->revision == 1) {
		inquiry->hurried_until = clock_now() + SETTLING_TIME;
		inquiry->next_upkeep = 0;
	}
}

static void tell_all(struct inquiry *inquiry)
{
	const struct journal_set *set = &inquiry->journals.set;

	inquiry->has_stall = false;
	for (size_t i = 0; i < journal_finding_count(set); i++) {
		const struct journal_finding *found = journal_finding_at(set, i);

		inquiry->has_stall |=
			found->standing.stalled && found->standing.severity == SEVERITY_ERROR;
		tell(inquiry, found);
	}
}

static void look(struct inquiry *inquiry, bool in_any_case)
{
	uint64_t began = task_time_used(gettid());
	bool changed = gather(inquiry);

	unread_count_ended(&inquiry->unread, &inquiry->processes, &inquiry->journals.set);
	/* The first look after the settling time is the one that may prove a stall. */
	bool diagnosed = (changed || in_any_case || inquiry->settled) && diagnose(inquiry);
	uint64_t cost = task_time_used(gettid()) - began;
	uint64_t now = clock_now();

	if (changed)
		inquiry->settled = now + SETTLING_TIME;
	else if (now > inquiry->settled)
		inquiry->settled = 0;
	if (diagnosed) {
		tell_all(inquiry);
		observed_usage_update(&inquiry->usage, &inquiry->journals.set,
				      inquiry->observation);
	}
	cost *= now < inquiry->hurried_until ? HURRIED_REST_FACTOR : REST_FACTOR;
	inquiry->next_look = now + min_u64(cost, LONGEST_REST);
	processes_forget_oldest(&inquiry->processes);
}

static bool take_nudge(struct inquiry *inquiry)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/" OBSERVATION_NUDGE, inquiry->observation->path);
	if (unlink(path))
		return false;
	inquiry->troubled = true;
	inquiry->hurried_until = clock_now() + SETTLING_TIME;
	return true;
}

/* For whoever reads the folder from another host, or after this one has failed. */
static void keep_up(struct inquiry *inquiry)
{
	struct processes *processes = &inquiry->processes;

	processes_apply(processes, upkeep_resolve_sites);
	if (clock_now() < inquiry->next_upkeep)
		return;
	processes_apply(processes, upkeep_sample_ports);
	processes_apply(processes, upkeep_note_alive);
	processes_apply(processes, upkeep_flush);
	inquiry->next_upkeep = clock_now() + UPKEEP_ROUND;
}

void inquiry_attend(struct inquiry *inquiry)
{
	bool is_due = processes_attend(&inquiry->processes);

	is_due |= take_nudge(inquiry);
	if (inquiry->processes.count && (is_due || clock_now() >= inquiry->next_look))
		look(inquiry, false);
	if (inquiry->processes.keeps_journals)
		keep_up(inquiry);
	take_inner_findings(inquiry);
}

static void last_look(struct inquiry *inquiry, bool failed, bool lists_waits)
{
	take_nudge(inquiry);
	inquiry->troubled |= failed;
	inquiry->journals.set.lists_waits = lists_waits;
	if (inquiry->processes.count)
		look(inquiry, true);
	inquiry->journals.set.lists_waits = false;
	hidden_hear_all(inquiry->report, inquiry->listener);
	take_inner_findings(inquiry);
}

void inquiry_interrupt(struct inquiry *inquiry)
{
	processes_attend(&inquiry->processes);
	last_look(inquiry, true, true);
	report_show_notes(inquiry->report);
}

static void check_traffic(struct inquiry *inquiry)
{
	const struct observed_usage *usage = &inquiry->usage;
	struct finding finding;

	if (usage->has_traffic || (usage->may_have_traffic && ports_have_had_traffic()))
		return;
	report_show_notes(inquiry->report);
	diagnose_no_traffic(&finding, inquiry->options.command[0], &usage->use);
	report_add_error(inquiry->report, &finding);
}

static void check_journals(struct inquiry *inquiry)
{
	struct finding finding;

	if (unread_diagnose(&finding, &inquiry->unread, &inquiry->processes,
			    inquiry->options.command[0]))
		report_add_error(inquiry->report, &finding);
}

int inquiry_close(struct inquiry *inquiry, int status)
{
	processes_end_command(&inquiry->processes, status);
	inquiry->journals.set.lists_leftovers = inquiry->options.lists_leftovers;
	last_look(inquiry, status, status && child_was_cut_short(status));
	check_journals(inquiry);
	observed_usage_finish(&inquiry->usage, inquiry->observation);
	if (inquiry->options.expects_traffic && !child_never_ran(status))
		check_traffic(inquiry);
	int exit_status =
		report_close(inquiry->report, status ? report_word_ending(status).text : NULL);

	if (inquiry->options.verbosity > 0)
		ports_show_traffic();
	processes_close(&inquiry->processes);
	journals_close(&inquiry->journals);
	tdestroy(inquiry->told, free);
	sys_close(inquiry->outer_findings);
	sys_close(inquiry->listener);
	if (inquiry->inner_findings)
		fclose(inquiry->inner_findings);
	return exit_status;
}
