#include "cli/report/console.h"

#include <inttypes.h>
#include <json.h>

#include "cli/command/command.h"
#include "cli/report/printed.h"
#include "diagnosis/report/quantity.h"
#include "diagnosis/report/render.h"
#include "os/sys.h"

void console_open(struct console *console, int verbosity)
{
	*console = (struct console){ .verbosity = verbosity, .ledger = -1 };
	STAILQ_INIT(&console->kept);
}

static enum severity severity_of(struct json_object *finding)
{
	return severity_parse(finding_json_text(finding, "severity"));
}

static bool is_stalled(struct json_object *finding)
{
	return severity_of(finding) == SEVERITY_ERROR && finding_json_number(finding, "stalled");
}

static void mark_shown(struct telling *telling, struct json_object *finding, bool here)
{
	telling->shown = true;
	telling->shown_here = here;
	telling->shown_stalled = is_stalled(finding);
	telling->shown_severity = severity_of(finding);
	telling->shown_count = finding_json_number(finding, "count");
}

static bool claim(const struct console *console, struct json_object *finding)
{
	return printed_claim(console->ledger, finding_json_text(finding, "identity"),
			     finding_json_number(finding, "revision"));
}

static void show(const struct console *console, struct telling *telling)
{
	bool here = claim(console, telling->finding);

	if (here)
		render_finding(stderr, telling->finding);
	mark_shown(telling, telling->finding, here);
}

/* A limit that the program only tried out, or that held nothing up, explains no failure. */
static bool is_incidental(struct json_object *finding)
{
	struct json_object *evidence = json_object_object_get(finding, "evidence");

	if (severity_of(finding) > SEVERITY_NOTE)
		return false;
	if (finding_id_parse(finding_json_text(finding, "id")) == FINDING_MEMLOCK_LIMIT)
		return !finding_json_number(evidence, "errno");
	return finding_json_number(evidence, "probe");
}

void console_show_notes(struct console *console)
{
	struct telling *telling;

	console->has_shown_notes = true;
	STAILQ_FOREACH(telling, &console->kept, link)
		if (!telling->shown && !is_incidental(telling->finding))
			show(console, telling);
}

static void tell(struct console *console, struct telling *telling)
{
	enum severity severity = severity_of(telling->finding);

	if (telling->shown_stalled && !is_stalled(telling->finding)) {
		bool here = claim(console, telling->finding);

		if (here)
			render_update(stderr, telling->finding, "the wait has ended");
		mark_shown(telling, telling->finding, here);
		return;
	}
	if (telling->shown ? severity <= telling->shown_severity
			   : severity == SEVERITY_NOTE && console->verbosity <= 0)
		return;
	show(console, telling);
	if (is_stalled(telling->finding))
		console_show_notes(console);
}

/* For one that has no place yet. False if it needs none, or there is none left. */
static bool take_place(struct console *console, struct telling *telling,
		       struct json_object *finding)
{
	int id = finding_id_parse(finding_json_text(finding, "id"));
	enum severity severity = severity_of(finding);

	if (telling->left_out_as)
		console->left_out[id][telling->left_out_as - 1]--;
	telling->left_out_as = 0;
	if (telling->shown ? severity <= telling->shown_severity && !telling->shown_stalled
			   : console->verbosity <= 0 && is_incidental(finding))
		return false;
	if (console->places_taken[id][severity] == CONSOLE_MOST_ALIKE) {
		console->left_out[id][severity]++;
		telling->left_out_as = severity + 1;
		return false;
	}
	console->places_taken[id][severity]++;
	STAILQ_INSERT_TAIL(&console->kept, telling, link);
	return true;
}

void console_take(struct console *console, struct telling *telling, struct json_object *finding,
		  bool told_inside)
{
	if (told_inside)
		mark_shown(telling, finding, false);
	if (console->verbosity < 0 ||
	    (!telling->finding && (told_inside || !take_place(console, telling, finding))))
		return;
	json_object_put(telling->finding);
	telling->finding = json_object_get(finding);
	if (!told_inside)
		tell(console, telling);
}

/* What has changed since the finding was printed. */
static void sum_up(const struct telling *telling)
{
	uint64_t count = finding_json_number(telling->finding, "count");

	if (is_stalled(telling->finding)) {
		json_object_object_del(telling->finding, "stalled");
		render_update(stderr, telling->finding, "the wait never ended");
	}
	if (count > telling->shown_count)
		render_update(stderr, telling->finding,
			      phrase("%" PRIu64 " times in all", count).text);
}

void console_close(struct console *console, const char *where)
{
	int least = console->has_shown_notes || console->verbosity > 0 ? SEVERITY_NOTE
								       : SEVERITY_WARNING;
	struct telling *telling;

	STAILQ_FOREACH(telling, &console->kept, link) {
		if (telling->shown_here)
			sum_up(telling);
		json_object_put(telling->finding);
	}
	for (int severity = SEVERITY_ERROR; severity >= least; severity--)
		for (int id = 0; id < FINDING_ID_COUNT; id++)
			if (console->left_out[id][severity])
				say("%s: %s: and %s more, not printed; %s", severity_name(severity),
				    finding_id_name(id),
				    quantity(console->left_out[id][severity]).text, where);
	sys_close(console->ledger);
}
