#include "agent/rdmacm/ucma.h"

#include <errno.h>
#include <stdlib.h>

#include "agent/rdmacm/events.h"
#include "agent/rdmacm/ib_address.h"
#include "agent/rdmacm/ids.h"
#include "agent/rdmacm/notes.h"
#include "agent/rdmacm/operations.h"
#include "agent/rdmacm/options.h"
#include "agent/rdmacm/ports.h"
#include "agent/rdmacm/query.h"
#include "agent/rdmacm/route.h"
#include "agent/rdmacm/waits.h"
#include "diagnosis/live/leftovers.h"

/* Linux 6.18 has this command, and older headers lack it. */
enum {
	COMMAND_WRITE_EVENT = 24
};

struct write_event {
	uint32_t id;
	uint32_t reserved;
	uint32_t event;
	uint32_t status;
	uint64_t argument;
};

union body {
	struct rdma_ucm_create_id create;
	struct rdma_ucm_destroy_id destroy;
	struct rdma_ucm_bind_ip bind;
	struct rdma_ucm_resolve_ip resolve;
	struct rdma_ucm_resolve_route route;
	struct rdma_ucm_connect connect;
	struct rdma_ucm_listen listen;
	struct rdma_ucm_accept accept;
	struct rdma_ucm_reject reject;
	struct rdma_ucm_init_qp_attr attributes;
	struct rdma_ucm_set_option option;
	struct rdma_ucm_notify notify;
	struct rdma_ucm_join_ip_mcast join;
	struct rdma_ucm_bind bind_any;
	struct rdma_ucm_resolve_addr resolve_any;
	struct rdma_ucm_join_mcast join_any;
	struct rdma_ucm_query query;
	struct rdma_ucm_migrate_id migrate;
	struct write_event write;
};

struct request {
	struct cma_channel *channel;
	struct file_call *call;
	/* The id that it names, if its command has one. */
	struct cma_id *id;
	/* Zeros stand for the fields that an older library lacks. */
	union body body;
	/* What follows the command: the value of an option. */
	const void *extra;
	size_t extra_length;
};

static const struct cma_operations *const *operations_by_link;

void ucma_start(const struct cma_operations *const *by_link)
{
	operations_by_link = by_link;
}

static int answer_number(struct request *request, uint32_t number)
{
	memcpy(request->call->out, &number, sizeof(number));
	request->call->out_length = sizeof(number);
	return 0;
}

static int qp_type_of(const struct rdma_ucm_create_id *create)
{
	if (create->ps == RDMA_PS_TCP)
		return IBV_QPT_RC;
	if (create->ps == RDMA_PS_UDP || create->ps == RDMA_PS_IPOIB)
		return IBV_QPT_UD;
	return create->ps == RDMA_PS_IB ? create->qp_type : -EINVAL;
}

static int create_id(struct request *request)
{
	const struct rdma_ucm_create_id *create = &request->body.create;
	int type = qp_type_of(create);

	if (type < 0)
		return type;
	struct cma_id *id =
		cma_id_create(request->channel, request->call->process, create->ps, type);

	if (!id)
		return -ENOMEM;
	id->uid = create->uid;
	id->created_site = request->call->site;
	id->announced = true;
	return answer_number(request, id->handle);
}

static int destroy_id(struct request *request)
{
	if (request->call->request == FILE_SPARE_EVENTS && request->id->events_queued)
		return -EAGAIN;
	answer_number(request, request->id->events_reported);
	cma_id_destroy(request->id);
	return 0;
}

static int bind_ip(struct request *request)
{
	union cma_address address;
	int error = cma_address_read(&address, &request->body.bind.addr);

	if (error)
		return error;
	cma_note_addresses(&address, NULL);
	return cma_bind(request->id, &address);
}

static int resolve_ip(struct request *request)
{
	const struct rdma_ucm_resolve_ip *resolve = &request->body.resolve;
	union cma_address source = { .family = AF_UNSPEC };
	union cma_address destination;

	if ((resolve->src_addr.sin6_family && cma_address_read(&source, &resolve->src_addr)) ||
	    cma_address_read(&destination, &resolve->dst_addr))
		return -EINVAL;
	cma_note_addresses(&source, &destination);
	return cma_resolve_address(request->id, &source, &destination);
}

static int bind_any(struct request *request)
{
	const struct rdma_ucm_bind *bind = &request->body.bind_any;
	union cma_address address;

	if (bind->reserved || cma_sockaddr_read(&address, &bind->addr, bind->addr_size))
		return -EINVAL;
	cma_note_addresses(&address, NULL);
	return cma_bind(request->id, &address);
}

static int resolve_any(struct request *request)
{
	const struct rdma_ucm_resolve_addr *resolve = &request->body.resolve_any;
	union cma_address source = { .family = AF_UNSPEC };
	union cma_address destination;

	if (resolve->reserved ||
	    (resolve->src_size &&
	     cma_sockaddr_read(&source, &resolve->src_addr, resolve->src_size)) ||
	    cma_sockaddr_read(&destination, &resolve->dst_addr, resolve->dst_size))
		return -EINVAL;
	cma_note_addresses(&source, &destination);
	return cma_resolve_address(request->id, &source, &destination);
}

static int query(struct request *request)
{
	return cma_query(request->id, request->body.query.option, request->call);
}

static int resolve_route(struct request *request)
{
	if (!request->body.route.timeout_ms || cma_is_resolving(request->id))
		return -EINVAL;
	return cma_resolve_route(request->id);
}

static int query_route(struct request *request)
{
	cma_describe_route(request->id, request->call->out);
	request->call->out_length = sizeof(struct rdma_ucm_query_route_resp);
	return 0;
}

static int connect_id(struct request *request)
{
	if (cma_is_resolving(request->id))
		return -EINVAL;
	cma_note_offer(request->id, &request->body.connect.conn_param);
	return request->id->operations->connect(request->id, &request->body.connect.conn_param);
}

static int listen_id(struct request *request)
{
	int error = request->id->operations->listen(request->id, request->body.listen.backlog);

	if (!error)
		request->id->site = cma_notes_site();
	return error;
}

static int accept_id(struct request *request)
{
	const struct rdma_ucm_accept *accept = &request->body.accept;

	cma_note_offer(request->id, &accept->conn_param);
	return request->id->operations->accept(request->id, &accept->conn_param, accept->uid);
}

static int reject_id(struct request *request)
{
	const struct rdma_ucm_reject *reject = &request->body.reject;
	enum cm_reject_reason reason = reject->reason ? reject->reason : CM_REJECT_CONSUMER;

	if (reason != CM_REJECT_CONSUMER && reason != CM_REJECT_VENDOR_OPTION)
		return -EINVAL;
	return request->id->operations->reject(request->id, reason, reject->private_data,
					       reject->private_data_len);
}

static int disconnect_id(struct request *request)
{
	return request->id->operations->disconnect(request->id);
}

static int init_qp_attr(struct request *request)
{
	struct ib_uverbs_qp_attr *answer = request->call->out;

	if (request->body.attributes.qp_state > IBV_QPS_ERR)
		return -EINVAL;
	answer->qp_state = request->body.attributes.qp_state;
	answer->port_num = NODE_PORT;
	int error = request->id->operations->qp_attributes(request->id, answer);

	request->call->out_length = error ? 0 : sizeof(*answer);
	return error;
}

static int get_event(struct request *request)
{
	int error = cma_events_take(request->channel, request->call->out);

	request->call->out_length = error ? 0 : sizeof(struct rdma_ucm_event_resp);
	return error;
}

static int set_option(struct request *request)
{
	const struct rdma_ucm_set_option *option = &request->body.option;

	if (option->optlen > request->extra_length)
		return -EINVAL;
	return cma_set_option(request->id, option->level, option->optname, request->extra,
			      option->optlen);
}

static int notify(struct request *request)
{
	return request->id->operations->notify(request->id, request->body.notify.event);
}

static int join(struct request *request, const union cma_address *group, bool only_sends,
		uint64_t uid)
{
	uint32_t handle;
	int error = request->id->operations->join(request->id, group, only_sends, uid, &handle);

	return error ? error : answer_number(request, handle);
}

static int join_ip(struct request *request)
{
	const struct rdma_ucm_join_ip_mcast *given = &request->body.join;
	union cma_address group;

	return cma_address_read(&group, &given->addr) ?: join(request, &group, false, given->uid);
}

static int join_any(struct request *request)
{
	const struct rdma_ucm_join_mcast *given = &request->body.join_any;
	union cma_address group;

	if (given->join_flags >= RDMA_MC_JOIN_FLAG_RESERVED ||
	    cma_sockaddr_read(&group, &given->addr, given->addr_size))
		return -EINVAL;
	return join(request, &group, given->join_flags == RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER,
		    given->uid);
}

static int leave_group(struct request *request)
{
	struct cma_join *join = cma_join_find(request->channel, request->body.destroy.id);

	if (!join)
		return -ENOENT;
	answer_number(request, join->events_reported);
	cma_leave(join);
	return 0;
}

/* It is written to the new channel, and names the old one. */
static int migrate_id(struct request *request)
{
	if (!request->call->other)
		return -EINVAL;
	struct cma_id *id = cma_id_find(request->call->other->state, request->body.migrate.id);

	if (!id)
		return -ENOENT;
	cma_id_migrate(id, request->channel);
	return answer_number(request, id->events_reported);
}

static int write_event(struct request *request)
{
	const struct write_event *write = &request->body.write;
	struct rdma_ucm_event_resp event = { .event = write->event, .status = write->status };

	if ((write->event != CMA_EVENT_USER && write->event != CMA_EVENT_INTERNAL) ||
	    !request->id->uid)
		return -EINVAL;
	memcpy(&event.param, &write->argument, sizeof(write->argument));
	return cma_report(request->id, &event);
}

enum subject {
	ON_CHANNEL,
	ON_ID,
	/* An id that has a device. */
	ON_DEVICE,
};

struct command {
	int (*run)(struct request *request);
	/* The least that the command and the room for its answer may be. */
	size_t in;
	size_t out;
	enum subject subject;
	size_t id_at;
};

#define SIZE(name) sizeof(struct rdma_ucm_##name)
#define UP_TO(name, field) offsetof(struct rdma_ucm_##name, field)

static const struct command commands[] = {
	[RDMA_USER_CM_CMD_CREATE_ID] = { create_id, SIZE(create_id), SIZE(create_id_resp),
					 ON_CHANNEL, 0 },
	[RDMA_USER_CM_CMD_DESTROY_ID] = { destroy_id, SIZE(destroy_id), SIZE(destroy_id_resp),
					  ON_ID, UP_TO(destroy_id, id) },
	[RDMA_USER_CM_CMD_BIND_IP] = { bind_ip, SIZE(bind_ip), 0, ON_ID, UP_TO(bind_ip, id) },
	[RDMA_USER_CM_CMD_RESOLVE_IP] = { resolve_ip, SIZE(resolve_ip), 0, ON_ID,
					  UP_TO(resolve_ip, id) },
	[RDMA_USER_CM_CMD_RESOLVE_ROUTE] = { resolve_route, SIZE(resolve_route), 0, ON_DEVICE,
					     UP_TO(resolve_route, id) },
	[RDMA_USER_CM_CMD_QUERY_ROUTE] = { query_route, SIZE(query),
					   UP_TO(query_route_resp, ibdev_index), ON_ID,
					   UP_TO(query, id) },
	[RDMA_USER_CM_CMD_CONNECT] = { connect_id, UP_TO(connect, ece), 0, ON_DEVICE,
				       UP_TO(connect, id) },
	[RDMA_USER_CM_CMD_LISTEN] = { listen_id, SIZE(listen), 0, ON_ID, UP_TO(listen, id) },
	[RDMA_USER_CM_CMD_ACCEPT] = { accept_id, UP_TO(accept, ece), 0, ON_DEVICE,
				      UP_TO(accept, id) },
	[RDMA_USER_CM_CMD_REJECT] = { reject_id, SIZE(reject), 0, ON_DEVICE, UP_TO(reject, id) },
	[RDMA_USER_CM_CMD_DISCONNECT] = { disconnect_id, SIZE(disconnect), 0, ON_DEVICE,
					  UP_TO(disconnect, id) },
	[RDMA_USER_CM_CMD_INIT_QP_ATTR] = { init_qp_attr, SIZE(init_qp_attr),
					    sizeof(struct ib_uverbs_qp_attr), ON_DEVICE,
					    UP_TO(init_qp_attr, id) },
	[RDMA_USER_CM_CMD_GET_EVENT] = { get_event, SIZE(get_event), UP_TO(event_resp, reserved),
					 ON_CHANNEL, 0 },
	[RDMA_USER_CM_CMD_SET_OPTION] = { set_option, SIZE(set_option), 0, ON_ID,
					  UP_TO(set_option, id) },
	[RDMA_USER_CM_CMD_NOTIFY] = { notify, SIZE(notify), 0, ON_DEVICE, UP_TO(notify, id) },
	[RDMA_USER_CM_CMD_JOIN_IP_MCAST] = { join_ip, SIZE(join_ip_mcast), SIZE(create_id_resp),
					     ON_DEVICE, UP_TO(join_ip_mcast, id) },
	[RDMA_USER_CM_CMD_LEAVE_MCAST] = { leave_group, SIZE(destroy_id), SIZE(destroy_id_resp),
					   ON_CHANNEL, 0 },
	[RDMA_USER_CM_CMD_MIGRATE_ID] = { migrate_id, SIZE(migrate_id), SIZE(migrate_resp),
					  ON_CHANNEL, 0 },
	[RDMA_USER_CM_CMD_QUERY] = { query, SIZE(query), 0, ON_ID, UP_TO(query, id) },
	[RDMA_USER_CM_CMD_BIND] = { bind_any, SIZE(bind), 0, ON_ID, UP_TO(bind, id) },
	[RDMA_USER_CM_CMD_RESOLVE_ADDR] = { resolve_any, SIZE(resolve_addr), 0, ON_ID,
					    UP_TO(resolve_addr, id) },
	[RDMA_USER_CM_CMD_JOIN_MCAST] = { join_any, SIZE(join_mcast), SIZE(create_id_resp),
					  ON_DEVICE, UP_TO(join_mcast, id) },
	[COMMAND_WRITE_EVENT] = { write_event, sizeof(struct write_event), 0, ON_ID,
				  offsetof(struct write_event, id) },
};

static int find_subject(struct request *request, const struct command *command)
{
	uint32_t handle;

	if (command->subject == ON_CHANNEL)
		return 0;
	memcpy(&handle, (const char *)&request->body + command->id_at, sizeof(handle));
	request->id = cma_id_find(request->channel, handle);
	if (!request->id)
		return -ENOENT;
	return command->subject == ON_DEVICE && !request->id->path.node ? -EINVAL : 0;
}

static int call_file(struct file *file, struct file_call *call)
{
	const struct rdma_ucm_cmd_hdr *header = call->in;
	struct request request = { .channel = file->state, .call = call };

	if (call->operation != FILE_WRITE)
		return call->operation == FILE_IOCTL ? -ENOTTY : -EINVAL;
	if (call->request == FILE_CM_WAIT)
		return cma_waits_take_notice(request.channel, call);
	if (call->request == FILE_OTHER_CREDENTIALS)
		return cma_refuse_stranger(call, file->orphaned || file->process != call->process);
	if (call->in_length < sizeof(*header) || call->in_length < sizeof(*header) + header->in)
		return -EINVAL;
	if (header->cmd >= ARRAY_SIZE(commands))
		return -EINVAL;
	const struct command *command = &commands[header->cmd];

	if (!command->run)
		return header->cmd == RDMA_USER_CM_CMD_GET_OPTION ? -ENOSYS : -EOPNOTSUPP;
	if (header->out < command->out)
		return -ENOSPC;
	if (header->in < command->in)
		return -EINVAL;
	memset(&request.body, 0, sizeof(request.body));
	memcpy(&request.body, header + 1, min_u64(header->in, sizeof(request.body)));
	request.extra = (const char *)(header + 1) + header->in;
	request.extra_length = call->in_length - sizeof(*header) - header->in;
	cma_notes_begin(call, header->cmd);
	int error = find_subject(&request, command) ?: command->run(&request);

	cma_notes_end(request.id, error);
	cma_waits_note_command(request.channel, call);
	return error;
}

static int open_file(struct file *file, unsigned int device UNUSED)
{
	const struct cma_operations *operations = operations_by_link[file->adapters.link];
	int error = operations->open ? operations->open() : 0;

	if (error)
		return error;
	struct cma_channel *channel = calloc(1, sizeof(*channel));

	if (!channel)
		return -ENOMEM;
	channel->file = file;
	channel->operations = operations;
	TAILQ_INIT(&channel->events);
	file->state = channel;
	return 0;
}

static void close_file(struct file *file)
{
	struct cma_channel *channel = file->state;
	struct rdma_ucm_event_resp event;

	cma_waits_forget(channel);
	/* First, so that no event outlives the request that it announces. */
	while (!cma_events_take(channel, &event))
		continue;
	while (!LIST_EMPTY(&channel->ids))
		cma_id_destroy(LIST_FIRST(&channel->ids));
	free(channel);
}

static void end_connections(struct file *file, uint32_t process)
{
	struct cma_channel *channel = file->state;

	for (struct cma_id *id = LIST_FIRST(&channel->ids), *next; id; id = next) {
		next = LIST_NEXT(id, in_channel);
		if (id->process == process && id->announced && id->state >= CMA_CONNECTING)
			cma_id_destroy(id);
	}
}

static void count_leftovers(struct file *file)
{
	const struct process *process = &fabric->processes[file->process];
	const struct cma_channel *channel = file->state;
	const struct cma_id *id;

	if (!channel->is_closed)
		leftovers_add(process, "CM event channel", "rdma_destroy_event_channel",
			      file->opened_site);
	LIST_FOREACH(id, &channel->ids, in_channel) {
		if (id->announced)
			leftovers_add(process, "CM id", "rdma_destroy_id", id->created_site);
	}
}

const struct file_type ucma_file_type = {
	.open = open_file,
	.call = call_file,
	.close = close_file,
	.left_open = count_leftovers,
	.process_died = end_connections,
};
