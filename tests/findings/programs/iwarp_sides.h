/* What the two halves of iwarp_sides share. */
#pragma once

#include "cm/cm.h"
#include "findings/findings.h"

extern const char *server_address;
extern uint16_t first_port;

struct rdma_cm_id *listen_at(uint16_t port);
/* The request's id, with a queue pair. */
struct rdma_cm_id *next_request(struct rdma_cm_id *listener);
void expect_fatal_event(struct rdma_cm_id *id);

/* iwarp_foreign.c */
int run_foreign_peers(void);
