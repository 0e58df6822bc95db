#include "doctor/mapping.h"

#include <inttypes.h>

#include "doctor/casebook.h"
#include "doctor/patient.h"

static const char *user_name(enum key_use use)
{
	if (use == KEY_USE_REMOTE)
		return "a peer's request";
	return use == KEY_USE_RECEIVE ? "a receive" : "a work request";
}

static bool diagnose_mapping(struct finding *finding, const struct evidence *record)
{
	const struct region *region = region_find(record->values[MEMORY_KEY]);

	if (!region)
		return false;
	uint64_t address = record->values[MEMORY_ADDRESS];
	uint64_t length = record->values[MEMORY_LENGTH];
	const struct region_change *change =
		region_find_change(region, region->address + (address - region->iova), length);
	struct end end = describe_process_end(object_process(&region->object),
					      change ? change->site : region->object.created_at);

	end.node = region->object.node;
	finding_start(finding, FINDING_MAPPING_CHANGED);
	finding_add_end(finding, &end);
	blame_call(finding, &region->object, region->object.created_at);
	APPEND(finding->message,
	       "%s uses %" PRIu64 " bytes at %#" PRIx64 " in %s (pid %d), where registered memory "
	       "has been unmapped or replaced",
	       user_name(record->values[MEMORY_USE]), length, address, end.program, end.pid);
	APPEND(finding->because, "the region was registered%s",
	       describe_at(&region->object, region->object.created_at).text);
	if (change)
		APPEND(finding->because, ", and its pages were taken away%s",
		       describe_at(&region->object, change->site).text);
	APPEND(finding->because, "; a card would go on using the old pages, which the program no "
				 "longer sees");
	APPEND(finding->fix, "deregister memory before unmapping or freeing it, and register the "
			     "new memory afresh");
	finding_add_number(finding, "key", record->values[MEMORY_KEY]);
	finding_add_address(finding, "address", address);
	finding_add_number(finding, "length", length);
	return true;
}

void take_remapped(const struct evidence *record)
{
	struct finding finding;

	if (!diagnose_mapping(&finding, record))
		return;
	APPEND(finding.symptom, "stale data on a card; here, the new memory is used or the request "
				"fails");
	casebook_add(&finding, WEIGHT_ERROR, 1);
}

void take_unmapped(const struct qp *qp, const struct evidence *record, UNUSED uint64_t now)
{
	bool remote = record->values[MEMORY_USE] == KEY_USE_REMOTE;
	const struct qp *user = remote && record->peer_qpn ? qp_find(record->peer_qpn) : qp;
	struct finding finding;

	if (!user || !diagnose_mapping(&finding, record))
		return;
	add_end(&finding, user, 0);
	if (remote && !service_is_reliable(user->service)) {
		APPEND(finding.symptom, "the write succeeds, and nothing arrives");
		casebook_add(&finding, WEIGHT_ERROR, 1);
	} else {
		patient_failed(user, &finding);
	}
}
