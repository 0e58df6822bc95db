/* Protection domains, regions and windows. */
#include <sys/resource.h>

#include "observer/process.h"
#include "observer/replaced.h"
#include "observer/verb.h"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

static struct ibv_pd *made_pd(struct call *call, struct ibv_pd *pd, uint64_t parent, uint32_t flags)
{
	struct journal_object *record =
		object_new(call, JOURNAL_PD, sizeof(*record), pd, pd ? pd->context : NULL);

	if (record) {
		record->pd = parent;
		record->flags = flags;
	}
	return end_making(call, record, pd);
}

EXPORT struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	struct ibv_pd *pd;
	BEGIN(ibv_alloc_pd, context, 0);

	pd = REAL(ibv_alloc_pd)(context);
	if (pd)
		context_adopt(context, CALLER);
	return made_pd(&call, pd, 0, 0);
}

EXPORT struct ibv_pd *ibv_import_pd(struct ibv_context *context, uint32_t pd_handle)
{
	BEGIN(ibv_import_pd, context, pd_handle);
	return made_pd(&call, REAL(ibv_import_pd)(context, pd_handle), 0, JOURNAL_SHARED);
}

struct ibv_pd *observed_alloc_parent_domain(struct ibv_context *context,
					    struct ibv_parent_domain_init_attr *attr)
{
	BEGIN(ibv_alloc_parent_domain, context, attr ? subject_id(attr->pd) : 0);
	return made_pd(&call, provider_of(context)->extended.alloc_parent_domain(context, attr),
		       call.entry.arguments[0], 0);
}

EXPORT int ibv_dealloc_pd(struct ibv_pd *pd)
{
	DESTROY(ibv_dealloc_pd, REAL(ibv_dealloc_pd), pd);
}

EXPORT void ibv_unimport_pd(struct ibv_pd *pd)
{
	void *object = object_of(pd);
	BEGIN(ibv_unimport_pd, pd, 0);

	REAL(ibv_unimport_pd)(pd);
	end_destroying(&call, object, 0);
}

static void describe_mr(struct journal_mr *record, const struct ibv_mr *mr)
{
	record->object.pd = object_id(mr->pd);
	record->address = (uintptr_t)mr->addr;
	record->length = mr->length;
	record->lkey = mr->lkey;
	record->rkey = mr->rkey;
}

/* The call's arguments are the address, the length, the access and the iova. */
static struct ibv_mr *made_mr(struct call *call, struct ibv_mr *mr)
{
	struct journal_mr *record =
		object_new(call, JOURNAL_MR, sizeof(*record), mr, mr ? mr->context : NULL);

	if (mr && record) {
		describe_mr(record, mr);
		record->access = call->entry.arguments[2];
		record->iova = call->entry.arguments[3];
		record->verb = call->entry.verb;
		if (record->verb == VERB_ibv_import_mr)
			record->object.flags = JOURNAL_SHARED;
	}
	if (!mr && errno == EFAULT && call->entry.verb == VERB_ibv_reg_mr && journal_is_on())
		misuse_find_bad_page(call);
	if (!mr && journal_is_on())
		journal->memlock_limit = process_limit(RLIMIT_MEMLOCK);
	return end_making(call, record, mr);
}

EXPORT struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	BEGIN(ibv_reg_mr, pd, (uintptr_t)addr, length, (uint32_t)access, (uintptr_t)addr);
	return made_mr(&call, REAL(ibv_reg_mr)(pd, addr, length, access));
}

EXPORT struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				      int access)
{
	BEGIN(ibv_reg_mr, pd, (uintptr_t)addr, length, (uint32_t)access, iova);
	return made_mr(&call, REAL(ibv_reg_mr_iova)(pd, addr, length, iova, access));
}

EXPORT struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				       unsigned int access)
{
	BEGIN(ibv_reg_mr, pd, (uintptr_t)addr, length, access, iova);
	return made_mr(&call, REAL(ibv_reg_mr_iova2)(pd, addr, length, iova, access));
}

EXPORT struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
					uint64_t iova, int fd, int access)
{
	BEGIN(ibv_reg_dmabuf_mr, pd, offset, length, (uint32_t)access, iova, fd);
	return made_mr(&call, REAL(ibv_reg_dmabuf_mr)(pd, offset, length, iova, fd, access));
}

struct ibv_mr *observed_reg_dm_mr(struct ibv_pd *pd, struct ibv_dm *dm, uint64_t offset,
				  size_t length, unsigned int access)
{
	BEGIN(ibv_reg_dm_mr, pd, offset, length, access);
	return made_mr(
		&call,
		provider_of(pd->context)->extended.reg_dm_mr(pd, dm, offset, length, access));
}

struct ibv_mr *observed_alloc_null_mr(struct ibv_pd *pd)
{
	BEGIN(ibv_alloc_null_mr, pd, 0, 0, IBV_ACCESS_LOCAL_WRITE);
	return made_mr(&call, provider_of(pd->context)->extended.alloc_null_mr(pd));
}

EXPORT struct ibv_mr *ibv_import_mr(struct ibv_pd *pd, uint32_t mr_handle)
{
	BEGIN(ibv_import_mr, pd, mr_handle);
	return made_mr(&call, REAL(ibv_import_mr)(pd, mr_handle));
}

EXPORT int ibv_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *addr, size_t length,
			int access)
{
	BEGIN(ibv_rereg_mr, mr, (uintptr_t)addr, length, (uint32_t)access, (uint32_t)flags,
	      subject_id(pd),
	      shadow_of_kind(mr, JOURNAL_MR) ? (uint64_t)mr->lkey << 32 | mr->rkey : 0);
	int result = REAL(ibv_rereg_mr)(mr, flags, pd, addr, length, access);
	const struct shadow *own = shadow_of_kind(mr, JOURNAL_MR);

	/* Its results are codes of its own. */
	if (call_end(&call, result ? error_of(-1) : 0) && own) {
		struct journal_mr *record = own->record;

		record_change(record);
		describe_mr(record, mr);
		if (flags & IBV_REREG_MR_CHANGE_TRANSLATION)
			record->iova = (uintptr_t)addr;
		if (flags & IBV_REREG_MR_CHANGE_ACCESS)
			record->access = access;
		record_publish(record);
	}
	return result;
}

EXPORT int ibv_dereg_mr(struct ibv_mr *mr)
{
	DESTROY(ibv_dereg_mr, REAL(ibv_dereg_mr), mr);
}

EXPORT void ibv_unimport_mr(struct ibv_mr *mr)
{
	void *object = object_of(mr);
	BEGIN(ibv_unimport_mr, mr, 0);

	REAL(ibv_unimport_mr)(mr);
	end_destroying(&call, object, 0);
}

struct ibv_mw *observed_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	BEGIN(ibv_alloc_mw, pd, type);
	struct ibv_mw *mw = provider_of(pd->context)->ops.alloc_mw(pd, type);
	struct shadow *own = shadow_new(&call, JOURNAL_MW, sizeof(struct journal_mw), mw,
					pd->context, sizeof(*own));
	struct journal_mw *record = own ? own->record : NULL;

	if (record) {
		record->object.pd = object_id(pd);
		record->type = type;
		record->rkey = mw->rkey;
		shadow_alias(own, window_key(pd->context, mw->rkey));
	}
	return end_making(&call, record, mw);
}

int observed_dealloc_mw(struct ibv_mw *mw)
{
	DESTROY(ibv_dealloc_mw, provider_of(mw->context)->ops.dealloc_mw, mw);
}
