#include "cli/command/command.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "diagnosis/report/text.h"
#include "rpc/spawn.h"

/* What getopt returns for a long option is this plus its id, above every letter. */
enum {
	LONG_OPTION = 256
};

struct option_spec {
	const char *name;
	/* NULL for a flag, whose field is a bool. Otherwise the field is a string. */
	const char *value;
	size_t field;
	/* NULL hides the option. */
	const char *help;
	char letter;
	/* The field is a struct option_list. */
	bool repeats;
};

#define FIELD(name) .field = offsetof(struct options, name)

static const struct option_spec specs[OPTION_COUNT] = {
	[OPTION_FABRIC] = { "fabric", "NAME|DIR", FIELD(fabric),
			    "which fabric (default: inherited, else one per user, netns and "
			    "link)" },
	[OPTION_ONE_FABRIC] = { "fabric", "NAME|DIR", FIELD(fabric),
				"which fabric (default: inherited, else all of yours)" },
	[OPTION_PRIVATE] = { "private", NULL, FIELD(private_fabric),
			     "a new fabric that nobody else uses" },
	[OPTION_NODE] = { "node", "N[,M...]", FIELD(nodes),
			  "which adapters, 1 to 254 (default 1): LID N, address 127.0.0.N" },
	[OPTION_LINK] = { "link", "ib|roce|iwarp", FIELD(link),
			  "what the ports are (default ib; roce with --net, e810 or rxe)" },
	[OPTION_FABRIC_LINK] = { "link", "ib|roce|iwarp", FIELD(link),
				 "use the default fabric of this link (default: inherited, else "
				 "ib)" },
	[OPTION_NET] = { "net", "IFACE|ADDRESS", FIELD(net),
			 "put the port on a network: RoCEv2 on UDP port 4791, or iWARP on TCP" },
	[OPTION_PROFILE] = { "profile", "NAME", FIELD(profile),
			     "a real card's limits and missing features: cx3, cx6, e810 or rxe" },
	[OPTION_MTU] = { "mtu", "BYTES", FIELD(mtu),
			 "the ports' active MTU (default 4096; 1024 for a profile on Ethernet)" },
	[OPTION_NAME] = { "name", "NAME[,NAME]", FIELD(names),
			  "the devices' names (default softhca0, softhca1...)" },
	[OPTION_HOSTS] = { "hosts", "N", FIELD(hosts), "how many hosts, 1 to 254", 'n' },
	[OPTION_HOST_LINK] = { "link", "ib|roce|iwarp", FIELD(link),
			       "what the ports are (default ib; roce with e810 or rxe)" },
	[OPTION_HOST_DEVICE] = { "name", "NAME", FIELD(names),
				 "the name of each host's device (default softhca0)" },
	[OPTION_REPORT] = { "report", "FILE", FIELD(report), "write the findings as JSON lines" },
	[OPTION_JUNIT] = { "junit", "FILE", FIELD(junit), "write the findings as JUnit XML" },
	[OPTION_JOURNAL] = { "journal", "DIR", FIELD(journal),
			     "keep a journal of each process there, for `softhca explain`" },
	[OPTION_PCAP] = { "pcap", "FILE", FIELD(pcap),
			  "capture the packets to and from the command, for Wireshark" },
	[OPTION_FAULT] = { "fault", "RULE", FIELD(faults),
			   "harm packets, as in drop=5% or delay=2ms,kind=ack (repeatable)",
			   .repeats = true },
	[OPTION_SHAKE] = { "shake", NULL, FIELD(shake),
			   "legal but unlucky timing, to expose races" },
	[OPTION_DISTURB] = { "disturb", "NAME,...", FIELD(disturb),
			     "shake with exactly these disturbances" },
	[OPTION_SEED] = { "seed", "N", FIELD(seed),
			  "the seed of faults and shaking (default: random; 1 for shake)" },
	[OPTION_RUNS] = { "runs", "N", FIELD(runs), "how many seeds to try (default 100)", 'n' },
	[OPTION_TIMEOUT] = { "timeout", "TIME", FIELD(timeout),
			     "a run that takes longer fails (default 60s)" },
	[OPTION_STRICT] = { "strict", NULL, FIELD(strict), "exit 3 on an error finding" },
	[OPTION_EXPECT_TRAFFIC] = { "expect-traffic", NULL, FIELD(expect_traffic),
				    "fail unless a packet of the command's crossed the adapter" },
	[OPTION_DENY] = { "deny", "ID", FIELD(denied),
			  "this finding is an error, and fails the run (repeatable)",
			  .repeats = true },
	[OPTION_ALLOW] = { "allow", "ID[@WHERE]", FIELD(allowed),
			   "this finding is expected, so only a note (repeatable)",
			   .repeats = true },
	[OPTION_DEBUG] = { "debug", NULL, FIELD(debug),
			   "for gdb: the agent does all the work; timers wait for a stopped peer" },
	[OPTION_VERBOSE] = { "verbose", NULL, FIELD(verbose), "print notes too", 'v' },
	[OPTION_QUIET] = { "quiet", NULL, FIELD(quiet), "print less", 'q' },
	[OPTION_CALLS] = { "calls", NULL, FIELD(calls),
			   "list the journals' calls, with their arguments" },
	[OPTION_JSON] = { "json", NULL, FIELD(json), "print JSON, one object a line" },
	[OPTION_HTML] = { "html", "FILE", FIELD(html), "also write one self-contained web page" },
	[OPTION_IDS] = { "ids", NULL, FIELD(ids), "list the ids of all findings" },
	[OPTION_WATCH] = { "watch", NULL, FIELD(watch), "look again each second, until Ctrl-C" },
	[OPTION_DETACH] = { SPAWN_OPTION, "FD", FIELD(detach) },
	[OPTION_HELP] = { "help", NULL, FIELD(help), "show this help", 'h' },
};

struct grammar {
	struct option names[OPTION_COUNT + 1];
	char letters[2 * OPTION_COUNT + 3];
};

static void build_grammar(struct grammar *grammar, const struct command *command)
{
	*grammar = (struct grammar){ 0 };
	/* "+" stops at the first operand, and ":" tells a missing value from an unknown option. */
	char *letter = stpcpy(grammar->letters, command->reads_files ? ":" : "+:");

	for (size_t i = 0; command->options[i]; i++) {
		const struct option_spec *spec = &specs[command->options[i]];

		grammar->names[i] =
			(struct option){ spec->name, spec->value ? required_argument : no_argument,
					 NULL, LONG_OPTION + (int)command->options[i] };
		if (spec->letter)
			*letter++ = spec->letter;
		if (spec->letter && spec->value)
			*letter++ = ':';
	}
}

static const struct option_spec *find_spec(const struct command *command, int code)
{
	if (code >= LONG_OPTION)
		return &specs[code - LONG_OPTION];
	for (const enum option_id *id = command->options; *id; id++)
		if (specs[*id].letter == code)
			return &specs[*id];
	return NULL;
}

static bool takes_any_case(const struct option_spec *spec)
{
	return spec->field == offsetof(struct options, link) ||
	       spec->field == offsetof(struct options, profile);
}

static int store(struct options *options, const struct option_spec *spec, const char *value,
		 struct reason *reason)
{
	void *field = (char *)options + spec->field;

	if (!spec->value) {
		*(bool *)field = true;
		return 0;
	}
	if (!value || !*value)
		return reason_set(reason, -EINVAL, "--%s needs a value: %s", spec->name,
				  spec->value);
	if (!spec->repeats) {
		const char *earlier = *(const char **)field;

		if (earlier && (takes_any_case(spec) ? strcasecmp : strcmp)(earlier, value))
			return reason_set(reason, -EINVAL, "--%s is given twice, as '%s' and '%s'",
					  spec->name, earlier, value);
		*(const char **)field = value;
		return 0;
	}
	struct option_list *list = field;
	const char **values = reallocarray(list->values, list->count + 1, sizeof(*values));

	if (!values)
		return reason_set(reason, -ENOMEM, "out of memory");
	values[list->count++] = value;
	list->values = values;
	return 0;
}

static bool looks_like_option(const char *word)
{
	return word[0] == '-' && (word[1] == '-' || isalpha((unsigned char)word[1]));
}

static void take_dash_for_output(const char **path)
{
	if (*path && !strcmp(*path, "-"))
		*path = "/dev/stdout";
}

/* getopt does not tell a word that begins no option from one that begins several. */
static int refuse_long_option(const struct command *command, const char *word,
			      struct reason *reason)
{
	const char *start = word + strspn(word, "-");
	size_t length = strcspn(start, "=");
	struct phrase meant = { "" };

	for (const enum option_id *id = command->options; length && *id; id++)
		if (specs[*id].help && !strncmp(specs[*id].name, start, length))
			APPEND(meant.text, "%s--%s", *meant.text ? " or " : "", specs[*id].name);
	if (*meant.text)
		return reason_set(reason, -EINVAL, "'%s' may be %s", word, meant.text);
	return reason_set(reason, -EINVAL, "unknown option '%s'", word);
}

static int take_option(struct options *options, const struct command *command, int code,
		       char **argv, struct reason *reason)
{
	if (code == ':')
		return store(options, find_spec(command, optopt), NULL, reason);
	/* In `--report --strict`, the value was forgotten. `--report=--strict` still names it. */
	if (code != '?' && optarg && optarg == argv[optind - 1] && looks_like_option(optarg))
		return store(options, find_spec(command, code), NULL, reason);
	if (code != '?')
		return store(options, find_spec(command, code), optarg, reason);
	if (optopt >= LONG_OPTION)
		return reason_set(reason, -EINVAL, "--%s takes no value",
				  find_spec(command, optopt)->name);
	if (optopt)
		return reason_set(reason, -EINVAL, "unknown option '-%c'", optopt);
	return refuse_long_option(command, argv[optind - 1], reason);
}

static int check(const struct options *options, const struct command *command,
		 struct reason *reason)
{
	if (options->fabric && options->private_fabric)
		return reason_set(reason, -EINVAL, "--fabric and --private exclude each other");
	if (options->verbose && options->quiet)
		return reason_set(reason, -EINVAL, "-v and -q exclude each other");
	if (options->journal && !strcmp(options->journal, "-"))
		return reason_set(reason, -EINVAL, "--journal needs a folder, not standard output");
	if (command->operands && !command->reads_files && !options->operands[0])
		return reason_set(reason, -EINVAL, "%s needs %s", command->name, command->operands);
	if (!command->operands && options->operands[0])
		return reason_set(reason, -EINVAL, "unexpected argument '%s'",
				  options->operands[0]);
	return 0;
}

int options_parse(struct options *options, const struct command *command, int argc, char **argv,
		  struct reason *reason)
{
	struct grammar grammar;
	int code;

	*options = (struct options){ 0 };
	build_grammar(&grammar, command);
	while ((code = getopt_long(argc, argv, grammar.letters, grammar.names, NULL)) != -1) {
		int error = take_option(options, command, code, argv, reason);

		if (error || options->help)
			return error;
	}
	options->operands = argv + optind;
	options->report_is_dash = options->report && !strcmp(options->report, "-");
	take_dash_for_output(&options->report);
	take_dash_for_output(&options->junit);
	take_dash_for_output(&options->pcap);
	return check(options, command, reason);
}

void options_free(struct options *options)
{
	free(options->allowed.values);
	free(options->denied.values);
	free(options->faults.values);
}

void options_print_help(const struct command *command)
{
	printf("Usage: softhca %s [options]%s%s\n\n%s\n\nOptions:\n", command->name,
	       command->operands ? " [--] " : "", command->operands ? command->operands : "",
	       command->description);
	for (const enum option_id *id = command->options; *id; id++) {
		const struct option_spec *spec = &specs[*id];
		const char letter[] = { '-', spec->letter, ',', '\0' };
		char name[64];

		if (!spec->help)
			continue;
		snprintf(name, sizeof(name), "--%s %s", spec->name, spec->value ? spec->value : "");
		printf("  %3s %-20s %s\n", spec->letter ? letter : "", name, spec->help);
	}
}
