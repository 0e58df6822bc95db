#include "agent/objects/usage.h"

#include "agent/core/runs.h"

struct credit {
	const struct record *record;
	/* If set, only this run is credited, and in `instead`. */
	const struct run *only;
	struct usage *instead;
};

static void add_qp(struct usage *usage, const struct qp *qp)
{
	struct node_usage *node = &usage->nodes[qp->object.node];
	struct traffic traffic = qp->requester.traffic;

	traffic_add(&traffic, &qp->responder.traffic);
	usage->connected |= qp->history.rtr_site || qp->mtu;
	if (!traffic.sent_packets && !traffic.received_packets)
		return;
	usage->crossed = true;
	node->sent_packets += traffic.sent_packets;
	node->sent_bytes += traffic.sent_bytes;
	node->received_packets += traffic.received_packets;
	node->received_bytes += traffic.received_bytes;
}

static void credit_run(struct run *run, void *context)
{
	const struct credit *credit = context;
	struct usage *usage = credit->instead ?: &run->usage;

	if (credit->only && run != credit->only)
		return;
	usage->listed = true;
	usage->opened |= credit->record->kind != OBJECT_PROCESS;
	if (credit->record->kind == OBJECT_QP)
		add_qp(usage, record_qp(credit->record));
}

static void credit_runs(struct credit *credit)
{
	const struct object *object = credit->record->object;
	const struct process *process = object_process(object);

	if (!process || process->is_driver)
		return;
	runs_rewind();
	runs_visit(object->process, credit_run, credit);
}

void usage_credit(const struct record *record)
{
	credit_runs(&(struct credit){ .record = record });
}

void usage_of_run(struct usage *usage, uint64_t run)
{
	struct credit credit = { .only = runs_find(run), .instead = usage };
	uint32_t used = atomic_load(&fabric->slots_used[OBJECT_QP]);

	*usage = credit.only ? credit.only->usage : (struct usage){ 0 };
	for (uint32_t slot = 0; credit.only && slot < used; slot++) {
		enum life life = atomic_load(&fabric->qps[slot].object.life);

		if (life != LIFE_LIVE && life != LIFE_DYING)
			continue;
		credit.record = slots_record(OBJECT_QP, slot);
		credit_runs(&credit);
	}
}
