/* The commands of the softhca program and their options. main.c holds the table of commands. */
#pragma once

#include "rpc/settings.h"

enum {
	EXIT_ERROR_FOUND = 1,
	EXIT_STRICT = 3,
	EXIT_OURS = 125,
	EXIT_NOT_RUNNABLE = 126,
	EXIT_NOT_FOUND = 127,
};

/* What the command line said. An option that was not given is zero, or NULL. */
struct options {
	const char *fabric;
	const char *nodes;
	const char *hosts;
	const char *link;
	const char *net;
	const char *profile;
	const char *mtu;
	const char *names;
	const char *report;
	const char *junit;
	const char *journal;
	const char *pcap;
	const char *html;
	const char *detach;
	const char *seed;
	const char *disturb;
	const char *runs;
	const char *timeout;
	bool shake;
	bool private_fabric;
	bool debug;
	bool strict;
	bool expect_traffic;
	/* Not an option: whoever started this run judges its findings, so it exits as its command.
	 */
	bool is_trial;
	/* The report was asked for as "-", and so has standard output to itself. */
	bool report_is_dash;
	/* Nor is this: shared memory of the starter's, to which the run adds its traffic; or NULL.
	 */
	struct usage *traffic;
	bool verbose;
	bool quiet;
	bool calls;
	bool json;
	bool ids;
	bool watch;
	bool help;
	struct option_list {
		const char **values;
		size_t count;
	} allowed, denied, faults;
	/* What follows the options, up to a NULL. */
	char **operands;
};

enum option_id {
	OPTION_END,
	OPTION_FABRIC,
	/* The same option, for a command that looks at every fabric without it. */
	OPTION_ONE_FABRIC,
	OPTION_PRIVATE,
	OPTION_NODE,
	OPTION_LINK,
	/* The same option, for a command that makes no port: it only picks a default fabric. */
	OPTION_FABRIC_LINK,
	OPTION_NET,
	OPTION_PROFILE,
	OPTION_MTU,
	OPTION_NAME,
	OPTION_HOSTS,
	/* --link and --name, for a cluster. */
	OPTION_HOST_LINK,
	OPTION_HOST_DEVICE,
	OPTION_REPORT,
	OPTION_JUNIT,
	OPTION_JOURNAL,
	OPTION_PCAP,
	OPTION_FAULT,
	OPTION_SHAKE,
	OPTION_DISTURB,
	OPTION_SEED,
	OPTION_RUNS,
	OPTION_TIMEOUT,
	OPTION_STRICT,
	OPTION_EXPECT_TRAFFIC,
	OPTION_DENY,
	OPTION_ALLOW,
	OPTION_DEBUG,
	OPTION_VERBOSE,
	OPTION_QUIET,
	OPTION_CALLS,
	OPTION_JSON,
	OPTION_HTML,
	OPTION_IDS,
	OPTION_WATCH,
	OPTION_DETACH,
	OPTION_HELP,
	OPTION_COUNT,
};

struct command {
	const char *name;
	/* As the usage line shows them; NULL for a command that takes none. */
	const char *operands;
	/* Options may follow the operands, and there may be none: for files, standard input. */
	bool reads_files;
	const char *summary;
	const char *description;
	/* Up to the first OPTION_END. */
	enum option_id options[OPTION_COUNT];
	/* Returns the exit status. */
	int (*main)(const struct options *options);
};

extern const struct command run_command;
extern const struct command cluster_command;
extern const struct command observe_command;
extern const struct command shake_command;
extern const struct command why_command;
extern const struct command status_command;
extern const struct command port_command;
extern const struct command fault_command;
extern const struct command explain_command;
extern const struct command env_command;
extern const struct command agent_command;

/* `argv` starts at the command's name. Returns 0, or a negative errno with a reason. */
int options_parse(struct options *options, const struct command *command, int argc, char **argv,
		  struct reason *reason);
void options_free(struct options *options);
void options_print_help(const struct command *command);

/* One line on stderr, behind "softhca: ", and safe for a terminal. */
void say(const char *format, ...) PRINTF(1, 2);

/* Says the reason, and returns EXIT_OURS. */
int fail(const struct reason *reason);
