/*
 * The bodies of the calls on device files, such as /dev/infiniband/rdma_cm. A file lives in the
 * agent, and the program's descriptor is readable exactly while something waits in it.
 */
#pragma once

#include "rpc/protocol.h"

/* The adapters' PCI domain and bus, which no machine has, and their folder in /sys/devices. */
#define PCI_BUS "5348:00"
#define PCI_ROOT "pci" PCI_BUS

enum file_kind {
	FILE_RDMA_CM,
	FILE_UMAD,
	FILE_KINDS,
};

enum file_operation {
	FILE_WRITE,
	FILE_READ,
	FILE_IOCTL,
};

enum {
	/* The most that a call carries in either direction. */
	FILE_MAX_BYTES = 4096,
	/* Device numbers, as fstat() and sysfs give them. A umad's minor is its adapter's index. */
	RDMA_CM_MAJOR = 10,
	RDMA_CM_MINOR = 121,
	UMAD_MAJOR = 231,
};

/* The `request` of a DESTROY_ID that is to fail with -EAGAIN while the id has events waiting. */
#define FILE_SPARE_EVENTS 1U
/* That of a write to rdma_cm by another than its opener, which is to be refused with a finding. */
#define FILE_OTHER_CREDENTIALS 2U
/* That of a write to rdma_cm that holds a struct cm_wait_notice in the place of a command. */
#define FILE_CM_WAIT 3U

enum cm_wait_kind {
	CM_WAITS_NO_MORE,
	CM_WAITS_FOR_EVENT,
	CM_WAITS_FOR_ACK,
	/* The program closes the channel, which the call of another thread keeps open. */
	CM_WAITS_PAST_CLOSE,
};

/* A thread is about to block in librdmacm, or has gone on. */
struct cm_wait_notice {
	int32_t thread;
	uint32_t kind;
	/* How many events are not acknowledged; the type of the oldest, and where it was taken. */
	uint32_t events;
	uint32_t event;
	uint64_t taken_site;
};

/* RPC_FILE_OPEN: -> struct rpc_file, and the descriptor. */
struct rpc_file_open {
	uint32_t kind;
	/* For a file that belongs to one adapter: its place in the process's list. */
	uint32_t device;
	uint64_t site;
};

/* RPC_FILE_CLOSE: -> nothing. An id is never 0, and never used twice. */
struct rpc_file {
	uint64_t id;
};

/* RPC_FILE_CALL: this, then the input -> the output. Never blocks: -EAGAIN says to wait. */
struct rpc_file_call {
	uint64_t id;
	/* A second file that the input names by its descriptor, or 0. */
	uint64_t other;
	uint64_t site;
	uint32_t operation;
	/* An ioctl's number, a FILE_ request of rdma_cm, or how much a long read has got so far. */
	uint32_t request;
	/* The most output that the caller takes. */
	uint64_t room;
	/* The call of librdmacm that the program made, if that is known. */
	char name[32];
	/* For rdma_cm: the caller's number for the file. For a read of umad: its thread. */
	int64_t descriptor;
};
