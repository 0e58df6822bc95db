/* Memory regions. */
#include <inttypes.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "os/sys.h"
#include "verbs/cq.h"
#include "verbs/operations.h"
#include "verbs/pages.h"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

enum {
	ACCESS_WRITES = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
			IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND,
	ACCESS_KNOWN =
		ACCESS_WRITES | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_ZERO_BASED | IBV_ACCESS_HUGETLB,
};

static int check_access(const struct call *call, unsigned int access)
{
	if (access & IBV_ACCESS_ON_DEMAND)
		return refuse_feature(call, "IBV_ACCESS_ON_DEMAND is not supported");
	if (access & ~ACCESS_KNOWN)
		return refuse_invalid(call, "access has the unknown bits %#x",
				      access & ~ACCESS_KNOWN);
	if (access & IBV_ACCESS_LOCAL_WRITE)
		return 0;
	if (access & IBV_ACCESS_REMOTE_WRITE)
		return refuse_invalid(call, "IBV_ACCESS_REMOTE_WRITE needs IBV_ACCESS_LOCAL_WRITE");
	if (access & IBV_ACCESS_REMOTE_ATOMIC)
		return refuse_invalid(call,
				      "IBV_ACCESS_REMOTE_ATOMIC needs IBV_ACCESS_LOCAL_WRITE");
	return 0;
}

static int check_range(const struct call *call, const struct node *node, uint64_t address,
		       uint64_t length, uint64_t iova)
{
	uint64_t page = getpagesize();

	if (length == 0)
		return refuse(call, REFUSAL(BAD_MEMORY, EINVAL, address), "length is 0");
	if (length > UINT64_MAX - page || address > UINT64_MAX - page - length ||
	    iova > UINT64_MAX - (length - 1))
		return refuse(call, REFUSAL(BAD_MEMORY, EINVAL, address, length),
			      "%" PRIu64 " bytes run past the end of the address space", length);
	if ((address ^ iova) % page)
		return refuse_invalid(call,
				      "iova %#" PRIx64 " and addr %#" PRIx64
				      " need the same offset in their pages",
				      iova, address);
	return refuse_above(call, "length", length, "max_mr_size", node->device.max_mr_size);
}

static int check_memory(const struct call *call, uint64_t address, uint64_t length,
			unsigned int access)
{
	uint64_t bad = 0;
	const char *problem = pages_check(address, length, access & ACCESS_WRITES, &bad);

	if (!problem)
		return 0;
	return refuse(call, REFUSAL(BAD_MEMORY, EFAULT, address, length, bad),
		      "of the %" PRIu64 " bytes at %#" PRIx64 ", the page at %#" PRIx64 " %s",
		      length, address, bad, problem);
}

static bool may_lock_any_amount(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	sys(SYS_capget, &header, sets);
	return sets[CAP_TO_INDEX(CAP_IPC_LOCK)].effective & CAP_TO_MASK(CAP_IPC_LOCK);
}

/* Notes the registration that takes the process past what the kernel would pin for a card. */
static void note_memlock(const struct call *call, const struct mapping *added)
{
	uint64_t pinned = mappings_pinned_bytes();
	struct rlimit limit;

	if (getrlimit(RLIMIT_MEMLOCK, &limit) || pinned <= limit.rlim_cur ||
	    pinned - (added->end - added->start) > limit.rlim_cur || may_lock_any_amount())
		return;
	refuse(call, REFUSAL(MEMLOCK_LIMIT, 0, pinned, limit.rlim_cur),
	       "a card would now have %" PRIu64 " bytes pinned, but RLIMIT_MEMLOCK is %" PRIu64,
	       pinned, (uint64_t)limit.rlim_cur);
}

static struct ibv_mr *register_region(const struct call *call, struct user_pd *pd, void *start,
				      size_t length, uint64_t iova, unsigned int flags)
{
	/* A device may ignore the optional flags. */
	unsigned int access = flags & ~IBV_ACCESS_OPTIONAL_RANGE;
	uint64_t address = (uintptr_t)start;
	struct user_context *context = pd->handle.context;
	int error = handle_check(call, &pd->handle) ?: check_access(call, access);

	if (!error)
		error = check_range(call, context->node, address, length, iova);
	if (!error)
		error = check_memory(call, address, length, access);
	if (error)
		return as_null(error);
	struct rpc_create create = {
		.kind = OBJECT_REGION,
		.pd = pd->handle.id.slot,
		.region = { address, length, access & IBV_ACCESS_ZERO_BASED ? 0 : iova, access },
	};
	struct user_mr *mr = handle_allocate(call, sizeof(*mr));

	if (!mr)
		return NULL;
	error = handle_create(call, &mr->handle, context, &create, NULL);
	if (error) {
		free(mr);
		return as_null(error);
	}
	struct region *region = &fabric->regions[mr->handle.id.slot];

	mr->ibv = (struct ibv_mr){
		.context = pd->ibv.context,
		.pd = &pd->ibv,
		.addr = start,
		.length = length,
		.handle = mr->handle.id.slot,
		.lkey = region->lkey,
		.rkey = region->rkey,
	};
	mappings_add(&mr->mapping, region);
	handle_publish(&mr->handle);
	note_memlock(call, &mr->mapping);
	return &mr->ibv;
}

EXPORT struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *address, size_t length, int access)
{
	return register_region(&THIS_CALL, user_pd(pd), address, length, (uintptr_t)address,
			       access);
}

EXPORT struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *address, size_t length,
				      uint64_t iova, int access)
{
	return register_region(&THIS_CALL, user_pd(pd), address, length, iova, access);
}

/* The header turns both of the above into this one, unless their flags are constant. */
EXPORT struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *address, size_t length,
				       uint64_t iova, unsigned int access)
{
	const char *name = iova == (uintptr_t)address ? "ibv_reg_mr" : "ibv_reg_mr_iova";

	return register_region(&CALL_NAMED(name), user_pd(pd), address, length, iova, access);
}

static int deregister(const struct call *call, struct user_mr *mr)
{
	const struct region *region = &fabric->regions[mr->handle.id.slot];
	int error = handle_destroy(call, &mr->handle);

	/* Bytes that wait for a poll must land now: afterwards, the memory may be freed. */
	if (!error && (atomic_load(&region->staged) || !handle_object(&mr->handle)))
		user_cqs_deliver(mr->handle.context);
	return error;
}

EXPORT int ibv_dereg_mr(struct ibv_mr *ibv_mr)
{
	struct user_mr *mr = user_mr(ibv_mr);
	int error = handle_is_ours(&mr->handle) ? deregister(&THIS_CALL, mr) : 0;

	if (!error)
		free(mr);
	return as_errno(error);
}

EXPORT int ibv_rereg_mr(struct ibv_mr *mr UNUSED, int flags UNUSED, struct ibv_pd *pd UNUSED,
			void *address UNUSED, size_t length UNUSED, int access UNUSED)
{
	refuse_unsupported(CALLER, __func__);
	/* The one result which says that the old region is still good. */
	return IBV_REREG_MR_ERR_INPUT;
}

struct ibv_mw *verbs_alloc_mw(struct ibv_pd *pd UNUSED, enum ibv_mw_type type UNUSED)
{
	refuse_unsupported(CALLER, "ibv_alloc_mw");
	return NULL;
}
