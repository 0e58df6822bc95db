/*
 * Connection manager ids for tests, on top of support/fixture.h. Channels and ids are released
 * when the test ends.
 */
#pragma once

#include <errno.h>
#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>
#include <string.h>

#include "support/fixture.h"

#define NODE_1 "127.0.0.1"
#define NODE_2 "127.0.0.2"

enum {
	RESOLVE_MS = 2000,
	REJECT_NO_LISTENER = 8,
	REJECT_BY_CONSUMER = 28,
};

#define expect_errno(call, number)               \
	do {                                     \
		assert_int_equal(call, -1);      \
		assert_int_equal(errno, number); \
	} while (0)

/* An event that has been acknowledged. Its private data is in `data`. */
struct event {
	struct rdma_cm_event cm;
	uint8_t data[UINT8_MAX];
};

/* Valid until the fourth call after this one. `port` is in host order, as from port_of(). */
struct sockaddr *address(const char *text, uint16_t port);
uint16_t port_of(struct rdma_cm_id *id);
void expect_address(const struct sockaddr *actual, const char *text, uint16_t port);

struct rdma_event_channel *channel_open(void);
/* Without a channel, the id is synchronous. */
struct rdma_cm_id *id_open(struct rdma_event_channel *channel, enum rdma_port_space space);
/* Takes over an id that librdmacm made. */
void id_adopt(struct rdma_cm_id *id);
/* Destroys it, with its queue pair, before the test ends. */
void id_close(struct rdma_cm_id *id);
void id_create_qp(struct rdma_cm_id *id);

/* The next event must be of this type. A request's new id is adopted. */
struct event expect_event(struct rdma_event_channel *channel, enum rdma_cm_event_type type);
/* Each has a channel of its own. A listener's port is any that is free. */
struct rdma_cm_id *listen_on(const char *text, enum rdma_port_space space, int backlog);
struct rdma_cm_id *resolve_to(const char *from, const char *to, uint16_t port,
			      enum rdma_port_space space);
/* From node 1: resolves, makes a queue pair and connects. */
struct rdma_cm_id *send_request(const char *to, struct rdma_cm_id *listener);
/* Accepts the next request, waits until both sides are established, and returns the server's id. */
struct rdma_cm_id *establish(struct rdma_cm_id *listener, struct rdma_cm_id *client);
/* Sends a message over a connection, and checks it. */
void expect_delivery(struct ibv_qp *from, struct ibv_qp *to);
