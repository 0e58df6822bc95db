#include "agent/gsi.h"

#include "agent/loop.h"
#include "agent/tap.h"
#include "agent/work.h"
#include "progress/parcel.h"

static void (*listeners[UINT8_MAX + 1])(const struct datagram *datagram);
static uint32_t next_psn[MAX_NODES];

/* Every turn delivers, so the timer only has to end the sleep. */
static void due(struct timer *timer UNUSED)
{
}

static struct timer timer = { .fire = due };

void gsi_send(const struct datagram *datagram)
{
	struct node *node = &fabric->nodes[datagram->node];
	struct span payload;
	struct packet packet = {
		.route = &datagram->route,
		.payload = &payload,
		.service = SERVICE_UD,
		.operation = OP_SEND,
		.flags = PACKET_ONLY,
		.pkey = datagram->pkey,
		.mtu = MAD_BYTES,
		.dest_qpn = datagram->dest_qpn,
		.source_qpn = QPN_GENERAL_SERVICES,
		.psn = next_psn[datagram->node]++ & PSN_MASK,
		.count = 1,
		.length = MAD_BYTES,
		.qkey = QKEY_GENERAL_SERVICES,
	};

	span_of_buffer(&payload, datagram->mad, MAD_BYTES);
	tap_datagram(datagram, &packet);
	if (parcel_send(work_crank(), node, &packet, NULL) == VERDICT_LATER) {
		atomic_fetch_add(&node->send_discards, 1);
	} else if (load_relaxed(&node->up)) {
		node->traffic.sent_packets++;
		node->traffic.sent_bytes += packet_wire_bytes(&packet);
	}
	timer_set(&timer, clock_now());
}

void gsi_listen(uint8_t class, void (*receive)(const struct datagram *datagram))
{
	listeners[class] = receive;
}

static void take(const struct datagram *datagram)
{
	uint8_t class = datagram->mad[MAD_CLASS_AT];

	if (listeners[class])
		listeners[class](datagram);
	else if (listeners[GSI_OTHER_CLASSES])
		listeners[GSI_OTHER_CLASSES](datagram);
}

void gsi_deliver(void)
{
	timer_set(&timer, parcels_deliver(work_crank(), clock_now(), take));
}

void gsi_stop(void)
{
	parcels_discard();
	timer_set(&timer, NEVER);
}
