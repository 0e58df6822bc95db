/* The objects in a journal. A dead one keeps its fields until its record is used again. */
#pragma once

#include <infiniband/verbs.h>

#include "observer/format/queues.h"

enum journal_object_flag {
	/* It ended because its context was closed. */
	JOURNAL_CLOSED_WITH_CONTEXT = 1 << 0,
	/* Made by a call that is not observed, such as mlx5dv's, and first seen at `created`. */
	JOURNAL_ADOPTED = 1 << 1,
	/* Imported or opened: another process may hold it too. */
	JOURNAL_SHARED = 1 << 2,
	/* A QP with the ibv_wr_* builder; a CQ with ibv_start_poll. */
	JOURNAL_EXTENDED = 1 << 3,
	/* It bears on a failure, so its record is never used again. */
	JOURNAL_RETAINED = 1 << 4,
	/* Else it would have been by now, as those of its contemporaries may have. */
	JOURNAL_OUTLIVED = 1 << 5,
};

struct journal_object {
	struct journal_record record;
	/* The program's pointer to it. */
	uint64_t handle;
	uint64_t context;
	/* Its PD, for those that have one. */
	uint64_t pd;
	uint32_t flags;
	/* Asynchronous events about it, taken and acknowledged. */
	uint16_t events_taken;
	uint16_t events_acked;
	struct journal_stamp created;
	struct journal_stamp destroyed;
};

/* A PD is a bare struct journal_object; `pd` is set in a parent domain. */

struct journal_context {
	struct journal_object object;
	/* As in its ports' records. */
	char device[64];
	int32_t async_fd;
	int32_t comp_vectors;
	struct ibv_device_attr attr;
};

struct journal_mr {
	struct journal_object object;
	uint64_t address;
	uint64_t length;
	/* What requests call its first byte, unless the device heeds IBV_ACCESS_ZERO_BASED. */
	uint64_t iova;
	uint32_t lkey;
	uint32_t rkey;
	uint32_t access;
	/* The enum journal_verb that made it. */
	uint32_t verb;
};

/* As the last bind or local invalidation that was posted would leave it. */
struct journal_mw {
	struct journal_object object;
	uint32_t type;
	uint32_t rkey;
	uint64_t mr;
	uint64_t qp;
	uint64_t address;
	uint64_t length;
	uint32_t access;
	uint32_t previous_rkey;
	/* These have no time. */
	struct journal_stamp bound;
	struct journal_stamp invalidated;
};

/* A completion channel, or librdmacm's event channel. */
struct journal_channel {
	struct journal_object object;
	int32_t fd;
	/* Calls of ibv_get_cq_event that did not block, and found nothing. */
	uint32_t empty_gets;
	uint64_t events;
};

struct journal_cq {
	struct journal_object object;
	uint64_t channel;
	/* As asked for, and as given. */
	uint32_t asked;
	uint32_t cqe;
	/* Polls that found nothing; completions that were polled. */
	uint64_t empty_polls;
	uint64_t completions;
	/* Of the last poll, and the last ibv_req_notify_cq. */
	uint32_t poll_site;
	uint32_t arm_site;
	/* How often it was armed; and at the last time, `empty_polls`, `completions` and `events`.
	 */
	uint64_t arms;
	uint64_t empty_polls_at_arm;
	uint64_t completions_at_arm;
	uint64_t events_at_arm;
	uint32_t solicited_only;
	/* Of the last ibv_get_cq_event that gave this CQ; how many did; how many are acknowledged.
	 */
	uint32_t event_site;
	uint64_t events;
	uint64_t events_acked;
	/* Polls that returned an error. */
	uint64_t failed_polls;
	/* The ring of the latest completions: its place from the start of the record. */
	uint32_t ring;
	uint32_t slots;
	/* The first error that belongs to no known queue. */
	struct journal_failure stray;
	/* The thread that took the last completion, if there is a channel. */
	int32_t poller;
};

struct journal_qp {
	struct journal_object object;
	uint32_t qpn;
	uint8_t type;
	uint8_t sq_sig_all;
	/* As last set or queried, or as a failed completion implies. */
	uint8_t state;
	/* It went into error before its first packet, and has not been in RTS since. */
	uint8_t sent_nothing;
	uint64_t send_cq;
	uint64_t recv_cq;
	uint64_t srq;
	uint64_t xrcd;
	/* The port's record, once it has one. */
	uint64_t port;
	/* All that ibv_modify_qp has set since RESET, as given. `attr.cap` is what creation gave.
	 */
	uint32_t attr_mask;
	uint32_t resets;
	struct ibv_qp_attr attr;
	/* What sgid_index and pkey_index stood for when they were set. */
	struct journal_gid sgid;
	uint16_t pkey;
	uint16_t multicast_groups;
	uint32_t send_ops;
	/* The last call that moved it to each state, by enum ibv_qp_state; and that set its access.
	 */
	struct journal_stamp entered[IBV_QPS_ERR + 1];
	struct journal_stamp access_set;
	/* Where it led before its last RESET, which clears `attr`. */
	uint32_t former_dest_qpn;
	uint16_t former_dlid;
	uint16_t former_path_mtu;
	uint8_t former_dgid[16];
	struct journal_queue sends;
	/* With an SRQ, nothing is posted here, but its completions and its failure are. */
	struct journal_queue receives;
};

struct journal_srq {
	struct journal_object object;
	/* An enum ibv_srq_type. The number, the CQ and the XRCD are XRC's. */
	uint32_t type;
	uint32_t number;
	uint64_t cq;
	uint64_t xrcd;
	uint32_t max_wr;
	uint32_t max_sge;
	uint32_t limit;
	uint32_t unused;
	/* Receives complete in any order, so `completed` is only a count. */
	struct journal_queue receives;
};

struct journal_ah {
	struct journal_object object;
	struct ibv_ah_attr attr;
	uint64_t port;
};

struct journal_xrcd {
	struct journal_object object;
	/* Of its file, or 0: the same on one host means the same domain. */
	uint64_t device;
	uint64_t inode;
};

struct journal_address {
	/* AF_INET in the first four bytes, AF_INET6, AF_IB, or 0. The port is in host order. */
	uint16_t family;
	uint16_t port;
	uint8_t bytes[16];
};

/* A struct rdma_conn_param, without its private data. */
struct journal_cm_param {
	uint8_t private_data_len;
	uint8_t responder_resources;
	uint8_t initiator_depth;
	uint8_t flow_control;
	uint8_t retry_count;
	uint8_t rnr_retry_count;
	uint8_t srq;
	uint8_t given;
	uint32_t qpn;
};

/* For an enum journal_verb of librdmacm. */
#define JOURNAL_CM_STEP(verb) (1U << ((verb) % 32))

struct journal_cm_id {
	struct journal_object object;
	uint64_t channel;
	uint64_t listener;
	uint64_t qp;
	uint64_t port;
	uint32_t port_space;
	uint32_t qp_type;
	struct journal_address local;
	struct journal_address remote;
	struct journal_cm_param own;
	struct journal_cm_param peer;
	/* The last enum journal_verb that succeeded on it. */
	uint32_t last_verb;
	int32_t backlog;
	struct journal_stamp last_call;
	/* The last event that was taken; and a bit for each type that ever was. */
	uint32_t last_event;
	int32_t last_status;
	struct journal_stamp last_taken;
	uint32_t events_seen;
	uint32_t synchronous;
	/* JOURNAL_CM_STEP() of each verb that has succeeded on it, or is under way. */
	uint32_t steps;
	/* The verb that took the last event: rdma_get_cm_event, or a synchronous call. */
	uint32_t taker;
	/* rdma_listen, rdma_connect or rdma_accept; and rdma_reject or rdma_disconnect. */
	struct journal_stamp opened;
	struct journal_stamp closed;
	/* The last event that told of a failure, if `failed.order` is not 0. */
	struct journal_stamp failed;
	uint32_t failure_event;
	int32_t failure_status;
	/* When a call last began that waits for acknowledgements: how many, and the oldest. */
	uint32_t unacked;
	uint32_t unacked_event;
	uint32_t unacked_site;
	/* Its device's transport is iWARP. */
	uint32_t iwarp;
};

/* Receives that succeeded, on a QP that has never been reset. */
static inline uint64_t journal_received(const struct journal_qp *qp)
{
	return qp->receives.completions - qp->receives.flushed - qp->receives.failed;
}

/* An enum journal_use. A send counts unless it is known not to have left. */
static inline unsigned int journal_use_of(const struct journal_record *record)
{
	const struct journal_qp *qp = (const void *)record;
	const struct journal_mr *mr = (const void *)record;

	if (record->kind == JOURNAL_MR &&
	    mr->access & (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
			  IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND))
		return JOURNAL_USE_REMOTE_ACCESS;
	if (record->kind != JOURNAL_QP)
		return 0;
	bool has_traffic = (qp->sends.packets && !qp->sent_nothing) || journal_received(qp);

	return (qp->entered[IBV_QPS_RTR].order ? JOURNAL_USE_CONNECTED : 0) |
	       (has_traffic ? JOURNAL_USE_TRAFFIC : 0);
}

_Static_assert(sizeof(struct ibv_qp_attr) == 144 && sizeof(struct ibv_device_attr) == 232 &&
		       sizeof(struct ibv_ah_attr) == 32,
	       "libibverbs' structures are part of the format");
