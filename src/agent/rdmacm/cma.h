/*
 * What the kernel's rdma_cm does: ids with IP addresses and ports, on top of the InfiniBand CM
 * or iWARP. States, errors and events are Linux's. Calls return 0 or a negative errno.
 */
#pragma once

#include "agent/core/loop.h"
#include "agent/device/files.h"
#include "agent/rdmacm/address.h"
#include "agent/rdmacm/cm/types.h"
#include "card/adapter/fabric.h"
#include "diagnosis/rules/cm_waits.h"

/* After the C library's headers, to whose definitions it gives way. */
#include <rdma/rdma_user_cm.h>

enum cma_state {
	CMA_IDLE,
	CMA_BOUND,
	CMA_LISTENING,
	CMA_ADDRESS_RESOLVED,
	CMA_ROUTE_RESOLVED,
	/* From the request on, whether or not it succeeds. */
	CMA_CONNECTING,
	CMA_DISCONNECTED,
};

/* The values of enum rdma_cm_event_type. */
enum cma_event_type {
	CMA_EVENT_ADDR_RESOLVED = 0,
	CMA_EVENT_ADDR_ERROR = 1,
	CMA_EVENT_ROUTE_RESOLVED = 2,
	CMA_EVENT_ROUTE_ERROR = 3,
	CMA_EVENT_CONNECT_REQUEST = 4,
	CMA_EVENT_CONNECT_RESPONSE = 5,
	CMA_EVENT_CONNECT_ERROR = 6,
	CMA_EVENT_UNREACHABLE = 7,
	CMA_EVENT_REJECTED = 8,
	CMA_EVENT_ESTABLISHED = 9,
	CMA_EVENT_DISCONNECTED = 10,
	CMA_EVENT_DEVICE_REMOVAL = 11,
	CMA_EVENT_MULTICAST_JOIN = 12,
	CMA_EVENT_MULTICAST_ERROR = 13,
	CMA_EVENT_TIMEWAIT_EXIT = 15,
	CMA_EVENT_USER = 18,
	/* librdmacm's own, with which rdma_resolve_addrinfo ends. */
	CMA_EVENT_INTERNAL = 19,
};

/* A thread in poll() or epoll_wait() announces nothing, so a channel that falls quiet is looked at.
 */
struct cma_quiet {
	/* Of its opener's last command; `since` is 0 before the first. */
	uint64_t since;
	int descriptor;
	/* The thread that slept on it at the first look, and when that was; or 0. */
	int32_t thread;
	uint64_t seen;
	struct timer look;
	LIST_ENTRY(cma_channel) in_all;
};

/* An event channel: one open rdma_cm file. */
struct cma_channel {
	/* Set while --shake holds its events back. */
	struct timer hold;
	struct file *file;
	/* Those of its ids. */
	const struct cma_operations *operations;
	LIST_HEAD(, cma_id) ids;
	TAILQ_HEAD(, cma_event) events;
	LIST_HEAD(, cma_wait) waits;
	struct cma_quiet quiet;
	/* The program has destroyed it, and only a waiting thread keeps it open. */
	bool is_closed;
};

/* An id's membership of a multicast group. */
struct cma_join {
	struct cma_id *id;
	uint32_t handle;
	uint64_t uid;
	uint32_t events_reported;
	/* On InfiniBand: what the subnet has of it, and how that ends. Else `leave` is NULL. */
	union ibv_gid mgid;
	bool only_sends;
	void (*leave)(const struct cma_join *join);
	LIST_ENTRY(cma_join) in_id;
};

/* A call of librdmacm, and when it was made. */
struct cma_call {
	char name[32];
	uint64_t site;
	uint64_t at;
};

/* See agent/rdmacm/history.h. */
struct cma_history {
	/* 0 until it has a peer. */
	enum cm_stage stage;
	bool is_request;
	/* The call that last changed its stage, and the one that last took an event. */
	struct cma_call step;
	struct cma_call taker;
	enum cma_event_type taken_event;
	/* The server's call that ended the connection before it was established, or NULL. */
	struct cm_wait *leaver;
	struct timer patience;
	LIST_ENTRY(cma_id) in_bucket;
};

struct cma_id {
	const struct cma_operations *operations;
	struct cma_channel *channel;
	uint32_t handle;
	/*
	 * The program's name for it. 0 for a request that is not yet accepted: it gets no events.
	 */
	uint64_t uid;
	/* The program has been told its handle. Until then a request belongs to its event. */
	bool announced;
	/* The slot of the process that owns it. */
	uint32_t process;
	enum cma_state state;
	uint16_t port_space;
	enum ibv_qp_type qp_type;

	union cma_address source;
	union cma_address destination;
	/* `path.node` is its device, or 0 while it has none. */
	struct cm_path path;
	/* What the kernel's route to the destination can carry; 0 off a network. */
	enum ibv_mtu route_mtu;
	bool has_route;
	/* The program chose the path. */
	bool path_is_given;
	bool holds_port;
	struct cm_id *connection;
	/* On iWARP, in its place; and a listener's TCP sockets. */
	struct iwarp_connection *iwarp;
	struct iwarp_acceptors *acceptors;
	/* See agent/rdmacm/ib/redirect.h. */
	struct redirect *redirect;
	/* Of its rdma_create_id; 0 for one that came with a request. */
	uint64_t created_site;
	/* Of its rdma_connect or rdma_listen. */
	uint64_t site;
	/* For a request that is neither accepted nor rejected: when it came. Else 0. */
	uint64_t awaits_answer_since;
	struct cma_history history;

	bool reuse_address;
	bool family_only;
	bool family_only_is_set;
	bool ack_timeout_is_set;
	uint8_t ack_timeout;
	uint8_t type_of_service;
	/* How many more requests may wait to be fetched. */
	uint32_t backlog;

	uint32_t events_queued;
	uint32_t events_reported;
	LIST_HEAD(, cma_join) joins;
	LIST_ENTRY(cma_id) in_channel;
	LIST_ENTRY(cma_id) in_port;
};

static inline const struct adapters *cma_adapters(const struct cma_id *id)
{
	return &id->channel->file->adapters;
}

/* In a cluster, the node of its process's host; else NULL. */
static inline const struct node *cma_host(const struct cma_id *id)
{
	const struct node *first = &fabric->nodes[cma_adapters(id)->nodes[0]];

	return first->is_host ? first : NULL;
}

static inline const struct node *cma_device(const struct cma_id *id)
{
	return &fabric->nodes[id->path.node];
}

/* How much of a request's private data is rdma_cm's own. */
static inline size_t cma_header_bytes(const struct cma_id *id)
{
	return id->source.family == AF_IB ? 0 : CM_IP_HEADER_BYTES;
}

static inline bool cma_is_datagram(const struct cma_id *id)
{
	return id->qp_type == IBV_QPT_UD;
}
