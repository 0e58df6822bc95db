/* Why a run proves less than it seems to: softhca was held up, lost evidence, or saw nothing. */
#pragma once

#include "diagnosis/rules/naming.h"

/* `holder` was stopped inside the adapter's work on an object of `waiter`, with a QPN if a QP. */
void diagnose_stopped_holder(struct finding *finding, const struct end_facts *waiter,
			     struct site site, const struct end_facts *holder);

/* `lost` records found no room among the `kept`, and some were about this process. */
void diagnose_lost_evidence(struct finding *finding, const struct end_facts *process, uint64_t lost,
			    unsigned int kept);

/* The observer sees neither the posts of this queue pair nor its completions. */
void diagnose_unobserved_qp(struct finding *finding, const struct end_facts *qp);

/* The run fell so far behind its agent that `lost` findings, or revisions, did not reach it. */
void diagnose_lost_findings(struct finding *finding, uint64_t lost);

/* The run's agent did not hand over its last findings. */
void diagnose_lost_agent(struct finding *finding);

/* A journal retains `kept` different failures, and had no room for `lost` more. */
void diagnose_full_journal(struct finding *finding, const struct end_facts *process, uint64_t lost,
			   unsigned int kept);
/* The process went on, but its journal could not, for this errno. */
void diagnose_stopped_journal(struct finding *finding, const struct end_facts *process, int error);
/* `count` journals of the command were not read to their end; 0 if their folder has gone. */
void diagnose_unread_journals(struct finding *finding, const char *command, size_t count,
			      const char *first);
/* The findings in a set of journals are more than can be held. */
void diagnose_too_many_findings(struct finding *finding);

/* How far the programs of a run got. Each implies those before it. */
struct adapter_use {
	bool listed;
	bool opened;
	bool connected;
	/* On real adapters, where a listing leaves no trace. */
	bool is_observed;
	/* An agent has taken its counts along, so the programs may have got further. */
	bool is_incomplete;
};

void diagnose_no_traffic(struct finding *finding, const char *command,
			 const struct adapter_use *use);
