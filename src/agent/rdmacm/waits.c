#include "agent/rdmacm/waits.h"

#include <errno.h>
#include <stdlib.h>

#include "agent/rdmacm/history.h"
#include "diagnosis/live/finding_log.h"
#include "diagnosis/live/sites.h"
#include "diagnosis/live/threads.h"
#include "diagnosis/live/waits.h"
#include "diagnosis/rules/patience.h"

struct cma_wait {
	struct cma_channel *channel;
	uint32_t process;
	struct cma_call call;
	struct cm_wait_notice notice;
	struct timer patience;
	/* It has been published as a stall, with this identity. */
	bool stalled;
	uint64_t identity;
	LIST_ENTRY(cma_wait) in_channel;
	LIST_ENTRY(cma_wait) in_all;
};

static LIST_HEAD(, cma_wait) waits;
static LIST_HEAD(, cma_channel) channels;

static uint64_t last_active(const struct cma_id *id)
{
	return max_u64(id->history.step.at, id->history.taker.at);
}

/* Returns whether the wait looks like a mistake, and not like an idle program. */
static bool diagnose_event_wait(struct finding *finding, const struct cma_channel *channel,
				const struct cm_wait *facts, uint64_t now)
{
	const struct cma_id *id, *latest = NULL;
	struct cm_id_facts latest_facts;
	bool listens = false;
	uint32_t count = 0;

	LIST_FOREACH(id, &channel->ids, in_channel) {
		/* Its own timer tells of that. */
		if (cm_stage_awaits_peer(id->history.stage)) {
			cma_diagnose_unanswered(finding, id, now);
			return false;
		}
		if (!latest || last_active(id) > last_active(latest) ||
		    (last_active(id) == last_active(latest) && id->history.is_request))
			latest = id;
		listens |= id->state == CMA_LISTENING;
		count++;
	}
	if (latest)
		cma_id_facts(&latest_facts, latest);
	diagnose_no_cm_event(finding, facts, latest ? &latest_facts : NULL, count);
	return !listens && latest && cm_event_is_overdue(&latest_facts);
}

static bool diagnose(struct finding *finding, const struct cma_wait *wait, uint64_t now)
{
	const struct cm_wait facts = cma_wait_facts(wait->process, &wait->call, now);
	const struct cm_wait_notice *notice = &wait->notice;

	if (notice->kind == CM_WAITS_FOR_EVENT)
		return diagnose_event_wait(finding, wait->channel, &facts, now);
	diagnose_unacked_cm_event(
		finding, &facts, notice->events, notice->event,
		site_in_process(&fabric->processes[wait->process], notice->taken_site));
	return true;
}

static void lose_patience(struct timer *timer)
{
	struct cma_wait *wait = container_of(timer, struct cma_wait, patience);
	struct finding finding;

	if (!diagnose(&finding, wait, clock_now()))
		return;
	wait->stalled = wait->notice.kind == CM_WAITS_FOR_ACK;
	wait->identity = finding.identity;
	finding_log_add(&finding, wait->stalled ? WEIGHT_STALL : WEIGHT_NOTE, 1);
}

static struct sleeper sleeper_on(const struct cma_channel *channel, uint64_t now)
{
	if (channel->file->orphaned || !LIST_EMPTY(&channel->waits) ||
	    !TAILQ_EMPTY(&channel->events))
		return (struct sleeper){ ATTENTION_NONE, 0 };
	return process_sleeper(&fabric->processes[channel->file->process],
			       channel->quiet.descriptor, now);
}

/* The line of the poll() is not known, so the finding gives none. */
static bool diagnose_sleep(struct finding *finding, const struct cma_channel *channel,
			   uint64_t since, uint64_t now)
{
	const struct cma_call call = { .name = "poll, select or epoll_wait", .at = since };
	const struct cm_wait facts = cma_wait_facts(channel->file->process, &call, now);

	return diagnose_event_wait(finding, channel, &facts, now);
}

/* On whole seconds, so that all of a process's channels share one reading of /proc. */
static void look_for_sleeper(struct timer *timer)
{
	struct cma_channel *channel = container_of(timer, struct cma_channel, quiet.look);
	struct cma_quiet *quiet = &channel->quiet;
	uint64_t now = clock_now() / SECOND * SECOND;
	struct finding finding;

	if (!diagnose_sleep(&finding, channel, quiet->seen, now))
		return;
	struct sleeper sleeper = sleeper_on(channel, now);

	if (sleeper.attention != ATTENTION_SOLE)
		return;
	if (sleeper.thread == quiet->thread) {
		finding_log_add(&finding, WEIGHT_NOTE, 1);
		return;
	}
	quiet->thread = sleeper.thread;
	quiet->seen = now;
	timer_set(timer, now + STALL_TIME);
}

static void list_sleepers(const struct process *process, const struct wait_listing *listing)
{
	const struct cma_channel *channel;
	struct finding finding;

	LIST_FOREACH(channel, &channels, quiet.in_all) {
		if (channel->file->process != process->object.slot ||
		    channel->quiet.since + LISTED_WAIT > listing->now ||
		    sleeper_on(channel, listing->now).attention != ATTENTION_SOLE)
			continue;
		diagnose_sleep(&finding, channel, channel->quiet.since, listing->now);
		listing->tell(listing, &finding);
	}
}

static void list_waits(const struct process *process, const struct wait_listing *listing)
{
	const struct cma_wait *wait;
	struct finding finding;

	LIST_FOREACH(wait, &waits, in_all) {
		if (wait->process != process->object.slot || wait->stalled)
			continue;
		diagnose(&finding, wait, listing->now);
		listing->tell(listing, &finding);
	}
	if (!listing->ended)
		list_sleepers(process, listing);
}

void cma_waits_note_command(struct cma_channel *channel, const struct file_call *call)
{
	struct cma_quiet *quiet = &channel->quiet;

	if (call->process != channel->file->process)
		return;
	if (!quiet->since)
		LIST_INSERT_HEAD(&channels, channel, quiet.in_all);
	quiet->since = clock_now();
	quiet->descriptor = call->descriptor;
	quiet->thread = 0;
	quiet->look.fire = look_for_sleeper;
	timer_set(&quiet->look, round_up(quiet->since + LISTED_WAIT, SECOND));
	waits_add_source(list_waits);
}

static void forget(struct cma_wait *wait)
{
	timer_set(&wait->patience, NEVER);
	LIST_REMOVE(wait, in_channel);
	LIST_REMOVE(wait, in_all);
	free(wait);
}

static void end_wait_of(struct cma_channel *channel, int32_t thread)
{
	struct cma_wait *wait;

	LIST_FOREACH(wait, &channel->waits, in_channel) {
		if (wait->notice.thread != thread)
			continue;
		if (wait->stalled)
			finding_log_resolve(wait->identity);
		forget(wait);
		return;
	}
}

int cma_waits_take_notice(struct cma_channel *channel, const struct file_call *call)
{
	const struct cm_wait_notice *notice = call->in;

	if (call->in_length != sizeof(*notice) || notice->kind > CM_WAITS_PAST_CLOSE)
		return -EINVAL;
	if (notice->kind == CM_WAITS_PAST_CLOSE) {
		channel->is_closed = true;
		return 0;
	}
	end_wait_of(channel, notice->thread);
	if (notice->kind == CM_WAITS_NO_MORE)
		return 0;
	struct cma_wait *wait = malloc(sizeof(*wait));

	if (!wait)
		return -ENOMEM;
	*wait = (struct cma_wait){ .channel = channel,
				   .process = call->process,
				   .call = cma_call_of(call),
				   .notice = *notice,
				   .patience.fire = lose_patience };
	LIST_INSERT_HEAD(&channel->waits, wait, in_channel);
	LIST_INSERT_HEAD(&waits, wait, in_all);
	timer_set(&wait->patience, wait->call.at + STALL_TIME);
	waits_add_source(list_waits);
	return 0;
}

bool cma_waits_to_connect(uint32_t process)
{
	const struct cma_channel *channel;
	const struct cma_id *id;

	LIST_FOREACH(channel, &channels, quiet.in_all) {
		LIST_FOREACH(id, &channel->ids, in_channel) {
			if (id->process == process && id->announced &&
			    (id->state == CMA_ADDRESS_RESOLVED || id->state == CMA_ROUTE_RESOLVED ||
			     id->awaits_answer_since))
				return true;
		}
	}
	return false;
}

void cma_waits_forget(struct cma_channel *channel)
{
	timer_set(&channel->quiet.look, NEVER);
	if (channel->quiet.since)
		LIST_REMOVE(channel, quiet.in_all);
	for (struct cma_wait *wait = LIST_FIRST(&channel->waits), *next; wait; wait = next) {
		next = LIST_NEXT(wait, in_channel);
		forget(wait);
	}
}
