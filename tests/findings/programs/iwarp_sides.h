/* What the two halves of iwarp_sides share. */
#pragma once

#include "cm/cm.h"
#include "findings/findings.h"

enum {
	UNKNOWN_KEY = 0x00abcd12
};

extern const char *server_address;
extern uint16_t first_port;

struct rdma_cm_id *listen_at(uint16_t port);
/* The request's id, with a queue pair. */
struct rdma_cm_id *next_request(struct rdma_cm_id *listener);
void expect_fatal_event(struct rdma_cm_id *id);
/* The call that findings must name. */
void post_mistake(struct rdma_cm_id *id, struct ibv_send_wr *request);
/* As soon as the one posted request has completed, fills the send queue from another call. */
void reuse_send_slots(struct rdma_cm_id *id);

/* iwarp_foreign.c */
int run_foreign_peers(void);
