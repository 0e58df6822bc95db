#include "diagnosis/rules/shortcomings.h"

#include <string.h>

void diagnose_stopped_holder(struct finding *finding, const struct end_facts *waiter,
			     struct site site, const struct end_facts *holder)
{
	finding_start(finding, FINDING_PEER_STOPPED);
	involve_end(finding, waiter, site);
	involve_end(finding, holder, (struct site){ 0 });
	finding_distinguish(finding, (uint64_t)holder->pid << 32 | (uint32_t)waiter->pid);
	APPEND(finding->message, "%s is stopped while it uses %s of %s", name_process(holder).text,
	       KNOWS(waiter, END_QPN) ? phrase("QP 0x%06x", waiter->qpn).text
				      : "a memory region or an SRQ",
	       name_process(waiter).text);
	if (site_is_known(site))
		APPEND(finding->symptom, "the call%s does not return", site_at(site).text);
	else
		APPEND(finding->symptom, "requests do not complete, or a call does not return");
	APPEND(finding->because, "posts and polls do the adapter's work for both ends, and the "
				 "process was stopped inside one; a card would not be held up");
	APPEND(finding->fix, "continue or end pid %d; under a debugger, use softhca run --debug",
	       holder->pid);
	finding_add_number(finding, "stopped_pid", (uint64_t)holder->pid);
}

void diagnose_lost_evidence(struct finding *finding, const struct end_facts *process, uint64_t lost,
			    unsigned int kept)
{
	finding_start(finding, FINDING_EVIDENCE_LOST);
	involve_end(finding, process, (struct site){ 0 });
	finding_distinguish(finding, process->run);
	APPEND(finding->message,
	       "records of failures in %s were dropped, so findings may be missing",
	       name_process(process).text);
	APPEND(finding->because, "the fabric keeps %u records, and its agent fell that far behind",
	       kept);
	APPEND(finding->fix, "mend the other findings and run again, or use --debug, where traffic "
			     "waits for the agent");
	finding_add_number(finding, "records", lost);
}

void diagnose_unobserved_qp(struct finding *finding, const struct end_facts *qp)
{
	finding_start(finding, FINDING_NOT_OBSERVED);
	blame_end(finding, qp, qp->created_site);
	APPEND(finding->message,
	       "%s is driven through a vendor's own interface, so findings about it may be missing",
	       name_end(qp).text);
	APPEND(finding->because, "interfaces such as mlx5dv post and poll without libibverbs");
	APPEND(finding->fix, "to observe its traffic, choose a transport that uses verbs, such as "
			     "UCX_TLS=rc_verbs");
}

void diagnose_lost_findings(struct finding *finding, uint64_t lost)
{
	finding_start(finding, FINDING_EVIDENCE_LOST);
	APPEND(finding->message,
	       "findings came faster than the run took them, so some are missing");
	APPEND(finding->because, "the run was stopped, or its output was not being read");
	APPEND(finding->fix, "mend the other findings and run again");
	finding_add_number(finding, "records", lost);
}

static void start_journal_loss(struct finding *finding, const struct end_facts *process,
			       const char *what)
{
	finding_start(finding, FINDING_EVIDENCE_LOST);
	blame_end(finding, process, (struct site){ 0 });
	finding_distinguish_text(finding, what);
	APPEND(finding->message, "the journal of %s %s, so findings may be missing",
	       name_process(process).text, what);
}

void diagnose_full_journal(struct finding *finding, const struct end_facts *process, uint64_t lost,
			   unsigned int kept)
{
	start_journal_loss(finding, process, "dropped records of failures");
	APPEND(finding->because, "a journal keeps %u different failures, and there were more",
	       kept);
	APPEND(finding->fix, "mend the other findings and run again");
	finding_add_number(finding, "records", lost);
}

#define JOURNAL_ROOM "see that its folder stays and has room, and that `ulimit -f` is high enough"

void diagnose_stopped_journal(struct finding *finding, const struct end_facts *process, int error)
{
	start_journal_loss(finding, process, "stops before the process did");
	APPEND(finding->because, "it could not be written any further: %s", strerror(error));
	APPEND(finding->fix, JOURNAL_ROOM);
	finding_add_number(finding, "errno", error);
}

static void involve_command(struct finding *finding, const char *command)
{
	struct end end = { 0 };

	APPEND(end.program, "%s", basename(command));
	finding_add_end(finding, &end);
}

void diagnose_unread_journals(struct finding *finding, const char *command, size_t count,
			      const char *first)
{
	finding_start(finding, FINDING_EVIDENCE_LOST);
	involve_command(finding, command);
	if (!count) {
		APPEND(finding->message, "the folder %s has gone, so findings may be missing",
		       first);
		APPEND(finding->fix, "keep it until the command has ended");
		return;
	}
	APPEND(finding->message, "the journal %s%s could not be read, so findings may be missing",
	       first, count > 1 ? phrase(" and %zu more", count - 1).text : "");
	APPEND(finding->because, "a journal could not be made, or was removed or spoilt too soon");
	APPEND(finding->fix, JOURNAL_ROOM);
	finding_add_number(finding, "journals", count);
}

void diagnose_too_many_findings(struct finding *finding)
{
	finding_start(finding, FINDING_EVIDENCE_LOST);
	finding_distinguish_text(finding, "too many");
	APPEND(finding->message, "there are too many different findings, so some are missing");
	APPEND(finding->fix, "mend the other findings and run again");
}

#define AGENT_LOST "the fabric's agent died, did not answer, or had its directory removed"
#define KEEP_AGENT "keep the agent and its directory until the command has ended"

void diagnose_lost_agent(struct finding *finding)
{
	finding_start(finding, FINDING_EVIDENCE_LOST);
	APPEND(finding->message,
	       "findings may be missing, and among them one that would fail the run");
	APPEND(finding->because, AGENT_LOST);
	APPEND(finding->fix, KEEP_AGENT);
}

static void word_uncounted(struct finding *finding, const char *command)
{
	APPEND(finding->message, "no packet of %s is known to have crossed the adapter", command);
	APPEND(finding->because, AGENT_LOST ", and the counts went with it");
	APPEND(finding->fix, KEEP_AGENT);
	finding_add_text(finding, "reached", "unknown");
}

void diagnose_no_traffic(struct finding *finding, const char *command,
			 const struct adapter_use *use)
{
	static const struct {
		const char *reached;
		const char *because;
		const char *fix;
	} stages[] = {
		{ "nothing", "no process asked for the list of devices",
		  "check that its RDMA tests were built and not skipped, and that it can see the "
		  "adapter (device-hidden)" },
		{ "listed", "the devices were listed, but none was opened",
		  "check the device's name that it looks for (--name), and whether it fell back to "
		  "another transport" },
		{ "opened", "a device was opened, but no queue pair was connected",
		  "make it choose the adapter: on one host, MPI and UCX prefer shared memory, "
		  "unless "
		  "UCX_TLS=rc_verbs,ud_verbs,self is set or the ranks run in `softhca cluster`" },
		{ "connected", "queue pairs were connected, but nothing was sent on them",
		  "check whether the data took another path, such as shared memory or TCP, or the "
		  "test ended early" },
	};
	unsigned int stage = use->connected ? 3 : use->opened ? 2 : use->listed;

	finding_start(finding, FINDING_NO_TRAFFIC);
	involve_command(finding, command);
	if (use->is_incomplete) {
		word_uncounted(finding, command);
		return;
	}
	APPEND(finding->message, "no packet of %s crossed the adapter", command);
	APPEND(finding->symptom, "a run that has tested no RDMA");
	APPEND(finding->because, "%s",
	       !stage && use->is_observed ? "no process opened a device" : stages[stage].because);
	APPEND(finding->fix, "%s", stages[stage].fix);
	finding_add_text(finding, "reached", stages[stage].reached);
}
