#include "diagnosis/journal/recheck.h"

#include <arpa/inet.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "card/checks/address.h"
#include "card/checks/posts.h"
#include "card/checks/qp_change.h"
#include "card/checks/queues.h"
#include "card/checks/regions.h"
#include "card/checks/users.h"
#include "diagnosis/journal/verbs.h"

struct recheck {
	struct call call;
	struct refused_call *refused;
	const struct journal *journal;
	const struct journal_call *entry;
	/* What the call was on, and that object's context. */
	const struct journal_object *object;
	const struct journal_context *context;
};

/* The errno stays the provider's own. */
int refuse(const struct call *call, const struct refusal *refusal, const char *format, ...)
{
	struct refused_call *refused =
		container_of((struct call *)call, struct recheck, call)->refused;
	int used = snprintf(refused->sentence, sizeof(refused->sentence), "%.64s: ", call->name);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(refused->sentence + used, sizeof(refused->sentence) - used, format, arguments);
	va_end(arguments);
	refused->cause = refusal->cause;
	memcpy(refused->values, refusal->values, sizeof(refused->values));
	return -EINVAL;
}

/* That port of the context's device; or, if there is none, any other. */
static const struct journal_port *find_port(const struct recheck *check, unsigned int number)
{
	const struct journal_port *port, *found = NULL;

	journal_for_each(check->journal, JOURNAL_PORT, port)
		if (!strcmp(port->device, check->context->device) &&
		    (!found || port->number == number))
			found = port;
	return found;
}

static enum link_type link_of(const struct journal_port *port)
{
	if (port->transport == IBV_TRANSPORT_IWARP)
		return LINK_IWARP;
	return port->link_layer == IBV_LINK_LAYER_ETHERNET ? LINK_ROCE : LINK_IB;
}

static struct port_view view_of(const struct recheck *check, const struct journal_port *port,
				struct ibv_port_attr *attr)
{
	*attr = (struct ibv_port_attr){ .max_mtu = port->max_mtu,
					.gid_tbl_len = (int)port->gid_tbl_len,
					.pkey_tbl_len = port->pkey_tbl_len };
	return (struct port_view){ link_of(port), &check->context->attr, attr,
				   journal_is_connectx(check->context) };
}

/* False if the entry may be one of those for which the journal had no room. */
static bool find_gid(const struct journal_port *port, unsigned int index, union ibv_gid *gid)
{
	for (uint32_t i = 0; i < port->gid_count; i++) {
		if (port->gids[i].index == index) {
			memcpy(gid, port->gids[i].raw, sizeof(*gid));
			return true;
		}
	}
	return port->gid_count >= port->gids_in_use || index >= port->gid_tbl_len;
}

static int recheck_address(const struct recheck *check, const struct ibv_ah_attr *attr)
{
	const struct journal_port *port = find_port(check, attr->port_num);
	int error = check->entry->error;
	struct ibv_port_attr port_attr;
	union ibv_gid sgid = { 0 };
	char why[200];

	if (!port)
		return 0;
	struct port_view view = view_of(check, port, &port_attr);

	if (!attr->is_global || find_gid(port, attr->grh.sgid_index, &sgid)) {
		const struct refusal refusal = {
			.cause = check_address(&view, attr, &sgid, why, sizeof(why)),
			.values = { attr->grh.sgid_index },
		};

		if (refusal.cause)
			return refuse(&check->call, &refusal, "%s", why);
	}
	if (view.link != LINK_ROCE)
		return 0;
	if (gid_is_empty(&attr->grh.dgid))
		return refuse(&check->call, REFUSAL(UNRESOLVED_GID, error, 0), "grh.dgid is unset");
	if (error != ETIMEDOUT && error != ENETUNREACH && error != EHOSTUNREACH)
		return 0;
	return refuse(&check->call, REFUSAL(UNRESOLVED_GID, error, 0),
		      "grh.dgid is %s, and the kernel found no neighbour with that address",
		      inet_ntop(AF_INET6, &attr->grh.dgid, why, sizeof(why)));
}

static int recheck_modify_qp(const struct recheck *check, const struct journal_qp *qp)
{
	const struct journal_call *entry = check->entry;
	int mask = qp_attributes_relevant(qp->type, (int)entry->arguments[0]);
	const struct journal_port *port =
		find_port(check, mask & IBV_QP_PORT ? entry->qp_attr.port_num : qp->attr.port_num);
	struct ibv_port_attr port_attr;

	if (!port || qp->type == IBV_QPT_RAW_PACKET || qp->type == IBV_QPT_DRIVER)
		return 0;
	struct port_view view = view_of(check, port, &port_attr);

	if (entry->error == EPERM && check_qkey(&check->call, &entry->qp_attr, mask))
		return -EPERM;
	return check_qp_change(&check->call, &view, qp->type, entry->arguments[1], &entry->qp_attr,
			       mask)
		       ?: mask & IBV_QP_AV ? recheck_address(check, &entry->qp_attr.ah_attr)
					   : 0;
}

static int recheck_part(const struct recheck *check, uint64_t id, const char *field)
{
	const struct journal_object *part = journal_find_object(check->journal, id);

	if (part && part->context != check->context->object.record.id)
		return refuse_other_context(&check->call, EINVAL, field);
	return 0;
}

static int recheck_create_qp(const struct recheck *check)
{
	const struct journal_qp_init *init = &check->entry->qp_init;
	const struct ibv_device_attr *device = &check->context->attr;
	const struct journal_port *port = find_port(check, 1);
	bool receives = init->type != IBV_QPT_XRC_SEND;
	struct ibv_qp_cap cap = init->cap;

	if (port && check_qp_type(&check->call, link_of(port), device, init->type))
		return -EINVAL;
	if (init->type == IBV_QPT_XRC_RECV)
		return recheck_part(check, init->xrcd, "xrcd (IBV_QP_INIT_ATTR_XRCD)");
	if (init->srq || !receives)
		cap.max_recv_wr = cap.max_recv_sge = 0;
	if (recheck_part(check, init->pd, "pd (IBV_QP_INIT_ATTR_PD)") ||
	    recheck_part(check, init->send_cq, "send_cq") ||
	    (receives && (recheck_part(check, init->recv_cq, "recv_cq") ||
			  recheck_part(check, init->srq, "srq"))) ||
	    check_qp_size(&check->call, device, &cap))
		return -EINVAL;
	if (!init->send_cq || (receives && !init->recv_cq))
		return refuse_invalid(&check->call, "%s is missing, or is no CQ that was observed",
				      init->send_cq ? "recv_cq" : "send_cq");
	return 0;
}

static uint64_t pages_of(uint64_t address, uint64_t length)
{
	return round_up(address % getpagesize() + length, getpagesize());
}

static uint64_t pinned_before(const struct recheck *check)
{
	const struct journal_mr *mr;
	uint64_t bytes = 0;

	journal_for_each(check->journal, JOURNAL_MR, mr)
		if (journal_lived_at(&mr->object, check->entry->began.order) &&
		    mr->verb == VERB_ibv_reg_mr && !(mr->access & IBV_ACCESS_ON_DEMAND))
			bytes += pages_of(mr->address, mr->length);
	return bytes;
}

static int recheck_reg_mr(const struct recheck *check)
{
	const struct journal_call *entry = check->entry;
	uint64_t address = entry->arguments[0], length = entry->arguments[1];
	uint64_t access = entry->arguments[2], limit = check->journal->header.memlock_limit;

	if (check_region_access(&check->call, access))
		return -EINVAL;
	if (access & IBV_ACCESS_ON_DEMAND)
		return 0;
	if (check_region_range(&check->call, &check->context->attr, entry->error != EINVAL, address,
			       length, entry->arguments[3]))
		return -EINVAL;
	if (entry->page.problem[0]) {
		struct phrase problem =
			phrase("%.*s", (int)sizeof(entry->page.problem), entry->page.problem);

		for (char *at = problem.text; *at; at++)
			if (*at < ' ' || *at > '~')
				*at = '?';
		return refuse_bad_page(&check->call, address, length, entry->page.address,
				       problem.text);
	}
	if (entry->error != ENOMEM && entry->error != EPERM)
		return 0;
	uint64_t pinned = pinned_before(check) + pages_of(address, length);

	return pinned > limit ? refuse_pinned(&check->call, pinned, limit) : 0;
}

static bool uses(const struct journal_object *user, uint64_t id)
{
	const struct journal_qp *qp = (const void *)user;
	const struct journal_srq *srq = (const void *)user;

	if (user->pd == id)
		return true;
	switch (user->record.kind) {
	case JOURNAL_MW:
		return ((const struct journal_mw *)user)->mr == id;
	case JOURNAL_CQ:
		return ((const struct journal_cq *)user)->channel == id;
	case JOURNAL_QP:
		return qp->send_cq == id || qp->recv_cq == id || qp->srq == id || qp->xrcd == id;
	case JOURNAL_SRQ:
		return srq->cq == id || srq->xrcd == id;
	default:
		return false;
	}
}

static int recheck_destroy(const struct recheck *check)
{
	const struct journal_object *user;
	char why[200] = "";
	uint64_t all = 0;

	if (check->entry->error != EBUSY && check->entry->error != EINVAL)
		return 0;
	for (enum journal_kind kind = JOURNAL_PD; kind <= JOURNAL_XRCD; kind++) {
		const char *noun = NULL;
		uint32_t count = 0;

		journal_for_each(check->journal, kind, user) {
			if (journal_lived_at(user, check->entry->began.order) &&
			    uses(user, check->object->record.id)) {
				noun = journal_noun(user);
				count++;
			}
		}
		word_users(why, sizeof(why), journal_noun(check->object), noun, count);
		all += count;
	}
	if (all)
		return refuse(&check->call, REFUSAL(OBJECT_BUSY, EBUSY, all), "%s", why);
	if (check->entry->error != EBUSY)
		return 0;
	return refuse(&check->call, REFUSAL(OBJECT_BUSY, EBUSY, 0), "the %s is still %s",
		      journal_noun(check->object),
		      check->call.qpn ? "attached to a multicast group" : "in use");
}

static int recheck_full_send_queue(const struct recheck *check, const struct journal_qp *qp)
{
	const struct journal_queue *sends = &qp->sends;
	uint32_t depth = qp->attr.cap.max_send_wr;
	/* Had the queue drained after this refusal, it would not stand like this now. */
	bool is_dead_end = depth && sends->signaled == sends->completions &&
			   sends->posted - sends->completed >= depth && qp->state != IBV_QPS_ERR &&
			   check->entry->request.after >= sends->oldest.after;

	if (check->entry->error != ENOMEM ||
	    check->entry->arguments[JOURNAL_POST_OUTSTANDING] < depth)
		return 0;
	return refuse_full_send_queue(&check->call,
				      &(struct send_slots){ .depth = depth,
							    .unsignaled = is_dead_end ? depth : 0,
							    .can_drain = !is_dead_end,
							    .progress_is_hidden = true });
}

static int recheck_send(const struct recheck *check, const struct journal_qp *qp)
{
	const struct journal_request *posted = &check->entry->request;
	const struct journal_port *port = find_port(check, qp->attr.port_num);
	uint64_t state = check->entry->arguments[JOURNAL_POST_STATE];
	const struct sender sender = {
		.type = qp->type,
		.max_sge = qp->attr.cap.max_send_sge,
		.max_inline = qp->attr.cap.max_inline_data,
		.link = port ? link_of(port) : LINK_IB,
		.device = &check->context->attr,
		.iwarp_writes_with_immediate = check->entry->error == ENOMEM,
		.refuses_misaligned_atomics = check->entry->error == EINVAL,
	};
	const struct ibv_send_wr request = {
		.opcode = posted->opcode,
		.num_sge = (int16_t)posted->entries,
		.send_flags = posted->flags & ~IBV_SEND_IP_CSUM,
		.wr.atomic.remote_addr = posted->remote_address,
	};

	if (state < IBV_QPS_RTS)
		return refuse_early_send(&check->call, EINVAL, state, 0);
	if (qp->type > IBV_QPT_XRC_RECV || qp->type == IBV_QPT_RAW_PACKET ||
	    posted->opcode >= ARRAY_SIZE(opcodes))
		return recheck_full_send_queue(check, qp);
	enum flaw flaw = check_send_form(sender.type, sender.max_sge, &request);

	if (!flaw && !operation_is_local(opcodes[request.opcode].operation))
		flaw = check_send_content(&sender, &request, posted->length);
	return refuse_send(&check->call, &sender, &request, posted->length, flaw, EINVAL)
		       ?: recheck_full_send_queue(check, qp);
}

static int recheck_receive_queue(const struct recheck *check, uint32_t max_sge, uint32_t depth)
{
	const struct journal_call *entry = check->entry;

	if (entry->request.entries > max_sge)
		return refuse_receive_list(&check->call, EINVAL, (int16_t)entry->request.entries,
					   max_sge);
	return entry->arguments[JOURNAL_POST_OUTSTANDING] >= depth
		       ? refuse_full_receive_queue(&check->call, depth)
		       : 0;
}

static int recheck_receive(const struct recheck *check, const struct journal_qp *qp)
{
	if (qp->srq || qp->type == IBV_QPT_XRC_SEND || qp->type == IBV_QPT_XRC_RECV)
		return refuse_absent_receive_queue(&check->call, qp->srq);
	if (check->entry->arguments[JOURNAL_POST_STATE] == IBV_QPS_RESET &&
	    check->entry->error == EINVAL)
		return refuse_early_receive(&check->call);
	return recheck_receive_queue(check, qp->attr.cap.max_recv_sge, qp->attr.cap.max_recv_wr);
}

static int recheck_modify_srq(const struct recheck *check, const struct journal_srq *srq)
{
	const uint64_t *arguments = check->entry->arguments;
	bool resizes = arguments[3] & IBV_SRQ_MAX_WR;
	const struct ibv_srq_attr attr = { .max_wr = resizes ? arguments[0] : srq->max_wr };

	if (arguments[3] & IBV_SRQ_LIMIT &&
	    check_srq_limit(&check->call, arguments[2], attr.max_wr))
		return -EINVAL;
	return resizes ? check_srq_size(&check->call, &check->context->attr, &attr) : 0;
}

static int recheck(const struct recheck *check)
{
	const struct journal_qp *qp =
		journal_find(check->journal, JOURNAL_QP, check->entry->object);
	const struct journal_srq *srq =
		journal_find(check->journal, JOURNAL_SRQ, check->entry->object);
	const struct ibv_device_attr *device = &check->context->attr;
	const uint64_t *arguments = check->entry->arguments;
	const struct call *call = &check->call;

	switch (check->entry->verb) {
	case VERB_ibv_reg_mr:
		return recheck_reg_mr(check);
	case VERB_ibv_reg_dmabuf_mr:
	case VERB_ibv_reg_dm_mr:
		return check_region_access(call, arguments[2]);
	case VERB_ibv_create_cq:
	case VERB_ibv_create_cq_ex:
		if (check_comp_vector(call, (int)arguments[2], check->context->comp_vectors))
			return -EINVAL;
		return recheck_part(check, arguments[1], "channel")
			       ?: check_cq_size(call, device, (int)arguments[0]);
	case VERB_ibv_resize_cq:
		return check_cq_size(call, device, (int)arguments[0]);
	case VERB_ibv_create_qp:
	case VERB_ibv_create_qp_ex:
		return recheck_create_qp(check);
	case VERB_ibv_modify_qp:
		return qp ? recheck_modify_qp(check, qp) : 0;
	case VERB_ibv_create_srq:
	case VERB_ibv_create_srq_ex:
		if (recheck_part(check, arguments[4], "xrcd (IBV_SRQ_INIT_ATTR_XRCD)") ||
		    recheck_part(check, arguments[5], "cq (IBV_SRQ_INIT_ATTR_CQ)"))
			return -EINVAL;
		return check_srq_size(call, device,
				      &(struct ibv_srq_attr){ arguments[0], arguments[1], 0 });
	case VERB_ibv_modify_srq:
		return srq ? recheck_modify_srq(check, srq) : 0;
	case VERB_ibv_create_ah:
		return recheck_address(check, &check->entry->ah_attr);
	case VERB_ibv_post_send:
	case VERB_ibv_wr_complete:
		return qp ? recheck_send(check, qp) : 0;
	case VERB_ibv_post_recv:
		return qp ? recheck_receive(check, qp) : 0;
	case VERB_ibv_post_srq_recv:
		return srq ? recheck_receive_queue(check, srq->max_sge, srq->max_wr) : 0;
	case VERB_ibv_dealloc_pd:
	case VERB_ibv_dereg_mr:
	case VERB_ibv_destroy_comp_channel:
	case VERB_ibv_destroy_cq:
	case VERB_ibv_destroy_qp:
	case VERB_ibv_destroy_srq:
	case VERB_ibv_close_xrcd:
		return recheck_destroy(check);
	default:
		return 0;
	}
}

bool journal_recheck(struct refused_call *refused, const struct journal *journal,
		     const struct journal_call *entry)
{
	struct recheck check = {
		.call = { .name = journal_name_verb(entry->verb), .qpn = refused->caller.qpn },
		.refused = refused,
		.journal = journal,
		.entry = entry,
		.object = journal_find_object(journal, entry->object),
	};

	if (entry->inherited && (entry->inherited != JOURNAL_CONTEXT || entry->error == EACCES))
		return refuse_inherited(&check.call, journal_noun_of(entry->inherited));
	if (!check.object)
		return false;
	check.context = journal_find(journal, JOURNAL_CONTEXT, entry->object)
				?: journal_find(journal, JOURNAL_CONTEXT, check.object->context);
	return check.context && recheck(&check);
}
