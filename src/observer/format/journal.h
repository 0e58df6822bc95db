/*
 * A journal: what one process did with its adapters (docs/reference/journal.md). It is a header,
 * and then records from `header_size` to `used`, each of which begins with a struct journal_record.
 *
 * A record keeps its place, size and kind for ever. Those of past calls and of dead objects are
 * used again, oldest first, so the order in the file means nothing: `id` gives the order.
 * Integers are the writer's own, and a text ends at its first zero or with its array.
 */
#pragma once

#include "os/file_id.h"

#define JOURNAL_MAGIC "softhcaJ"
#define JOURNAL_SUFFIX ".journal"
/* Names the folder, by an absolute path. Without it the observer only forwards. */
#define JOURNAL_VARIABLE "SOFTHCA_JOURNAL"
/* If this names another folder, each journal gets a link there, by which its `observe` finds it. */
#define JOURNAL_LINKS_VARIABLE "SOFTHCA_OBSERVATION"

enum {
	/* Goes up only when an older reader would go wrong. New kinds and longer records do not. */
	JOURNAL_VERSION = 1,
	JOURNAL_BYTE_ORDER = 0x01020304,
	/* Of every record's size and place. */
	JOURNAL_ALIGNMENT = 64,
	/* How many different failures keep their records for ever. */
	JOURNAL_RETAINED_FAILURES = 4096,
};

enum journal_ending {
	/* It runs, or nobody saw it end. */
	JOURNAL_NOT_ENDED,
	JOURNAL_EXITED,
	JOURNAL_KILLED,
	/* It has ended or called exec, and nobody saw how. */
	JOURNAL_GONE,
};

/* What an object shows of the use of an adapter. */
enum journal_use {
	JOURNAL_USE_CONNECTED = 1 << 0,
	JOURNAL_USE_TRAFFIC = 1 << 1,
	JOURNAL_USE_REMOTE_ACCESS = 1 << 2,
};

struct journal_header {
	char magic[8];
	uint32_t version;
	uint32_t byte_order;
	uint32_t header_size;
	/* The errno that ended the observing while the process went on, or 0. */
	int32_t stopped;
	/* Where the records end. The file may be longer. */
	uint64_t used;
	/* The last id that was given out. */
	uint64_t order;
	/* Random: two files with the same are copies of one journal. */
	uint64_t identity;
	/* One moment on both clocks, in nanoseconds. All other times are monotonic. */
	uint64_t began;
	uint64_t began_realtime;

	char release[16];
	char host[72];
	char boot_id[40];
	uint64_t net_namespace;
	uint64_t pid_namespace;
	int32_t pid;
	int32_t parent;
	uint32_t uid;
	/* From a launcher's variables, or -1. */
	int32_t rank;
	int32_t ranks;
	uint32_t unused;
	/* RLIMIT_MEMLOCK, as last seen. */
	uint64_t memlock_limit;
	char program[64];

	/* An enum journal_ending; the exit status or the signal. `softhca observe` writes these
	 * too. */
	uint32_t ending;
	int32_t ending_code;
	uint64_t ended;
	/* When `softhca observe` last saw the process alive. */
	uint64_t seen;
	/* Failures that were unlike all that are retained, and found no room among them. */
	uint64_t dropped;
	/* The enum journal_use of records that have been used again, and of QPs before a RESET. */
	uint64_t former_use;
	uint64_t spare[17];
};

enum journal_kind {
	/* Room that holds nothing. */
	JOURNAL_PADDING,
	JOURNAL_MODULE,
	JOURNAL_SITE,
	JOURNAL_THREAD,
	JOURNAL_PORT,
	/* format/calls.h. Both are a struct journal_call: failures outlast the successes. */
	JOURNAL_CALL,
	JOURNAL_FAILED_CALL,
	JOURNAL_EVENT,
	JOURNAL_CM_EVENT,
	JOURNAL_CM_MISUSE = 15,
	/* format/objects.h. Each begins with a struct journal_object. */
	JOURNAL_CONTEXT = 16,
	JOURNAL_PD,
	JOURNAL_MR,
	JOURNAL_MW,
	JOURNAL_CHANNEL,
	JOURNAL_CQ,
	JOURNAL_QP,
	JOURNAL_SRQ,
	JOURNAL_AH,
	JOURNAL_XRCD,
	JOURNAL_CM_CHANNEL,
	JOURNAL_CM_ID,
	JOURNAL_KINDS = 48,
};

struct journal_record {
	/* With this head, and with any ring behind the structure. */
	uint32_t size;
	uint16_t kind;
	/*
	 * Odd while the record is being written; a copy is whole if this was even and stayed the
	 * same. The data path's counters and rings change without it.
	 */
	uint16_t version;
	/* From 1, in the order of creation over all kinds. Records name each other by it; 0 is
	 * none. */
	uint64_t id;
};

/* When and where something was done. All zero if it was not. */
struct journal_stamp {
	/* Comparable with ids. */
	uint64_t order;
	uint64_t time;
	uint32_t site;
	int32_t tid;
};

struct journal_module {
	struct journal_record record;
	struct file_id file;
	char path[464];
};

/* A call in the program. Other records name it by `number`, from 1; 0 is an unknown site. */
struct journal_site {
	struct journal_record record;
	uint32_t number;
	/* `softhca observe` writes `line`, `file` and `function`, and then sets this. */
	uint32_t resolved;
	/* The return address within the module; with no module, within the process. */
	uint64_t module;
	uint64_t offset;
	uint32_t line;
	char file[148];
	char function[128];
};

/* A thread that has made a call. Another takes the record once it has ended. */
struct journal_thread {
	struct journal_record record;
	/* 0 once it has ended. */
	int32_t tid;
	/* The enum journal_verb that it is in now, or 0; with that call's object and start. */
	uint32_t verb;
	uint64_t object;
	struct journal_stamp since;
	/* The same for the outermost call: librdmacm calls verbs, and itself. */
	uint32_t outer_verb;
	uint32_t unused;
	uint64_t outer_object;
};

enum {
	JOURNAL_GIDS = 16,
	JOURNAL_PKEYS = 8,
	JOURNAL_COUNTERS = 96,
};

struct journal_gid {
	uint8_t raw[16];
	uint32_t index;
	/* An enum ibv_gid_type. */
	uint32_t type;
};

struct journal_counter {
	char name[40];
	uint64_t first;
	uint64_t last;
};

/* One for each port of each device that was opened, however many contexts there are. */
struct journal_port {
	struct journal_record record;
	char device[64];
	uint64_t node_guid;
	uint8_t number;
	/* As in struct ibv_port_attr, when last seen; `transport` is an enum ibv_transport_type. */
	uint8_t state;
	uint8_t link_layer;
	uint8_t transport;
	uint8_t active_mtu;
	uint8_t max_mtu;
	uint8_t lmc;
	uint8_t flags;
	uint16_t lid;
	uint16_t sm_lid;
	uint32_t max_msg_sz;
	uint32_t gid_tbl_len;
	uint32_t pkey_tbl_len;
	uint16_t pkeys[JOURNAL_PKEYS];
	/* The entries that are not empty: the first `gid_count` of `gids_in_use`. */
	uint32_t gid_count;
	uint32_t gids_in_use;
	struct journal_gid gids[JOURNAL_GIDS];

	/* `softhca observe` writes the rest, from sysfs. */
	uint32_t counter_count;
	uint32_t unused;
	uint64_t first_sampled;
	uint64_t last_sampled;
	struct journal_counter counters[JOURNAL_COUNTERS];
};
