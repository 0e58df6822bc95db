#include "cli/observe/status.h"

#include <arpa/inet.h>
#include <json.h>

#include "card/wire/link_type.h"
#include "card/wire/qp_state.h"
#include "card/wire/qp_type.h"
#include "diagnosis/journal/verbs.h"
#include "diagnosis/report/address.h"
#include "diagnosis/report/members.h"
#include "diagnosis/report/resolve.h"

static const char *name_of_port_state(uint8_t state)
{
	static const char *const names[] = { "NOP",   "DOWN",	"INIT",
					     "ARMED", "ACTIVE", "ACTIVE_DEFER" };

	return state < ARRAY_SIZE(names) ? names[state] : "?";
}

static void add_owner(struct json_object *json, const struct journal *journal)
{
	member_number(json, "pid", journal->header.pid);
	member_text(json, "program", journal->header.program);
}

static void add_process(struct json_object *row, const struct journal *journal)
{
	struct json_object *waits = member_array(row, "waits");
	const struct journal_thread *thread;

	if (journal->header.rank >= 0)
		member_number(row, "rank", journal->header.rank);
	journal_for_each(journal, JOURNAL_THREAD, thread) {
		if (!thread->tid || !thread->verb)
			continue;
		struct json_object *wait = json_object_new_object();

		member_text(wait, "for", journal_name_verb(thread->verb));
		member_text(wait, "site",
			    site_describe(journal_site_of(journal, thread->since.site)).text);
		json_object_array_add(waits, wait);
	}
}

static enum link_type link_of(const struct journal_port *port)
{
	if (port->transport == IBV_TRANSPORT_IWARP)
		return LINK_IWARP;
	return port->link_layer == IBV_LINK_LAYER_ETHERNET ? LINK_ROCE : LINK_IB;
}

static void add_port(struct json_object *row, const struct journal_port *port)
{
	struct json_object *gids = member_array(row, "gids");
	struct json_object *counters = member_object(row, "counters");

	member_text(row, "device", port->device);
	member_number(row, "port", port->number);
	member_text(row, "link", link_type_name(link_of(port)));
	member_text(row, "port_state", name_of_port_state(port->state));
	if (port->lid)
		member_number(row, "lid", port->lid);
	for (size_t i = 0; i < port->gid_count; i++) {
		struct json_object *entry = json_object_new_object();
		union ibv_gid gid;

		memcpy(gid.raw, port->gids[i].raw, sizeof(gid.raw));
		member_number(entry, "index", port->gids[i].index);
		member_text(entry, "gid", describe_gid(&gid).text);
		json_object_array_add(gids, entry);
	}
	for (size_t i = 0; i < port->counter_count; i++)
		json_object_object_add(
			counters, port->counters[i].name,
			json_object_new_uint64(port->counters[i].last - port->counters[i].first));
}

static void add_queue(struct json_object *json, const struct journal_queue *queue,
		      uint32_t capacity)
{
	member_number(json, "capacity", capacity);
	member_number(json, "posted", queue->posted - min_u64(queue->completed, queue->posted));
	member_number(json, "total", queue->posted - queue->voided);
	member_number(json, "failed", queue->failed + queue->flushed);
}

static void add_peer(struct json_object *json, const struct journal_end *end)
{
	const struct journal_end *peer = end->named ?: end->peer;

	if (end->dest_qpn)
		member_number(json, "qpn", end->dest_qpn);
	if (end->link == LINK_IB)
		member_number(json, "lid", end->dlid);
	else
		member_text(json, "gid", describe_gid(&end->dgid).text);
	if (!peer || peer->qp->object.destroyed.order || journal_has_ended(peer->journal))
		return;
	add_owner(json, peer->journal);
	member_text(json, "state", qp_state_name(peer->qp->state));
}

static void add_qp(struct json_object *row, const struct journal_end *end)
{
	const struct journal_qp *qp = end->qp;
	struct json_object *send = member_object(row, "send");
	struct json_object *receive = member_object(row, "receive");

	member_number(row, "qpn", qp->qpn);
	member_text(row, "type", qp_type_name(qp->type));
	member_text(row, "state", qp_state_name(qp->state));
	if (end->port) {
		member_text(row, "device", end->port->device);
		member_number(row, "port", end->port->number);
	}
	if (end->connected)
		add_peer(member_object(row, "peer"), end);
	add_queue(send, &qp->sends, qp->attr.cap.max_send_wr);
	if (qp->send_cq)
		member_number(send, "cq", qp->send_cq);
	if (qp->srq)
		member_number(receive, "srq", qp->srq);
	else
		add_queue(receive, &qp->receives, qp->attr.cap.max_recv_wr);
	if (qp->recv_cq)
		member_number(receive, "cq", qp->recv_cq);
}

static void add_cq(struct json_object *row, const struct journal_cq *cq)
{
	member_number(row, "id", cq->object.record.id);
	member_number(row, "capacity", cq->cqe);
	member_number(row, "polled", cq->completions);
	member_number(row, "unacknowledged_events",
		      cq->events - min_u64(cq->events_acked, cq->events));
}

static void add_srq(struct json_object *row, const struct journal_srq *srq)
{
	member_number(row, "id", srq->object.record.id);
	add_queue(row, &srq->receives, srq->max_wr);
	member_number(row, "limit", srq->limit);
}

static void add_address(struct json_object *json, const struct journal_address *address)
{
	char text[INET6_ADDRSTRLEN];

	if (!inet_ntop(address->family == AF_INET ? AF_INET : AF_INET6, address->bytes, text,
		       sizeof(text)))
		return;
	member_text(json, "address", text);
	member_number(json, "port", address->port);
}

static void add_cm_id(struct json_object *row, const struct journal *journal,
		      const struct journal_cm_id *id)
{
	const struct journal_qp *qp = journal_find(journal, JOURNAL_QP, id->qp);

	if (id->local.family)
		add_address(row, &id->local);
	if (id->last_verb)
		member_text(row, "last_call", journal_name_verb(id->last_verb));
	if (qp)
		member_number(row, "qpn", qp->qpn);
	if (id->remote.port)
		add_address(member_object(row, "peer"), &id->remote);
}

static const struct table {
	const char *name;
	/* Each record of this kind has a row. A process has no record. */
	enum journal_kind kind;
} tables[] = {
	{ "processes", JOURNAL_PADDING },
	{ "ports", JOURNAL_PORT },
	{ "qps", JOURNAL_QP },
	{ "cqs", JOURNAL_CQ },
	{ "srqs", JOURNAL_SRQ },
	{ "cm_ids", JOURNAL_CM_ID },
};

struct visitor {
	const struct journal_set *set;
	void (*visit)(struct json_object *row, void *context);
	void *context;
};

/* With no record, the process's own. */
static void visit_row(const struct visitor *visitor, const struct journal *journal,
		      const struct journal_record *record)
{
	struct json_object *row = json_object_new_object();

	add_owner(row, journal);
	if (!record)
		add_process(row, journal);
	else if (record->kind == JOURNAL_PORT)
		add_port(row, (const void *)record);
	else if (record->kind == JOURNAL_QP)
		add_qp(row, journal_set_end(visitor->set, journal, record->id));
	else if (record->kind == JOURNAL_CQ)
		add_cq(row, (const void *)record);
	else if (record->kind == JOURNAL_SRQ)
		add_srq(row, (const void *)record);
	else
		add_cm_id(row, journal, (const void *)record);
	resolve_sites(row);
	visitor->visit(row, visitor->context);
	json_object_put(row);
}

static void visit_journal(const struct visitor *visitor, const struct journal *journal,
			  enum journal_kind kind)
{
	const struct journal_record *record;

	if (kind == JOURNAL_PADDING)
		visit_row(visitor, journal, NULL);
	journal_for_each(journal, kind, record)
		if (kind == JOURNAL_PORT ||
		    !((const struct journal_object *)record)->destroyed.order)
			visit_row(visitor, journal, record);
}

static bool is_shown(const struct observation *observation, const struct journal *journal)
{
	return !journal_has_ended(journal) && observation_holds(observation, journal->path);
}

void observed_status_visit(const struct observed_status *status, const char *table,
			   void (*visit)(struct json_object *row, void *context), void *context)
{
	const struct journal_set *set = status->set;
	const struct visitor visitor = { set, visit, context };

	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		if (strcmp(tables[i].name, table) != 0)
			continue;
		for (size_t j = 0; j < set->count; j++)
			if (is_shown(status->observation, set->journals[j]))
				visit_journal(&visitor, set->journals[j], tables[i].kind);
	}
}

struct writer {
	FILE *stream;
	const char *separator;
	bool whole;
};

static void write_row(struct json_object *row, void *context)
{
	struct writer *writer = context;
	const char *text = finding_json_line(row);

	writer->whole &= text != NULL;
	fprintf(writer->stream, "%s%s", writer->separator, text ?: "{}");
	writer->separator = ",";
}

bool observed_status_write(FILE *stream, const struct observed_status *status)
{
	struct json_object *place = json_object_new_object();
	struct writer writer = { .stream = stream, .whole = true };

	member_text(place, "directory", status->observation->path);
	fprintf(stream, "{\"directory\":%s",
		finding_json_line(json_object_object_get(place, "directory")) ?: "null");
	json_object_put(place);
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		fprintf(stream, ",\"%s\":[", tables[i].name);
		writer.separator = "";
		observed_status_visit(status, tables[i].name, write_row, &writer);
		fputc(']', stream);
	}
	fputc('}', stream);
	return writer.whole;
}
