#include "diagnosis/live/peers.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "diagnosis/live/search.h"
#include "diagnosis/live/table.h"
#include "diagnosis/rules/mangling.h"

struct connection {
	LIST_ENTRY(connection) link;
	uint32_t slot;
};

/* By slot, the queue pairs that have been connected; and by the index of their destination. */
static struct table connections;
static LIST_HEAD(, connection) * destinations;

bool is_connected(const struct qp *qp)
{
	return qp->service != SERVICE_UD && qp_state(qp) >= IBV_QPS_RTR && qp->attr.path_mtu;
}

const struct qp *peer_of(const struct qp *qp)
{
	return (is_connected(qp) || qp->route.link == LINK_IWARP) && !qp->route.remote
		       ? qp_find(qp->attr.dest_qp_num & QPN_MASK)
		       : NULL;
}

static bool has_local_peer(const struct qp *qp)
{
	return object_is_live(&qp->object) && is_connected(qp) && !qp->route.remote;
}

static void unlist(struct connection *connection)
{
	LIST_REMOVE(connection, link);
	table_remove(&connections, connection->slot);
}

static void list_connection(enum object_kind kind UNUSED, uint32_t slot)
{
	uint32_t destination = fabric->qps[slot].attr.dest_qp_num & QPN_MASK;
	struct connection *connection = table_at(&connections, slot);

	if (connection)
		unlist(connection);
	connection = table_get(&connections, slot, 0, sizeof(*connection));
	if (!connection)
		return;
	connection->slot = slot;
	LIST_INSERT_HEAD(&destinations[qpn_index(destination)], connection, link);
}

void peers_forget(void)
{
	table_clear(&connections);
	free(destinations);
	destinations = NULL;
}

const struct qp *find_connected_to(uint32_t qpn, uint32_t except)
{
	destinations = destinations ?: calloc(QPN_INDEX_SIZE, sizeof(*destinations));
	if (!destinations)
		return NULL;
	work_set_drain(&fabric->connected, list_connection);
	for (struct connection *at = LIST_FIRST(&destinations[qpn_index(qpn)]), *next; at;
	     at = next) {
		const struct qp *qp = &fabric->qps[at->slot];

		next = LIST_NEXT(at, link);
		if (!has_local_peer(qp))
			unlist(at);
		else if (qp->qpn != qpn && qp->qpn != except &&
			 (qp->attr.dest_qp_num & QPN_MASK) == qpn)
			return qp;
	}
	return NULL;
}

/* A live one is the better guess; among equals, the later slot. */
static bool is_likelier(const struct qp *qp, const struct qp *rival)
{
	if (rival && object_is_live(&qp->object) != object_is_live(&rival->object))
		return object_is_live(&qp->object);
	return !rival || qp > rival;
}

const struct qp *find_original(uint32_t given)
{
	struct origins origins = mangling_origins(given, 24);
	const struct qp *best = NULL;

	for (uint32_t qpn; mangling_next_origin(&origins, &qpn);) {
		const struct qp *qp = qp_find(qpn);

		if (qp && mangling_of(given, qpn, 24) && is_likelier(qp, best))
			best = qp;
	}
	return best;
}

static bool is_from_peer(const struct qp *qp, const struct evidence *drop)
{
	return qp->service != SERVICE_UD && gids_equal(&qp->route.dgid, &drop->route.sgid);
}

bool is_awaited(const struct qp *qp, const struct evidence *drop)
{
	uint32_t oldest = qp->requester.unacknowledged_psn;

	if (!is_connected(qp))
		return false;
	if (!operation_is_response(drop->operation))
		return drop->psn == qp->responder.expected_psn;
	return psn_distance(oldest, drop->psn) < psn_distance(oldest, qp->requester.unsent_psn);
}

static bool may_be_meant(const struct qp *qp, const struct evidence *drop)
{
	return object_is_live(&qp->object) && qp->object.node == drop->values[0] &&
	       qp->qpn != drop->qpn && (!is_connected(qp) || is_from_peer(qp, drop));
}

static bool waits_for(uint32_t slot, const void *context)
{
	const struct qp *qp = &fabric->qps[slot];
	const struct evidence *drop = context;

	return may_be_meant(qp, drop) && is_awaited(qp, drop) &&
	       (operation_is_response(drop->operation) || !qp->responder.accepted);
}

const struct qp *find_meant(const struct evidence *drop)
{
	struct origins origins = mangling_origins(drop->qpn, 24);

	for (uint32_t qpn; mangling_next_origin(&origins, &qpn);) {
		const struct qp *qp = qp_find(qpn);

		if (qp && mangling_of(drop->qpn, qpn, 24) && may_be_meant(qp, drop))
			return qp;
	}
	uint32_t slot = search_slots(OBJECT_QP, waits_for, drop);

	return slot ? &fabric->qps[slot] : NULL;
}
