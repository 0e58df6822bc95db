#include "cli/tables.h"

#include <inttypes.h>
#include <json.h>
#include <stdlib.h>
#include <string.h>

#include "diagnosis/report/finding.h"

#define BOLD "\033[1m"
#define RED "\033[1;31m"
#define YELLOW "\033[1;33m"
#define GREEN "\033[32m"
#define PLAIN "\033[0m"

enum {
	MAX_COLUMNS = 14,
	MAX_NAME = 32,
	GAP = 2,
};

struct cell {
	char text[1024];
};

struct column {
	const char *title;
	/*
	 * Words, each left out if it names a member that is absent. {/a/b} is the member at that
	 * JSON pointer, and {#/a/b} the same as a 24-bit number in hex.
	 */
	const char *pattern;
	/* In place of a pattern. */
	void (*fill)(struct cell *cell, struct json_object *row);
};

struct table {
	const char *title;
	const char *member;
	struct column columns[MAX_COLUMNS];
};

static void fill_gids(struct cell *cell, struct json_object *node)
{
	struct json_object *gids = json_object_object_get(node, "gids");

	for (size_t i = 0; i < json_object_array_length(gids); i++) {
		const char *gid = finding_json_text(json_object_array_get_idx(gids, i), "gid");

		if (!strstr(cell->text, gid))
			APPEND(cell->text, "%s%s", i ? " " : "", gid);
	}
}

static void fill_waits(struct cell *cell, struct json_object *process)
{
	struct json_object *waits = json_object_object_get(process, "waits");

	for (size_t i = 0; i < json_object_array_length(waits); i++) {
		struct json_object *wait = json_object_array_get_idx(waits, i);
		const char *site = finding_json_text(wait, "site");

		APPEND(cell->text, "%s%s%s%s", i ? ", " : "", finding_json_text(wait, "for"),
		       *site ? " at " : "", site);
	}
}

/* clang-format off */
#define COLUMN(title, pattern) { title, pattern, NULL }
#define PROCESS COLUMN("PROCESS", "{/program}[{/pid}]")
#define NODE COLUMN("NODE", "{/node} {/host}")
#define OWNER NODE, PROCESS
#define TRAFFIC \
	COLUMN("SENT PKTS/BYTES", "{/counters/sent_packets}/{/counters/sent_bytes}"), \
	COLUMN("RECEIVED", "{/counters/received_packets}/{/counters/received_bytes}")

static const struct table tables[] = {
	{ "Nodes", "nodes", {
		NODE,
		COLUMN("LINK", "{/link}"),
		COLUMN("PORT", "{/port_state}"),
		COLUMN("LID", "{/lid}"),
		TRAFFIC,
		COLUMN("DISCARDS OUT/IN", "{/counters/send_discards}/{/counters/receive_discards}"),
		COLUMN("ERRORS", "{/counters/receive_errors}"),
		COLUMN("PROFILE", "{/profile}"),
		{ "GIDS", NULL, fill_gids },
	} },
	{ "Processes", "processes", {
		COLUMN("PID", "{/pid} @{/host}"),
		COLUMN("PROGRAM", "{/program}"),
		{ "WAITS FOR", NULL, fill_waits },
	} },
	{ "Queue pairs", "qps", {
		COLUMN("QPN", "{#/qpn}"),
		OWNER,
		COLUMN("TYPE", "{/type}"),
		COLUMN("STATE", "{/state}"),
		COLUMN("PEER", "{#/peer/qpn}"),
		COLUMN("NODE", "{/peer/node} {/peer/host} {/peer/address}"),
		COLUMN("PROCESS", "{/peer/program}[{/peer/pid}]"),
		COLUMN("SEND PSN", "{#/send/next_psn}"),
		COLUMN("EXPECTS", "{#/receive/expected_psn}"),
		COLUMN("WAITS FOR", "{/send/waits_for}"),
	} },
	{ "Work queues", "qps", {
		COLUMN("QPN", "{#/qpn}"),
		COLUMN("SENDS", "{/send/posted}/{/send/capacity}"),
		COLUMN("IN FLIGHT", "{/send/in_flight}"),
		COLUMN("UNPOLLED", "{/send/unpolled}"),
		COLUMN("RECVS", "{/receive/posted}/{/receive/capacity} srq:{/receive/srq}"),
		COLUMN("UNPOLLED", "{/receive/unpolled}"),
		COLUMN("CQS", "{/send/cq} {/receive/cq}"),
		COLUMN("RESENT", "{/counters/retransmissions}"),
		TRAFFIC,
	} },
	{ "Completion queues", "cqs", {
		COLUMN("CQ", "{/id}"),
		OWNER,
		COLUMN("UNPOLLED", "{/unpolled}/{/capacity}"),
		COLUMN("ARMED", "{/armed}"),
		COLUMN("UNACKED EVENTS", "{/unacknowledged_events}"),
		COLUMN("OVERRUN", "{/overrun}"),
	} },
	{ "Shared receive queues", "srqs", {
		COLUMN("SRQ", "{/id}"),
		OWNER,
		COLUMN("RECVS", "{/posted}/{/capacity}"),
		COLUMN("UNPOLLED", "{/unpolled}"),
		COLUMN("LIMIT", "{/limit}"),
	} },
	{ "rdma_cm listeners", "cm_listeners", {
		COLUMN("ADDRESS", "{/address}"),
		COLUMN("PORT", "{/port_space}/{/port}"),
		OWNER,
	} },
	{ "rdma_cm connections", "cm_connections", {
		COLUMN("ADDRESS", "{/address}"),
		COLUMN("PORT", "{/port_space}/{/port}"),
		OWNER,
		COLUMN("QPN", "{#/qpn}"),
		COLUMN("STATE", "{/state}"),
		COLUMN("PEER", "{/peer/address}"),
		COLUMN("PORT", "{/peer/port}"),
		COLUMN("QPN", "{#/peer/qpn}"),
	} },
};

static const struct table observed_tables[] = {
	{ "Processes", "processes", {
		COLUMN("PID", "{/pid}"),
		COLUMN("PROGRAM", "{/program}"),
		COLUMN("RANK", "{/rank}"),
		{ "IS IN", NULL, fill_waits },
	} },
	{ "Ports", "ports", {
		COLUMN("PORT", "{/device}:{/port}"),
		PROCESS,
		COLUMN("LINK", "{/link}"),
		COLUMN("STATE", "{/port_state}"),
		COLUMN("LID", "{/lid}"),
		{ "GIDS", NULL, fill_gids },
	} },
	{ "Queue pairs", "qps", {
		COLUMN("QPN", "{#/qpn}"),
		COLUMN("PORT", "{/device}:{/port}"),
		PROCESS,
		COLUMN("TYPE", "{/type}"),
		COLUMN("STATE", "{/state}"),
		COLUMN("PEER", "{#/peer/qpn}"),
		COLUMN("AT", "lid:{/peer/lid} {/peer/gid}"),
		COLUMN("PROCESS", "{/peer/program}[{/peer/pid}]"),
		COLUMN("SENDS", "{/send/posted}/{/send/capacity}"),
		COLUMN("RECVS", "{/receive/posted}/{/receive/capacity} srq:{/receive/srq}"),
		COLUMN("CQS", "{/send/cq} {/receive/cq}"),
	} },
	{ "Completion queues", "cqs", {
		COLUMN("CQ", "{/id}"),
		PROCESS,
		COLUMN("SIZE", "{/capacity}"),
		COLUMN("POLLED", "{/polled}"),
		COLUMN("UNACKED EVENTS", "{/unacknowledged_events}"),
	} },
	{ "Shared receive queues", "srqs", {
		COLUMN("SRQ", "{/id}"),
		PROCESS,
		COLUMN("RECVS", "{/posted}/{/capacity}"),
		COLUMN("LIMIT", "{/limit}"),
	} },
	{ "rdma_cm ids", "cm_ids", {
		COLUMN("ADDRESS", "{/address}"),
		COLUMN("PORT", "{/port}"),
		PROCESS,
		COLUMN("QPN", "{#/qpn}"),
		COLUMN("LAST CALL", "{/last_call}"),
		COLUMN("PEER", "{/peer/address}"),
		COLUMN("PORT", "{/peer/port}"),
	} },
};
/* clang-format on */

/* The member at the JSON pointer from `path` to `end`, or NULL. */
static struct json_object *member_at(struct json_object *json, const char *path, const char *end)
{
	while (json && path++ < end) {
		char name[MAX_NAME] = "";
		size_t length = strcspn(path, "/}");

		memcpy(name, path, min_u64(length, sizeof(name) - 1));
		json = json_object_object_get(json, name);
		path += length;
	}
	return json;
}

static void add_text(struct cell *cell, const char *text, size_t length)
{
	size_t used = strlen(cell->text);

	*(char *)mempcpy(cell->text + used, text, min_u64(length, sizeof(cell->text) - 1 - used)) =
		'\0';
}

/* False if a member is absent. */
static bool add_word(struct cell *cell, const char *word, const char *end, struct json_object *row)
{
	for (const char *brace; (brace = memchr(word, '{', end - word));) {
		bool hex = brace[1] == '#';
		const char *path = brace + 1 + hex;
		size_t length = strcspn(path, "}");
		struct json_object *value = member_at(row, path, path + length);

		if (!value)
			return false;
		add_text(cell, word, brace - word);
		if (hex)
			APPEND(cell->text, "0x%06" PRIx64, json_object_get_uint64(value));
		else
			APPEND(cell->text, "%s", json_object_get_string(value));
		word = path + length + 1;
	}
	add_text(cell, word, end - word);
	return true;
}

/* With no row, the title. */
static void fill_cell(struct cell *cell, const struct column *column, struct json_object *row)
{
	const char *word = row ? column->pattern : column->title;

	cell->text[0] = '\0';
	if (!word)
		column->fill(cell, row);
	while (word && *word) {
		const char *end = strchrnul(word, ' ');
		size_t used = strlen(cell->text);

		if (used)
			APPEND(cell->text, " ");
		if (!add_word(cell, word, end, row))
			cell->text[used] = '\0';
		word = *end ? end + 1 : end;
	}
	if (!cell->text[0])
		APPEND(cell->text, "-");
}

/* In characters, for valid UTF-8. */
static int width_of(const char *text)
{
	int width = 0;

	for (; *text; text++)
		width += (*text & 0xc0) != 0x80;
	return width;
}

static const char *colour_of(const char *text)
{
	static const char *const colours[][2] = {
		{ "ACTIVE", GREEN }, { "RTS", GREEN },	    { "established", GREEN },
		{ "DOWN", RED },     { "ERR", RED },	    { "SQE", RED },
		{ "true", RED },     { "receive", YELLOW },
	};

	for (size_t i = 0; i < ARRAY_SIZE(colours); i++)
		if (strcmp(text, colours[i][0]) == 0)
			return colours[i][1];
	return NULL;
}

/* The rows of one table as text, until the widths are known. Each cell ends in a NUL. */
struct sheet {
	const struct table *table;
	int widths[MAX_COLUMNS];
	size_t rows;
	FILE *stream;
	char *cells;
	size_t length;
};

static void add_cells(struct sheet *sheet, struct json_object *row)
{
	struct cell cell;

	for (size_t i = 0; sheet->stream && sheet->table->columns[i].title; i++) {
		fill_cell(&cell, &sheet->table->columns[i], row);
		sheet->widths[i] = (int)max_u64(sheet->widths[i], width_of(cell.text));
		fwrite(cell.text, 1, strlen(cell.text) + 1, sheet->stream);
	}
}

static void open_sheet(struct sheet *sheet, const struct table *table)
{
	*sheet = (struct sheet){ .table = table };
	sheet->stream = open_memstream(&sheet->cells, &sheet->length);
	add_cells(sheet, NULL);
}

static void add_row(struct sheet *sheet, struct json_object *row)
{
	add_cells(sheet, row);
	sheet->rows++;
}

/* Returns the next row's cells. */
static const char *print_row(FILE *stream, const struct sheet *sheet, const char *cell, bool colour)
{
	int padding = 0;

	for (size_t i = 0; sheet->table->columns[i].title; i++) {
		const char *paint = colour ? colour_of(cell) : NULL;

		fprintf(stream, "%*s%s%s%s", padding + GAP, "", paint ?: "", cell,
			paint ? PLAIN : "");
		padding = sheet->widths[i] - width_of(cell);
		cell += strlen(cell) + 1;
	}
	fputc('\n', stream);
	return cell;
}

/* Also frees it. False if there was no memory for all its rows. */
static bool print_sheet(FILE *stream, struct sheet *sheet, bool colour)
{
	bool whole = sheet->stream && !ferror(sheet->stream);

	if (sheet->stream && (fclose(sheet->stream) || !sheet->cells))
		whole = false;
	if (whole && sheet->rows) {
		const char *cell = sheet->cells;

		fprintf(stream, "\n%s%s%s\n", colour ? BOLD : "", sheet->table->title,
			colour ? PLAIN : "");
		for (size_t i = 0; i <= sheet->rows; i++)
			cell = print_row(stream, sheet, cell, colour && i);
	}
	free(sheet->cells);
	return whole;
}

bool tables_print(FILE *stream, struct status_reader *reader, const char *directory, bool colour)
{
	struct sheet sheets[ARRAY_SIZE(tables)];
	char *name = text_printable(directory);
	bool any_process = false, whole = true;

	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		open_sheet(&sheets[i], &tables[i]);
	while (status_next_section(reader)) {
		while (status_next_entry(reader)) {
			struct json_object *row = status_entry(reader);

			whole &= row != NULL;
			for (size_t i = 0; row && i < ARRAY_SIZE(tables); i++)
				if (strcmp(tables[i].member, reader->section) == 0)
					add_row(&sheets[i], row);
			any_process |= strcmp(reader->section, "processes") == 0;
		}
	}
	fprintf(stream, "%sFabric %s%s (agent: pid %" PRIu64 ")\n", colour ? BOLD : "", name ?: "",
		colour ? PLAIN : "", finding_json_number(reader->agent, "pid"));
	free(name);
	if (!any_process)
		fputs("No program has a device open.\n", stream);
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		whole &= print_sheet(stream, &sheets[i], colour);
	return whole;
}

static void add_observed_row(struct json_object *row, void *sheet)
{
	add_row(sheet, row);
}

bool tables_print_observed(FILE *stream, const struct observed_survey *observed, bool colour)
{
	bool whole = true;

	fprintf(stream, "%sUnder softhca observe%s\n", colour ? BOLD : "", colour ? PLAIN : "");
	for (size_t i = 0; i < ARRAY_SIZE(observed_tables); i++) {
		struct sheet sheet;

		open_sheet(&sheet, &observed_tables[i]);
		for (size_t j = 0; j < observed->count; j++)
			observed_status_visit(&observed->all[j], observed_tables[i].member,
					      add_observed_row, &sheet);
		if (i == 0 && !sheet.rows)
			fputs("No program has a device open.\n", stream);
		whole &= print_sheet(stream, &sheet, colour);
	}
	return whole;
}
