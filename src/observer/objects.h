/* From the program's pointers to the records of their objects. Nothing here changes errno. */
#pragma once

#include "observer/call.h"

/* The record of the live object that the program knows by `handle`, or NULL. Takes no lock. */
void *object_of(const void *handle);
/* Its id, or 0. */
uint64_t object_id(const void *handle);
/* The record of the object that last had this handle and is dead, while it lasts. Takes a lock. */
void *object_dead(const void *handle);

/*
 * A record for what `call` has made, or NULL if `handle` is NULL or nothing is observed. Sets the
 * call's `made`, so it comes before call_end(). Fill it, then call record_publish().
 */
void *object_new(struct call *call, enum journal_kind kind, size_t size, const void *handle,
		 const struct ibv_context *context);
/* After `call` has destroyed it. Look `object` up before, since its handle is now anybody's. */
void object_end(const struct call *call, void *object);

typedef bool object_chooser(const struct journal_object *object, void *context);
/* Marks as JOURNAL_RETAINED those that are chosen, of the live and the lately dead. Takes a lock.
 */
void objects_retain(object_chooser *choose, void *context);
