/*
 * The diagnoses, one file for each family of causes. Each looks at the fabric as it is now, and
 * returns true with a finding that lacks only its symptom. None keeps state or publishes.
 */
#pragma once

#include "doctor/describe.h"

/* Where a queue pair's packets go, and the call that said so. */
struct aim {
	const struct qp *sender;
	const struct route *route;
	/* As the program gave it, so it may have more than 24 bits. */
	uint32_t qpn;
	uint64_t site;
};

/* What is known of a sender's lost packets. */
struct losses {
	/* The oldest PSN that has not been acknowledged. */
	uint32_t psn;
	/* The last drop of a request of its own. */
	struct evidence last;
	/* The peer was there to refuse a PSN. */
	bool psn_refused;
};

/* addressing.c: packets that do not reach the queue pair that was meant. */
struct aim aim_of(const struct qp *qp);
bool is_connected(const struct qp *qp);
/* A live queue pair, other than itself, that is connected to this one; or NULL. */
const struct qp *find_suitor(const struct qp *qp);
bool diagnose_aim(struct finding *finding, const struct aim *aim);
/* Of a QPN above 24 bits, before anything has failed. */
bool diagnose_wide_qpn(struct finding *finding, const struct qp *qp);
/* The peer's answers, which may go astray although requests arrive. */
bool diagnose_way_back(struct finding *finding, const struct qp *qp, const struct qp *peer);

/* connection.c: why a reliable queue pair gets no answer. There is always a finding. */
void diagnose_silence(struct finding *finding, const struct qp *qp, const struct losses *losses);
/* Why a UC or UD packet was dropped. */
bool diagnose_drop(struct finding *finding, const struct aim *aim, const struct evidence *drop);

/* receive.c */
void diagnose_no_receive(struct finding *finding, const struct qp *sender,
			 const struct qp *receiver);
bool has_receive(const struct qp *sender, const struct qp *receiver);

/* The order of a memory cause's values. */
enum {
	MEMORY_KEY,
	MEMORY_ADDRESS,
	MEMORY_LENGTH,
	MEMORY_USE
};

/* memory.c: a key or range that `owner` refused, in a request of `user`. */
bool diagnose_memory(struct finding *finding, const struct evidence *record, const struct qp *owner,
		     const struct qp *user);

/* refusal.c: a call that returned an error. This one has its symptom. */
bool diagnose_refusal(struct finding *finding, const struct evidence *record);

/* mangled.c: a wrong value that is a live one in disguise. */
struct mangled {
	const char *field;
	const char *how;
	uint64_t given;
	uint64_t actual;
};

/* `culprit` used the values at `site`; they are `owner`'s, which may be NULL. */
void explain_mangled(struct finding *finding, const struct qp *culprit, uint64_t site,
		     const struct qp *owner, const struct mangled *values, size_t count);
