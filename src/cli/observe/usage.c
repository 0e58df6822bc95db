#include "cli/observe/usage.h"

#include <fcntl.h>
#include <stdlib.h>

#include "diagnosis/journal/diagnose.h"
#include "os/sys.h"

static bool offers_memory(const struct journal *journal)
{
	const struct journal_mr *mr;

	journal_for_each(journal, JOURNAL_MR, mr)
		if (journal_use_of(&mr->object.record) & JOURNAL_USE_REMOTE_ACCESS)
			return true;
	return journal->header.former_use & JOURNAL_USE_REMOTE_ACCESS;
}

/* Takes the ends of one journal, and returns the next one's first. */
static const struct journal_end *add_ends(struct observed_usage *usage,
					  const struct journal_end *end,
					  const struct journal_end *last,
					  const struct observation *observation)
{
	const struct journal *journal = end->journal;
	bool is_ours = observation_holds(observation, journal->path);
	bool has_unseen_peer = false;

	for (; end != last && end->journal == journal; end++) {
		unsigned int use = journal_use_of(&end->qp->object.record);

		if (!is_ours)
			continue;
		usage->use.connected |= end->connected || use & JOURNAL_USE_CONNECTED;
		if (use & JOURNAL_USE_TRAFFIC)
			*(journal_has_ended(journal) ? &usage->has_traffic : &usage->is_sending) =
				true;
		has_unseen_peer |=
			end->connected &&
			(!end->peer || !observation_holds(observation, end->peer->journal->path));
	}
	usage->may_have_traffic |= has_unseen_peer && offers_memory(journal);
	return end;
}

static void add_header(struct observed_usage *usage, const struct journal *journal)
{
	uint64_t former = journal->header.former_use;

	/* A journal begins when a device is opened. */
	usage->use.opened = true;
	usage->use.connected |= !!(former & JOURNAL_USE_CONNECTED);
	usage->has_traffic |= !!(former & JOURNAL_USE_TRAFFIC);
	/* The peer of a queue pair that is forgotten may not have been observed. */
	usage->may_have_traffic |= former & JOURNAL_USE_CONNECTED && offers_memory(journal);
}

void observed_usage_update(struct observed_usage *usage, const struct journal_set *set,
			   const struct observation *observation)
{
	if (usage->has_traffic)
		return;
	usage->is_sending = false;
	for (size_t i = 0; i < set->count; i++)
		if (observation_holds(observation, set->journals[i]->path))
			add_header(usage, set->journals[i]);
	for (const struct journal_end *end = set->ends; end != set->ends + set->end_count;)
		end = add_ends(usage, end, set->ends + set->end_count, observation);
	for (size_t i = 0; i < journal_finding_count(set); i++) {
		const struct journal_finding *found = journal_finding_at(set, i);

		usage->may_have_traffic |=
			found->finding.id == FINDING_NOT_OBSERVED &&
			observation_holds(observation, found->place.journal->path);
	}
}

void observed_usage_finish(struct observed_usage *usage, const struct observation *observation)
{
	const char *outer = getenv(JOURNAL_LINKS_VARIABLE);
	int fd = observation_open_file(observation->path, OBSERVATION_USAGE, O_RDONLY);
	struct observed_usage inner;

	usage->has_traffic |= usage->is_sending;
	while (fd >= 0 && sys(SYS_read, fd, &inner, sizeof(inner)) == sizeof(inner)) {
		usage->use.opened |= inner.use.opened;
		usage->use.connected |= inner.use.connected;
		usage->has_traffic |= inner.has_traffic;
		usage->may_have_traffic |= inner.may_have_traffic;
	}
	sys_close(fd);
	fd = outer ? observation_open_file(outer, OBSERVATION_USAGE, O_WRONLY | O_APPEND | O_CREAT)
		   : -1;
	if (fd >= 0)
		sys(SYS_write, fd, usage, sizeof(*usage));
	sys_close(fd);
}
