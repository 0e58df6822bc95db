/* Keys and ranges that the adapter refused. */
#include "doctor/diagnose.h"
#include "doctor/mangling.h"

static uint32_t key_of(const struct region *region, bool remote)
{
	return remote ? region->rkey : region->lkey;
}

static const struct region *find_original(const struct qp *owner, uint32_t key, bool remote)
{
	for (uint32_t slot = load_acquire(&fabric->slots_used[OBJECT_REGION]); slot-- > 1;) {
		const struct region *region = &fabric->regions[slot];

		if (object_is_live(&region->object) && region->object.node == owner->object.node &&
		    mangling_of(key, key_of(region, remote), 32))
			return region;
	}
	return NULL;
}

/* The refused request is in the ring until it has been polled, and mostly for longer. */
static uint64_t request_site(const struct qp *qp, uint64_t address)
{
	uint32_t posted = load_acquire(&qp->sends.posted);

	if (!object_is_live(&qp->object))
		return 0;
	for (uint32_t back = min_u64(posted, qp->sends.depth); back; back--) {
		const struct send_wqe *send = send_wqe_at(qp, posted - back);

		if (send->remote.address == address ||
		    (send->count && !(send->flags & WQE_INLINE) && send->list[0].addr == address))
			return send->site;
	}
	return 0;
}

bool diagnose_memory(struct finding *finding, const struct evidence *record, const struct qp *owner,
		     const struct qp *user)
{
	uint32_t key = record->values[MEMORY_KEY];
	uint64_t address = record->values[MEMORY_ADDRESS];
	bool remote = record->values[MEMORY_USE] == KEY_USE_REMOTE;
	const struct region *region = region_find(key) ?: find_original(owner, key, remote);
	struct mangled values[2];
	size_t count = 0;
	uint64_t actual;

	if (!region)
		return false;
	const char *how = mangling_of(key, key_of(region, remote), 32);

	if (how)
		values[count++] = (struct mangled){ remote ? "rkey" : "lkey", how, key,
						    key_of(region, remote) };
	how = mangling_of_address(address, region->iova, region->length, &actual);
	if (how)
		values[count++] =
			(struct mangled){ remote ? "remote_addr" : "addr", how, address, actual };
	if (count)
		explain_mangled(finding, user, request_site(user, address), owner, values, count);
	return count;
}
