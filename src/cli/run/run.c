/* softhca run */
#include "cli/run/run.h"

#include <errno.h>
#include <inttypes.h>

#include "cli/launch/hidden.h"
#include "cli/report/capture.h"
#include "cli/report/outputs.h"
#include "cli/run/membership.h"
#include "diagnosis/rules/shortcomings.h"
#include "rpc/connect.h"
#include "rpc/connect_run.h"

/* `context` is the outer run's id. One that has gone or is stopped is not waited for twice. */
static void forward_finding(void *context, const char *json, size_t length)
{
	uint64_t *outer_run = context;

	if (*outer_run && rpc_tell_run(*outer_run, json, length) == -ENOENT)
		*outer_run = 0;
}

/* Every host gets the command's environment, so this process takes it on too. */
static int start_on_cluster(struct child *child, char **command,
			    const struct environment *environment, struct membership *membership,
			    struct cluster *cluster, struct reason *reason)
{
	int agent = 0;

	rpc_peer_is_us(membership->agent, &agent);
	int error = environment_apply(environment, reason)
			    ?: cluster_start(cluster, &membership->choice->settings, agent, reason);

	if (error)
		return error;
	error = membership_listen_in_cluster(membership, reason)
			?: child_start(child, command, &(struct environment){ 0 }, cluster, reason);
	if (error)
		cluster_end(cluster);
	return error;
}

static int start_command(struct child *child, const struct options *options,
			 struct membership *membership, struct cluster *cluster,
			 struct reason *reason)
{
	const struct settings *settings = &membership->choice->settings;
	const struct injection *injection = membership->injection;
	struct environment environment;
	int error = environment_build(&environment, settings, reason);

	if (error)
		return error;
	outputs_make_way(options);
	if (!options->quiet)
		hidden_warn(options->operands[0], "see no adapter");
	if (injection->seed_is_news && !options->quiet)
		say("running with --seed %" PRIu64, injection->seed);
	error = injection_export(injection, &environment, reason);
	if (!error && membership->choice->makes_cluster)
		error = start_on_cluster(child, options->operands, &environment, membership,
					 cluster, reason);
	else if (!error)
		error = child_start(child, options->operands, &environment, NULL, reason);
	environment_free(&environment);
	return error;
}

void run_show_traffic(const struct usage *usage, const struct adapters *adapters)
{
	for (unsigned int node = 1; node < ARRAY_SIZE(usage->nodes); node++) {
		const struct node_usage *own = &usage->nodes[node];

		if (own->sent_packets || own->received_packets ||
		    memchr(adapters->nodes, (int)node, adapters->count))
			say("node %u sent %" PRIu64 " packets (%" PRIu64
			    " bytes) and received %" PRIu64 " packets (%" PRIu64 " bytes)",
			    node, own->sent_packets, own->sent_bytes, own->received_packets,
			    own->received_bytes);
	}
}

/* Returns as report_close(). */
static int conclude(const struct options *options, struct membership *membership,
		    uint64_t outer_run, int status)
{
	const struct choice *choice = membership->choice;
	struct usage *usage = &membership->finished.usage;
	struct finding finding;

	usage_add(usage, &membership->elsewhere);
	if (options->traffic)
		usage_add(options->traffic, usage);
	/* The agent credits a run on its own fabric. */
	const struct usage *untold = choice->same_fabric ? &membership->elsewhere : usage;

	if (outer_run && untold->listed)
		rpc_tell_usage(outer_run, untold);
	if (membership->finished.findings_lost) {
		diagnose_lost_findings(&finding, membership->finished.findings_lost);
		report_add_error(membership->report, &finding);
	}
	/* A run around this one may have a gate, and hears of its own fabric's agent only. */
	if (membership->lost_last_word &&
	    (options->strict || options->denied.count || options->is_trial ||
	     (outer_run && !choice->same_fabric))) {
		diagnose_lost_agent(&finding);
		report_add_error(membership->report, &finding);
	}
	if (options->expect_traffic && !usage->crossed && !membership->refused &&
	    !child_never_ran(status)) {
		/* Notes such as device-hidden may say why. */
		report_show_notes(membership->report);
		diagnose_no_traffic(
			&finding, options->operands[0],
			&(struct adapter_use){ .listed = usage->listed,
					       .opened = usage->opened,
					       .connected = usage->connected,
					       .is_incomplete = membership->lost_last_word });
		report_add_error(membership->report, &finding);
	}
	struct phrase failure = membership->refused ? phrase("the fabric refused the run")
						    : report_word_ending(status);
	int exit_status = report_close(membership->report,
				       status || membership->refused ? failure.text : NULL);

	if (options->verbose)
		run_show_traffic(usage, &choice->settings.adapters);
	return exit_status;
}

int run_chosen(const struct options *options, struct choice *choice)
{
	uint64_t outer_run = choice->outer_run;
	struct report_options wanted;
	struct membership membership;
	struct injection injection;
	struct cluster cluster;
	struct reason reason;
	struct child child;

	choice->settings.run = rpc_name_run(choice->settings.directory);
	if (injection_choose(&injection, options, choice, &reason) ||
	    report_choose(&wanted, options, &reason))
		return fail(&reason);
	choice->lists_leftovers = wanted.lists_leftovers;
	wanted.forward = outer_run ? forward_finding : NULL;
	wanted.context = &outer_run;
	struct report *report = report_open(&wanted, &reason);

	if (!report)
		return fail(&reason);
	int capture = -1;

	if ((options->pcap &&
	     capture_create(options->pcap, &choice->settings.adapters, &capture, &reason)) ||
	    membership_open(&membership, choice, &injection, capture, &reason) ||
	    start_command(&child, options, &membership, &cluster, &reason)) {
		report_close(report, reason.text);
		return fail(&reason);
	}
	hidden_take_command(report, options->operands[0]);
	membership_serve(&membership, &child, report);
	if (choice->makes_cluster)
		cluster_end(&cluster);
	int exit_status = conclude(options, &membership, outer_run, child.status);

	if (membership.refused)
		return EXIT_OURS;
	return exit_status && !options->is_trial ? exit_status : child_mirror_end(&child);
}

static int run_main(const struct options *options)
{
	struct choice choice;
	struct reason reason;

	return fabric_choose(&choice, options, &reason) ? fail(&reason)
							: run_chosen(options, &choice);
}

const struct command run_command = {
	.name = "run",
	.operands = "COMMAND...",
	.summary = "run a program, and its children, with the adapter present",
	.description =
		"Runs COMMAND, and its children, with the devices softhca0, softhca1... "
		"present, and\n"
		"explains on stderr what goes wrong. Exits as COMMAND does, or with 125 "
		"when softhca\n"
		"fails, 126 when COMMAND cannot be run, and 127 when it is not found. If it is\n"
		"interrupted or killed, says what its threads were waiting for. With -v, ends\n"
		"with what each process never destroyed, and each node's packets and bytes.",
	.options = { OPTION_FABRIC,
		     OPTION_PRIVATE,
		     OPTION_NODE,
		     OPTION_LINK,
		     OPTION_NET,
		     OPTION_PROFILE,
		     OPTION_MTU,
		     OPTION_NAME,
		     OPTION_REPORT,
		     OPTION_JUNIT,
		     OPTION_PCAP,
		     OPTION_FAULT,
		     OPTION_SHAKE,
		     OPTION_DISTURB,
		     OPTION_SEED,
		     OPTION_STRICT,
		     OPTION_EXPECT_TRAFFIC,
		     OPTION_DENY,
		     OPTION_ALLOW,
		     OPTION_DEBUG,
		     OPTION_VERBOSE,
		     OPTION_QUIET,
		     OPTION_HELP },
	.main = run_main,
};
