#include "agent/tap.h"

#include "agent/capture.h"
#include "agent/cma.h"
#include "agent/runs.h"
#include "agent/shake.h"
#include "link/local.h"
#include "link/multicast.h"

struct visit {
	void (*function)(struct run *run, void *context);
	void *context;
};

struct sighting {
	const struct packet *packet;
	const uint8_t *payload;
};

static void visit_member(struct qp *qp, void *context)
{
	const struct visit *visit = context;

	runs_visit(qp->object.process, visit->function, visit->context);
}

/* Each once: the sender's runs, and those of the QPs at which the packet arrives. */
static void visit_runs(const struct qp *from, const struct packet *packet, struct visit visit)
{
	const struct node *node = local_find_node(packet->route);
	struct qp *to = qp_find(packet->dest_qpn);

	runs_rewind();
	runs_visit(from->object.process, visit.function, visit.context);
	if (packet->dest_qpn == QPN_MULTICAST)
		multicast_visit(packet->route, visit_member, &visit);
	else if (to && node == node_of(&to->object) && load_relaxed(&node->up) &&
		 object_process(&to->object))
		visit_member(to, &visit);
}

static void add_interest(struct run *run, void *context)
{
	enum tap_interest *interest = context;

	if (run->capture && capture_is_behind(run->capture))
		*interest = TAP_IS_BEHIND;
	else if (run_taps(run))
		*interest = max_u64(*interest, TAP_WATCHES);
}

static enum tap_interest interest_in(const struct qp *from, const struct packet *packet)
{
	enum tap_interest interest = TAP_IGNORES;

	if (runs_tap_any())
		visit_runs(from, packet, (struct visit){ add_interest, &interest });
	return interest;
}

static void add_to_capture(struct run *run, void *context)
{
	const struct sighting *sighting = context;

	if (run->capture)
		capture_add(run->capture, sighting->packet, sighting->payload);
}

static void record(const struct qp *from, const struct packet *packet, const uint8_t *payload,
		   const struct fate *fate UNUSED)
{
	visit_runs(from, packet,
		   (struct visit){ add_to_capture, &(struct sighting){ packet, payload } });
}

static bool cuts(const struct qp *from UNUSED)
{
	return false;
}

static void judge(const struct qp *from, const struct packet *packet, struct fate *fate)
{
	shake_judge(from, packet, fate);
}

const struct tap agent_tap = {
	.cuts = cuts,
	.interest = interest_in,
	.holds = shake_holds,
	.judge = judge,
	.record = record,
};

void tap_datagram(const struct datagram *datagram, const struct packet *packet)
{
	struct sighting sighting = { packet, datagram->mad };

	if (!runs_tap_any() || !load_relaxed(&fabric->nodes[datagram->node].up))
		return;
	const struct node *to = local_find_node(&datagram->route);

	runs_rewind();
	runs_visit(datagram->process, add_to_capture, &sighting);
	if (to && load_relaxed(&to->up))
		runs_visit(cma_addressee(to->number, datagram), add_to_capture, &sighting);
}
