#include "cli/shake/inquiry.h"

#include <errno.h>
#include <inttypes.h>
#include <json.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "card/wire/disturbance.h"
#include "cli/launch/injection.h"
#include "cli/report/firings.h"
#include "os/clock.h"
#include "os/quote.h"

/* A step starts no rerun that it can do without after this long. */
#define STEP_BUDGET (2 * SECOND)
#define PAIRS_BUDGET (10 * SECOND)
/* A failure that takes longer is replayed only once. */
#define SLOW_FAILURE (5 * SECOND)
/* More than shaking adds to a short run. */
#define HANG_MARGIN (5 * SECOND)

enum {
	PLAIN_RUNS = 3,
	MOST_SECOND_CHANCES = 3,
	LEAST_REPLAYS = 2,
	MOST_REPLAYS = 10,
	/* A rerun of a hang has hung again when it takes this many times as long as a pass. */
	HANG_FACTOR = 5,
};

/* An error finding says more than an exit status, which a stall cut short does not even have. */
static bool is_same_failure(const struct trial *one, const struct trial *other)
{
	if (*one->error.text || *other->error.text)
		return strcmp(one->error.text, other->error.text) == 0;
	return one->outcome == other->outcome;
}

/* With `firings`, the caller gets those of the rerun in place of the ones that it had. */
static bool fails_with(struct inquiry *inquiry, uint32_t disturbances, struct json_object **firings)
{
	struct trial_plan plan = inquiry->plan;
	struct trial trial;

	if (inquiry->error)
		return false;
	plan.disturbances = disturbances;
	plan.is_rerun = true;
	/* It has been seen to last. */
	if (inquiry->failure->outcome == OUTCOME_STALL)
		plan.stall_grace = 0;
	if (inquiry->failure->outcome == OUTCOME_TIME_LIMIT && inquiry->longest_pass)
		plan.time_limit =
			min_u64(plan.time_limit, HANG_FACTOR * inquiry->longest_pass + HANG_MARGIN);
	inquiry->error = trial_run(&trial, &plan, &inquiry->reason);
	inquiry->interrupted_by = trial.interrupted_by;
	if (firings) {
		json_object_put(*firings);
		*firings = json_object_get(trial.firings);
	}
	trial_free(&trial);
	return !inquiry->error && is_same_failure(&trial, inquiry->failure);
}

bool inquiry_fails_plainly(struct inquiry *inquiry)
{
	return fails_with(inquiry, 0, NULL);
}

/* One plain failure may be chance, on a busy machine. Returns whether most of them fail. */
static bool blame_nothing(struct inquiry *inquiry)
{
	uint64_t end = clock_now() + STEP_BUDGET;
	unsigned int runs = 0, failures = 0;

	do
		failures += inquiry_fails_plainly(inquiry);
	while (++runs < PLAIN_RUNS && clock_now() < end);
	if (failures)
		say("it fails without shaking too: %u of %u plain runs did", failures, runs);
	return 2 * failures > runs;
}

/* A run inside the command may have disturbances of its own. */
static uint32_t fired(const struct inquiry *inquiry)
{
	return firings_set(inquiry->failure->firings) & inquiry->plan.disturbances;
}

/* Returns the firings of a run that failed with this set alone, all of which fired; or NULL. */
static struct json_object *try_set(struct inquiry *inquiry, uint32_t set)
{
	struct json_object *firings = NULL;

	if ((set & fired(inquiry)) != set)
		return NULL;
	if (set == inquiry->plan.disturbances)
		return json_object_get(inquiry->failure->firings);
	if (fails_with(inquiry, set, &firings) && (firings_set(firings) & set) == set)
		return firings;
	json_object_put(firings);
	return NULL;
}

static void blame(uint32_t set, struct json_object *firings)
{
	const char *lead = "exposed by";

	for (enum disturbance one = 0; one < DISTURBANCE_COUNT; one++) {
		if (!(set & DISTURBANCE_BIT(one)))
			continue;
		say("%s %s: %s", lead, disturbance_name(one), disturbance_effect(one));
		firings_show(firings, one);
		lead = "  together with";
	}
}

static bool blame_each_of(struct inquiry *inquiry, uint32_t suspects)
{
	uint64_t end = clock_now() + STEP_BUDGET;
	bool found = false;

	for (enum disturbance one = 0; one < DISTURBANCE_COUNT && !(found && clock_now() >= end);
	     one++) {
		struct json_object *firings = suspects & DISTURBANCE_BIT(one)
						      ? try_set(inquiry, DISTURBANCE_BIT(one))
						      : NULL;

		if (!firings)
			continue;
		blame(DISTURBANCE_BIT(one), firings);
		json_object_put(firings);
		found = true;
	}
	return found;
}

/* A request that starts late is also placed, answered and acknowledged late, which says more. */
static bool blame_each_alone(struct inquiry *inquiry, uint32_t suspects)
{
	uint32_t late_read = DISTURBANCE_BIT(DISTURB_LATE_READ),
		 async = DISTURBANCE_BIT(DISTURB_ASYNC);

	return blame_each_of(inquiry, suspects & ~(late_read | async)) ||
	       blame_each_of(inquiry, suspects & late_read) ||
	       blame_each_of(inquiry, suspects & async);
}

/* One of the two may be enough, and have passed alone only by chance. */
static bool blame_a_half(struct inquiry *inquiry, uint32_t pair)
{
	uint64_t end = clock_now() + STEP_BUDGET;
	unsigned int chances = 0;

	do {
		if (blame_each_alone(inquiry, pair))
			return true;
	} while (++chances < MOST_SECOND_CHANCES && clock_now() < end);
	return false;
}

static bool blame_a_pair(struct inquiry *inquiry)
{
	uint64_t end = clock_now() + PAIRS_BUDGET;

	for (enum disturbance one = 0; one < DISTURBANCE_COUNT; one++) {
		for (enum disturbance other = 0; other < one && clock_now() < end; other++) {
			uint32_t pair = DISTURBANCE_BIT(one) | DISTURBANCE_BIT(other);
			struct json_object *firings = try_set(inquiry, pair);

			if (!firings)
				continue;
			if (!blame_a_half(inquiry, pair))
				blame(pair, firings);
			json_object_put(firings);
			return true;
		}
	}
	return false;
}

void inquiry_find_cause(struct inquiry *inquiry)
{
	if (blame_nothing(inquiry) || blame_each_alone(inquiry, fired(inquiry)) ||
	    blame_a_pair(inquiry) || inquiry->error)
		return;
	if (fired(inquiry))
		say("no disturbance exposed it alone; the run had %s",
		    injection_name_disturbances(fired(inquiry), ",").text);
	else
		say("no disturbance is to blame: none fired in that run");
}

static void print_word(const char *word)
{
	static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
				    "0123456789_-+=%@:,./";

	char *printable = text_printable(word);
	bool is_printable = printable && !strcmp(printable, word);

	free(printable);
	fputc(' ', stderr);
	if (*word && !word[strspn(word, plain)]) {
		fputs(word, stderr);
	} else if (is_printable) {
		quote_for_shell(stderr, word);
	} else {
		/* So that the terminal does not obey it, and a shell gets the same bytes. */
		fputs("$'", stderr);
		for (; *word; word++)
			fprintf(stderr, *word == ' ' || strchr(plain, *word) ? "%c" : "\\x%02x",
				(unsigned char)*word);
		fputc('\'', stderr);
	}
}

static void print_option(const char *name, const char *value)
{
	if (!value)
		return;
	print_word(name);
	print_word(value);
}

static void print_replay(const struct inquiry *inquiry)
{
	const struct options *options = inquiry->plan.options;

	fputc(' ', stderr);
	print_word(program_invocation_name);
	fprintf(stderr, " run --private --shake --seed %" PRIu64, inquiry->plan.seed);
	print_option("--disturb", options->disturb);
	print_option("--node", options->nodes);
	print_option("--link", options->link);
	print_option("--net", options->net);
	print_option("--profile", options->profile);
	print_option("--mtu", options->mtu);
	print_option("--name", options->names);
	for (size_t i = 0; i < options->faults.count; i++)
		print_option("--fault", options->faults.values[i]);
	for (size_t i = 0; i < options->allowed.count; i++)
		print_option("--allow", options->allowed.values[i]);
	for (size_t i = 0; i < options->denied.count; i++)
		print_option("--deny", options->denied.values[i]);
	if (options->expect_traffic)
		print_word("--expect-traffic");
	if (options->debug)
		print_word("--debug");
	if (options->strict || inquiry->failure->outcome == OUTCOME_FINDING)
		print_word("--strict");
	print_word("--");
	for (char **word = options->operands; *word; word++)
		print_word(*word);
	fputc('\n', stderr);
}

void inquiry_measure_replay(struct inquiry *inquiry)
{
	unsigned int least = inquiry->failure->duration > SLOW_FAILURE ? 1 : LEAST_REPLAYS;
	uint64_t end = clock_now() + STEP_BUDGET;
	unsigned int runs = 0, failures = 0;

	while (runs < MOST_REPLAYS && (runs < least || clock_now() < end)) {
		failures += fails_with(inquiry, inquiry->plan.disturbances, NULL);
		if (inquiry->error)
			break;
		runs++;
	}
	if (runs)
		say("to replay it (%u of %u replays failed this way, %u%%):", failures, runs,
		    100 * failures / runs);
	else
		say("to replay it:");
	print_replay(inquiry);
}
