/* softhca env */
#include <stdio.h>

#include "cli/fabrics/fabric.h"
#include "cli/launch/environment.h"
#include "os/quote.h"

static void print_export(const struct variable *variable)
{
	printf("export %s=", variable->name);
	quote_for_shell(stdout, variable->value);
	putchar('\n');
}

static int env_main(const struct options *options)
{
	struct environment environment;
	struct choice choice;
	struct reason reason;

	if (fabric_choose(&choice, options, &reason))
		return fail(&reason);
	if (choice.same_fabric)
		choice.settings.run = choice.outer_run;
	if (environment_build(&environment, &choice.settings, &reason))
		return fail(&reason);
	for (size_t i = 0; i < environment.count; i++)
		print_export(&environment.variables[i]);
	environment_free(&environment);
	return 0;
}

const struct command env_command = {
	.name = "env",
	.summary = "print shell lines that make the adapter present, for an IDE",
	.description = "Prints shell lines that make the adapter present without `softhca run`:\n"
		       "  eval \"$(softhca env)\"",
	.options = { OPTION_FABRIC, OPTION_PRIVATE, OPTION_NODE, OPTION_LINK, OPTION_NET,
		     OPTION_PROFILE, OPTION_MTU, OPTION_NAME, OPTION_DEBUG, OPTION_HELP },
	.main = env_main,
};
