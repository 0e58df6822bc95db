#include "observer/call.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "observer/errno_guard.h"
#include "observer/forks.h"
#include "observer/map.h"
#include "observer/retention.h"
#include "os/clock.h"
#include "os/spin.h"
#include "sites/site.h"

static const struct known_site no_site;
static struct modules modules;

/* Guards all of these. */
static struct spin lock;
static uint64_t module_ids[MAX_MODULES];
static struct map known_sites;
static uint32_t generation;
static uint32_t site_count;
static pthread_key_t thread_key;
static bool has_thread_key;

static _Thread_local struct journal_thread *own_thread;

struct modules *listing_modules(void)
{
	return &modules;
}

bool listing_is_kept(void)
{
	return journal_is_on();
}

static uint64_t module_id(const struct module *module)
{
	uint64_t *id = &module_ids[module - modules.list];
	struct journal_module *record = *id ? NULL : record_new(JOURNAL_MODULE, sizeof(*record));

	if (record) {
		record->file = module->id;
		snprintf(record->path, sizeof(record->path), "%s", listing_path(module));
		record_publish(record);
		*id = record->record.id;
	}
	return *id;
}

static const struct known_site *find_site(uint64_t key)
{
	const struct known_site *site = map_find(&known_sites, key);

	return site && site->generation == generation ? site : NULL;
}

static const struct known_site *keep_site(uint64_t key, uint32_t number)
{
	struct known_site *site = malloc(sizeof(*site));

	if (site) {
		*site = (struct known_site){ key, site_address(key), number, generation };
		if (map_put(&known_sites, key, site))
			return site;
	}
	free(site);
	journal_stop("cannot keep track of its calls", ENOMEM);
	return &no_site;
}

static uint32_t record_site(uint64_t address, const struct module *module)
{
	struct journal_site *record = record_new(JOURNAL_SITE, sizeof(*record));

	if (!record)
		return 0;
	record->number = ++site_count;
	record->module = module ? module_id(module) : 0;
	record->offset = address - (module ? module->bias : 0);
	record_publish(record);
	return record->number;
}

static COLD const struct known_site *add_site(uint64_t key)
{
	KEEP_ERRNO;
	uint64_t address = site_address(key);
	const struct module *module = listing_find(address);
	/* The data path's sites have the present era, and would take a record in each. */
	uint64_t lasting = module ? address | (uint64_t)module->first_era << SITE_ERA_SHIFT : key;

	spin_lock(&lock);
	const struct known_site *site =
		find_site(lasting) ?: keep_site(lasting, record_site(address, module));

	if (key != lasting)
		site = find_site(key) ?: keep_site(key, site->number);
	spin_unlock(&lock);
	return site;
}

const struct known_site *site_known(const void *kept)
{
	if (!kept || !journal_is_on())
		return &no_site;
	return find_site((uintptr_t)kept) ?: add_site((uintptr_t)kept);
}

uint32_t site_number_of_kept(const void *kept)
{
	return site_known(kept)->number;
}

uint32_t site_number(const void *caller)
{
	KEEP_ERRNO;

	return journal_is_on() ? site_number_of_kept((const void *)site_of(caller)) : 0;
}

static void end_thread(void *record)
{
	struct journal_thread *thread = record;

	record_change(thread);
	thread->tid = 0;
	thread->verb = thread->outer_verb = 0;
	record_publish(thread);
	record_retire(thread);
	own_thread = NULL;
}

static COLD void begin_thread(int32_t tid)
{
	KEEP_ERRNO;

	own_thread = record_new(JOURNAL_THREAD, sizeof(*own_thread));
	if (!own_thread)
		return;
	own_thread->tid = tid;
	record_publish(own_thread);
	spin_lock(&lock);
	has_thread_key = has_thread_key || !pthread_key_create(&thread_key, end_thread);
	spin_unlock(&lock);
	if (has_thread_key)
		pthread_setspecific(thread_key, own_thread);
}

void call_begin(struct call *call, enum journal_verb verb, const void *caller, const void *object)
{
	const struct journal_record *record = object;

	memset(call, 0, sizeof(*call));
	call->entry.verb = verb;
	if (!journal_is_on())
		return;
	call->entry.began = journal_stamp(site_number(caller));
	call->entry.object = record ? record->id : 0;
	call->subject = call->entry.object ? object : NULL;
	if (!own_thread)
		begin_thread(call->entry.began.tid);
	struct journal_thread *thread = own_thread;

	if (!thread)
		return;
	call->entry.within = call->outer_verb = thread->verb;
	call->outer_object = thread->object;
	call->outer_since = thread->since;
	record_change(thread);
	if (!thread->verb) {
		thread->outer_verb = verb;
		thread->outer_object = call->entry.object;
	}
	thread->verb = verb;
	thread->object = call->entry.object;
	thread->since = call->entry.began;
	record_publish(thread);
}

bool call_end_quietly(struct call *call, int error)
{
	struct journal_thread *thread = own_thread;

	call->entry.error = error;
	if (!call->entry.began.order)
		return false;
	if (thread) {
		record_change(thread);
		thread->verb = call->outer_verb;
		thread->object = call->outer_object;
		thread->since = call->outer_since;
		if (!thread->verb) {
			thread->outer_verb = 0;
			thread->outer_object = 0;
		}
		record_publish(thread);
	}
	return !error && journal_is_on();
}

bool call_end(struct call *call, int error)
{
	bool succeeded = call_end_quietly(call, error);
	struct journal_call *record =
		call->entry.began.order
			? record_new(error ? JOURNAL_FAILED_CALL : JOURNAL_CALL, sizeof(*record))
			: NULL;

	if (record) {
		call->entry.record = record->record;
		call->entry.milliseconds = (clock_now() - call->entry.began.time) / MILLISECOND;
		*record = call->entry;
		record_publish(record);
		if (!retain_call(&call->entry, call->subject))
			record_retire(record);
	}
	return succeeded;
}

void calls_forget(void)
{
	spin_unlock(&lock);
	memset(module_ids, 0, sizeof(module_ids));
	site_count = 0;
	generation++;
	own_thread = NULL;
	store_relaxed(&modules.count, 0);
	sites_forget();
}
