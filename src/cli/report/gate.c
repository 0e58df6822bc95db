#include "cli/report/gate.h"

#include <ctype.h>
#include <errno.h>
#include <json.h>
#include <limits.h>
#include <string.h>

#include "cli/command/spelling.h"
#include "diagnosis/report/members.h"

static struct phrase name_in(const char *word)
{
	return phrase("%.*s", (int)strcspn(word, "@"), word);
}

static int id_of(const char *word)
{
	struct phrase name = name_in(word);

	for (char *at = name.text; *at; at++)
		*at = (char)tolower((unsigned char)*at);
	return finding_id_parse(name.text);
}

static int check_id(const char *option, const char *word, struct reason *reason)
{
	int id = id_of(word);

	if (id >= 0)
		return id;
	struct phrase name = name_in(word);
	const char *nearest = spelling_nearest_id(name.text);

	return reason_set(
		reason, -EINVAL, "%s: no finding has the id '%s'; %s%s", option, name.text,
		nearest ? "the nearest is " : "`softhca explain --ids` lists them", nearest ?: "");
}

int gate_parse(struct gate *gate, const struct options *options, struct reason *reason)
{
	*gate = (struct gate){ .allowed = options->allowed };
	for (size_t i = 0; i < options->denied.count; i++) {
		const char *word = options->denied.values[i];
		int id = check_id("--deny", word, reason);

		if (id < 0)
			return id;
		if (strchr(word, '@'))
			return reason_set(reason, -EINVAL,
					  "--deny %s: deny the id everywhere, and make exceptions "
					  "with --allow ID@WHERE",
					  word);
		if (id == FINDING_NO_TRAFFIC && !options->expect_traffic)
			return reason_set(
				reason, -EINVAL,
				"--deny no-traffic: only --expect-traffic looks for that");
		gate->denied.has[id] = true;
	}
	for (size_t i = 0; i < gate->allowed.count; i++) {
		const char *word = gate->allowed.values[i];
		const char *where = strchr(word, '@');
		int id = check_id("--allow", word, reason);

		if (id < 0)
			return id;
		if (where && !where[1 + strspn(where + 1, "./")])
			return reason_set(reason, -EINVAL,
					  "--allow %s: name a program, a library or a source file "
					  "after the @",
					  word);
		if (!where && gate->denied.has[id])
			return reason_set(reason, -EINVAL, "%s is both allowed and denied", word);
	}
	/* What was lost may have been denied. */
	gate->denied.has[FINDING_EVIDENCE_LOST] |= options->denied.count > 0;
	return 0;
}

/* As a command is typed: ./server is any folder's server, and ./lib/ any lib/. */
static bool path_holds(const char *path, const char *where)
{
	bool is_typed = !strncmp(where, "./", 2);

	if (!is_typed || where[strlen(where) - 1] == '/')
		return strstr(path, where + is_typed);
	for (const char *at = path; (at = strstr(at, where + 1)); at++)
		if (!strchr(at + strlen(where + 1), '/'))
			return true;
	return false;
}

/*
 * In "server.c:88 (connect_qp)", behind the folder if that is given. A line must match whole, and
 * the function is no place.
 */
static bool source_holds(const char *folder, size_t folder_length, const char *site,
			 const char *where)
{
	const char *function = strstr(site, " (");
	size_t length = function ? (size_t)(function - site) : strlen(site);
	const char *line = strrchr(where, ':');
	char place[PATH_MAX + sizeof(struct phrase)] = "";

	if (!memchr(site, ':', length))
		return false;
	APPEND(place, "%.*s%.*s", (int)folder_length, folder, (int)length, site);
	length = strlen(place);
	if (line && isdigit((unsigned char)line[1])) {
		where += !strncmp(where, "./", 2);
		return strlen(where) <= length && !strcmp(place + length - strlen(where), where);
	}
	*strchrnul(basename(place), ':') = '\0';
	return path_holds(place, where);
}

/* Folders count only if one is asked for: else a checkout's path could allow everything. */
static bool end_is_at(struct json_object *end, const char *where)
{
	const char *binary = finding_json_text(end, "binary");
	const char *source = finding_json_text(end, "source");
	bool has_folder = strchr(where, '/');

	return strstr(finding_json_text(end, "program"), where) ||
	       path_holds(has_folder ? binary : basename(binary), where) ||
	       source_holds(source, has_folder ? basename(source) - source : 0,
			    finding_json_text(end, "site"), where);
}

static bool is_at(struct json_object *finding, const char *where)
{
	struct json_object *ends = json_object_object_get(finding, "ends");

	for (size_t i = 0;
	     json_object_is_type(ends, json_type_array) && i < json_object_array_length(ends); i++)
		if (end_is_at(json_object_array_get_idx(ends, i), where))
			return true;
	return false;
}

static bool is_allowed(const struct gate *gate, struct json_object *finding, int id)
{
	for (size_t i = 0; i < gate->allowed.count; i++) {
		const char *where = strchr(gate->allowed.values[i], '@');

		if (id_of(gate->allowed.values[i]) == id && (!where || is_at(finding, where + 1)))
			return true;
	}
	return false;
}

static void mark(struct json_object *finding, enum severity severity, const char *why)
{
	member_text(finding, "severity", severity_name(severity));
	json_object_object_del(finding, "denied");
	json_object_object_add(finding, why, json_object_new_boolean(true));
}

bool gate_judge(const struct gate *gate, struct json_object *finding)
{
	int id = finding_id_parse(finding_json_text(finding, "id"));

	if (id < 0 || finding_json_number(finding, "allowed"))
		return false;
	if (is_allowed(gate, finding, id)) {
		mark(finding, SEVERITY_NOTE, "allowed");
		return false;
	}
	if (gate->denied.has[id])
		mark(finding, SEVERITY_ERROR, "denied");
	return gate->denied.has[id];
}
