/* Calls and events in a journal. */
#pragma once

#include "observer/format/objects.h"

/*
 * X(number, name, the names of its `arguments`). A name that begins with # is a record's id, and
 * one with % is best shown in hex. The numbers are part of the format.
 */
#define JOURNAL_VERBS(X)                                                                \
	X(1, ibv_open_device, "")                                                       \
	X(2, ibv_close_device, "")                                                      \
	X(3, ibv_import_device, "cmd_fd")                                               \
	X(4, ibv_alloc_pd, "")                                                          \
	X(5, ibv_dealloc_pd, "")                                                        \
	X(6, ibv_import_pd, "pd_handle")                                                \
	X(7, ibv_unimport_pd, "")                                                       \
	X(8, ibv_alloc_parent_domain, "#pd")                                            \
	X(9, ibv_reg_mr, "%addr length %access %iova")                                  \
	X(10, ibv_reg_dmabuf_mr, "%offset length %access %iova fd")                     \
	X(11, ibv_reg_dm_mr, "%offset length %access")                                  \
	X(12, ibv_rereg_mr, "%addr length %access %flags #pd")                          \
	X(13, ibv_dereg_mr, "")                                                         \
	X(14, ibv_import_mr, "mr_handle")                                               \
	X(15, ibv_unimport_mr, "")                                                      \
	X(16, ibv_alloc_null_mr, "")                                                    \
	X(17, ibv_alloc_mw, "type")                                                     \
	X(18, ibv_dealloc_mw, "")                                                       \
	X(19, ibv_bind_mw, "#mw #mr %addr length %access")                              \
	X(20, ibv_create_comp_channel, "")                                              \
	X(21, ibv_destroy_comp_channel, "")                                             \
	X(22, ibv_create_cq, "cqe #channel comp_vector")                                \
	X(23, ibv_create_cq_ex, "cqe #channel comp_vector %wc_flags %comp_mask %flags") \
	X(24, ibv_resize_cq, "cqe")                                                     \
	X(25, ibv_destroy_cq, "")                                                       \
	X(26, ibv_create_qp, "")                                                        \
	X(27, ibv_create_qp_ex, "")                                                     \
	X(28, ibv_open_qp, "%qp_num #xrcd qp_type")                                     \
	X(29, ibv_modify_qp, "%attr_mask from_state")                                   \
	X(30, ibv_query_qp, "%attr_mask")                                               \
	X(31, ibv_destroy_qp, "")                                                       \
	X(32, ibv_create_srq, "max_wr max_sge srq_limit")                               \
	X(33, ibv_create_srq_ex, "max_wr max_sge srq_limit srq_type #xrcd #cq")         \
	X(34, ibv_modify_srq, "max_wr max_sge srq_limit %attr_mask")                    \
	X(35, ibv_destroy_srq, "")                                                      \
	X(36, ibv_create_ah, "")                                                        \
	X(37, ibv_create_ah_from_wc, "port_num")                                        \
	X(38, ibv_destroy_ah, "")                                                       \
	X(39, ibv_open_xrcd, "fd %oflags")                                              \
	X(40, ibv_close_xrcd, "")                                                       \
	X(41, ibv_attach_mcast, "%lid")                                                 \
	X(42, ibv_detach_mcast, "%lid")                                                 \
	X(43, ibv_post_send, "index outstanding state refusals")                        \
	X(44, ibv_post_recv, "index outstanding state refusals")                        \
	X(45, ibv_post_srq_recv, "index outstanding state refusals")                    \
	X(46, ibv_wr_complete, "index outstanding state refusals")                      \
	X(47, ibv_poll_cq, "")                                                          \
	X(48, ibv_req_notify_cq, "solicited_only")                                      \
	X(49, ibv_get_cq_event, "")                                                     \
	X(50, ibv_ack_cq_events, "nevents")                                             \
	X(51, ibv_get_async_event, "")                                                  \
	X(52, ibv_ack_async_event, "")                                                  \
	X(53, ibv_query_port, "port_num")                                               \
	X(54, ibv_query_gid, "port_num index")                                          \
	X(55, ibv_query_pkey, "port_num index")                                         \
	X(128, rdma_create_event_channel, "")                                           \
	X(129, rdma_destroy_event_channel, "")                                          \
	X(130, rdma_create_id, "%ps")                                                   \
	X(131, rdma_destroy_id, "")                                                     \
	X(132, rdma_create_ep, "")                                                      \
	X(133, rdma_destroy_ep, "")                                                     \
	X(134, rdma_bind_addr, "")                                                      \
	X(135, rdma_resolve_addr, "timeout_ms")                                         \
	X(136, rdma_resolve_route, "timeout_ms")                                        \
	X(137, rdma_create_qp, "")                                                      \
	X(138, rdma_create_qp_ex, "")                                                   \
	X(139, rdma_destroy_qp, "")                                                     \
	X(140, rdma_connect, "")                                                        \
	X(141, rdma_establish, "")                                                      \
	X(142, rdma_listen, "backlog")                                                  \
	X(143, rdma_get_request, "")                                                    \
	X(144, rdma_accept, "")                                                         \
	X(145, rdma_reject, "private_data_len")                                         \
	X(146, rdma_disconnect, "")                                                     \
	X(147, rdma_get_cm_event, "")                                                   \
	X(148, rdma_ack_cm_event, "")                                                   \
	X(149, rdma_migrate_id, "#channel")                                             \
	X(150, rdma_notify, "event")                                                    \
	X(151, rdma_set_option, "level optname")                                        \
	X(152, rdma_join_multicast, "")                                                 \
	X(153, rdma_leave_multicast, "")                                                \
	X(154, rdma_init_qp_attr, "qp_state")                                           \
	X(155, rdma_reject_ece, "private_data_len")                                     \
	X(156, rdma_join_multicast_ex, "")

enum journal_verb {
	VERB_NONE,
#define X(number, name, arguments) VERB_##name = (number),
	JOURNAL_VERBS(X)
#undef X
};

/* The arguments of a refused post. */
enum {
	JOURNAL_POST_OUTSTANDING = 1,
	JOURNAL_POST_STATE,
	JOURNAL_POST_REFUSALS,
};

static inline bool journal_is_post_verb(unsigned int verb)
{
	return verb >= VERB_ibv_post_send && verb <= VERB_ibv_wr_complete;
}

static inline bool journal_is_cm_verb(unsigned int verb)
{
	return verb >= VERB_rdma_create_event_channel;
}

/* What ibv_create_qp and ibv_create_qp_ex were asked for. */
struct journal_qp_init {
	uint64_t send_cq;
	uint64_t recv_cq;
	uint64_t srq;
	uint64_t pd;
	uint64_t xrcd;
	struct ibv_qp_cap cap;
	uint32_t type;
	uint32_t sq_sig_all;
	uint32_t comp_mask;
	uint32_t create_flags;
	uint32_t send_ops;
};

/* It is written when the call returns. Posts, polls and queries have one only if they fail. */
struct journal_call {
	struct journal_record record;
	struct journal_stamp began;
	uint16_t verb;
	/* The verb within which it was made, such as rdma_connect, or 0. */
	uint16_t within;
	/* 0, or the errno that it failed with, by whichever convention. */
	int32_t error;
	/* What it was called on, and what it made. */
	uint64_t object;
	uint64_t made;
	uint64_t arguments[6];
	union {
		/* ibv_modify_qp: the fields that the mask names; the others are 0. */
		struct ibv_qp_attr qp_attr;
		struct journal_qp_init qp_init;
		struct ibv_ah_attr ah_attr;
		/* The request that a post was refused at. */
		struct journal_request request;
		uint8_t gid[16];
		/* ibv_reg_mr, after EFAULT: the first page that is unfit, and why, in words. */
		struct {
			uint64_t address;
			char problem[96];
		} page;
		struct {
			struct journal_address local;
			struct journal_address remote;
			struct journal_cm_param param;
			/* As in the id's record, before the call. */
			uint32_t steps;
			uint32_t events_seen;
			/* The error is told by an event, or by a JOURNAL_CM_MISUSE. */
			uint32_t explained;
		} cm;
	};
	/* The kind of the object, if that is from before a fork and so has no record; else 0. */
	uint32_t inherited;
	/* How long it took. */
	uint32_t milliseconds;
};

/* JOURNAL_EVENT, with an enum ibv_event_type; or JOURNAL_CM_EVENT, with an rdma_cm_event_type. */
struct journal_event {
	struct journal_record record;
	struct journal_stamp taken;
	struct journal_stamp acked;
	uint32_t type;
	int32_t status;
	/* The context or event channel that gave it, and the object or port that it is about. */
	uint64_t source;
	uint64_t object;
	struct journal_cm_param param;
	uint32_t port_number;
};

/* A mistake that librdmacm refuses by itself, or may not survive: then it precedes the call. */
struct journal_cm_misuse {
	struct journal_record record;
	struct journal_stamp made;
	uint32_t verb;
	/* An enum cm_misuse (card/evidence/cm_misuse.h), and its values. */
	uint32_t misuse;
	uint32_t values[2];
};
