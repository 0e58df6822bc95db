/* What rdma_cm tells the doctor: refused commands, and requests that were turned down. */
#pragma once

#include "agent/cma.h"

/* Around each command, so that notes made meanwhile know who called, and from where. */
void cma_notes_begin(const struct file_call *call, uint32_t command);
/* `id` is the command's, or NULL. It is read only after an error. */
void cma_notes_end(const struct cma_id *id, int error);
/* The site of the command that is being carried out, or 0. */
uint64_t cma_notes_site(void);

void cma_note_private_data(size_t length, size_t limit);

/* The request has reached its listener, and awaits an answer. */
void cma_note_request(struct cma_id *id);
/* Each does nothing unless the id is a request that still awaits one. */
void cma_note_rejected(struct cma_id *id);
void cma_note_destroyed(struct cma_id *id);

/* No listener took the request. `ends` are the receiver's address, then the sender's. */
void cma_note_missed(const struct cm_id *connection, uint16_t port_space,
		     const union cma_address ends[2], enum cm_verdict verdict);
/* On iWARP, the client gets -ECONNREFUSED: from an MPA reply, or for want of a listener. */
void cma_note_refused(const struct cma_id *client, bool by_reply);
