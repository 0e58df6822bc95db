#include <stdlib.h>

#include "observer/errno_guard.h"
#include "observer/forks.h"
#include "observer/retention.h"
#include "observer/shadow.h"
#include "os/spin.h"

struct map shadows;

/* Guards changes to the map, and these lists. */
static struct spin lock;
static struct shadow *living;
static struct {
	struct shadow *first;
	struct shadow *last;
	size_t count;
} dead[JOURNAL_KINDS];

/* NULL for one from before a fork, whose record is zeros. */
static struct journal_object *record_of(const struct shadow *shadow)
{
	struct journal_object *object = shadow ? shadow->record : NULL;

	return object && object->record.id ? object : NULL;
}

void *object_of(const void *handle)
{
	return handle && !((uintptr_t)handle & 3) ? record_of(shadow_of(handle)) : NULL;
}

void *shadow_of_kind(const void *handle, enum journal_kind kind)
{
	struct shadow *shadow = handle ? shadow_of(handle) : NULL;

	return record_of(shadow) && shadow->kind == kind ? shadow : NULL;
}

uint64_t object_id(const void *handle)
{
	const struct journal_object *object = object_of(handle);

	return object ? object->record.id : 0;
}

void *object_dead(const void *handle)
{
	spin_lock(&lock);
	void *object = record_of(map_find(&shadows, (uintptr_t)handle + 1));

	spin_unlock(&lock);
	return object;
}

static void bury(struct shadow *shadow)
{
	__typeof__(&dead[0]) list = &dead[shadow->kind];

	shadow->next = NULL;
	*(list->count++ ? &list->last->next : &list->first) = shadow;
	list->last = shadow;
	if (list->count <= KEPT_RECORDS)
		return;
	struct shadow *oldest = list->first;

	list->first = oldest->next;
	list->count--;
	map_remove(&shadows, (uintptr_t)oldest->handle + 1, oldest);
	free(oldest);
}

static void end_locked(struct shadow *shadow, uint32_t site, uint32_t flags)
{
	struct journal_object *object = record_of(shadow);

	map_put(&shadows, (uintptr_t)shadow->handle + 1, shadow);
	map_remove(&shadows, (uintptr_t)shadow->handle, shadow);
	if (shadow->alias)
		map_remove(&shadows, shadow->alias, shadow);
	/* One from before a fork is in no list. */
	if (!object)
		return;
	record_change(object);
	object->destroyed = journal_stamp(site);
	object->flags |= flags;
	object->flags |= retain_ended(object) ? JOURNAL_RETAINED : 0;
	record_publish(object);
	record_retire(object);
	*(shadow->previous ? &shadow->previous->next : &living) = shadow->next;
	if (shadow->next)
		shadow->next->previous = shadow->previous;
	bury(shadow);
}

void object_end(const struct call *call, void *record)
{
	KEEP_ERRNO;
	struct journal_object *object = record;

	if (!object || !object->handle)
		return;
	spin_lock(&lock);
	struct shadow *shadow = map_find(&shadows, object->handle);

	if (shadow && shadow->record == object) {
		end_locked(shadow, call->entry.began.site, 0);
	} else if (!object->destroyed.site) {
		/* Another thread was given its handle before we came here. */
		object->destroyed.site = call->entry.began.site;
	}
	spin_unlock(&lock);
}

void shadows_close(const struct call *call, const struct ibv_context *context, uint64_t id)
{
	KEEP_ERRNO;

	spin_lock(&lock);
	for (struct shadow *next, *shadow = living; shadow; shadow = next) {
		const struct journal_object *object = shadow->record;

		next = shadow->next;
		if (shadow->context == context &&
		    (object->context == id || object->record.id == id))
			end_locked(shadow, call->entry.began.site,
				   shadow->kind == JOURNAL_CONTEXT ? 0
								   : JOURNAL_CLOSED_WITH_CONTEXT);
	}
	spin_unlock(&lock);
}

static void retain_among(struct shadow *shadow, object_chooser *choose, void *context)
{
	for (; shadow; shadow = shadow->next) {
		struct journal_object *object = shadow->record;

		if (choose(object, context))
			__atomic_fetch_or(&object->flags, JOURNAL_RETAINED, __ATOMIC_RELAXED);
	}
}

void objects_retain(object_chooser *choose, void *context)
{
	spin_lock(&lock);
	retain_among(living, choose, context);
	for (size_t kind = 0; kind < JOURNAL_KINDS; kind++)
		retain_among(dead[kind].first, choose, context);
	spin_unlock(&lock);
}

/* Returns the id of the object with this handle, if a verb within `call` has already recorded it.
 */
static uint64_t end_predecessor(const struct call *call, enum journal_kind kind, const void *handle)
{
	uint64_t id = 0;

	spin_lock(&lock);
	struct shadow *shadow = shadow_of(handle);
	const struct journal_object *object = record_of(shadow);

	if (object && shadow->kind == kind && object->created.tid == call->entry.began.tid &&
	    object->created.order > call->entry.began.order)
		id = object->record.id;
	else if (shadow)
		end_locked(shadow, 0, 0);
	spin_unlock(&lock);
	return id;
}

void *shadow_new(struct call *call, enum journal_kind kind, size_t size, const void *handle,
		 const struct ibv_context *context, size_t room)
{
	KEEP_ERRNO;

	if (!handle)
		return NULL;
	/* Also when nothing is observed: the old shadow must not be taken for this object's. */
	call->entry.made = end_predecessor(call, kind, handle);
	if (call->entry.made || !call->entry.began.order || !journal_is_on())
		return NULL;
	struct shadow *shadow = calloc(1, room);
	struct journal_object *object = shadow ? record_new(kind, size) : NULL;
	bool kept = false;

	if (object) {
		*shadow = (struct shadow){ .record = object,
					   .handle = handle,
					   .context = context,
					   .kind = kind,
					   .last_sender = site_known(NULL) };
		object->handle = (uintptr_t)handle;
		object->context = object_id(context);
		object->created = call->entry.began;
		spin_lock(&lock);
		kept = map_put(&shadows, (uintptr_t)handle, shadow);
		if (kept) {
			shadow->next = living;
			if (living)
				living->previous = shadow;
			living = shadow;
		}
		spin_unlock(&lock);
	}
	if (!kept) {
		free(shadow);
		journal_stop("cannot keep track of its objects", ENOMEM);
		return NULL;
	}
	call->entry.made = object->record.id;
	return shadow;
}

void *object_new(struct call *call, enum journal_kind kind, size_t size, const void *handle,
		 const struct ibv_context *context)
{
	struct shadow *shadow = shadow_new(call, kind, size, handle, context, sizeof(*shadow));

	return shadow ? shadow->record : NULL;
}

void shadow_alias(struct shadow *shadow, uint64_t key)
{
	KEEP_ERRNO;

	spin_lock(&lock);
	shadow->alias = key;
	if (!map_put(&shadows, key, shadow))
		journal_stop("cannot keep track of its objects", ENOMEM);
	spin_unlock(&lock);
}

void shadows_forget_sites(void)
{
	spin_lock(&lock);
	for (struct shadow *shadow = living; shadow; shadow = shadow->next) {
		store_relaxed(&shadow->last_sender, site_known(NULL));
		WRITE_ONCE(shadow->last_builder, 0);
		WRITE_ONCE(shadow->last_poller, 0);
	}
	spin_unlock(&lock);
}

/* The map stays, since inherited objects still call through us. */
void objects_forget(void)
{
	spin_unlock(&lock);
	living = NULL;
	memset(dead, 0, sizeof(dead));
}
