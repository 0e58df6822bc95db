#include "findings/findings.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

static CMUnitTestFunction isolated_function;

static void run_child(UNUSED struct peer *parent, const void *row)
{
	void *state = (void *)row;

	isolated_function(&state);
}

static void start_child(void **state)
{
	peer_join(peer_start(run_child, *state));
}

int run_isolated(const char *name, CMUnitTestFunction function, const void *rows, size_t row_size,
		 size_t count)
{
	isolated_function = function;
	return run_cases(name, start_child, rows ?: &name, row_size, count);
}

static struct json_object *member(struct json_object *finding, const char *pointer)
{
	struct json_object *value;

	return json_pointer_get(finding, pointer, &value) ? NULL : value;
}

static bool has_text(struct json_object *finding, const char *pointer, const char *text)
{
	return !strcmp(json_object_get_string(member(finding, pointer)) ?: "", text);
}

static bool is_ours(struct json_object *finding)
{
	return json_object_get_int(member(finding, "/ends/0/pid")) == getpid() ||
	       json_object_get_int(member(finding, "/ends/1/pid")) == getpid();
}

/* This process's findings, as an array. */
static struct json_object *read_report(void)
{
	const char *path = getenv("SOFTHCA_TEST_REPORT");
	struct json_object *findings = json_object_new_array();
	char *line = NULL;
	size_t room = 0;

	require(path);
	FILE *file = fopen(path, "re");

	require(file && !flock(fileno(file), LOCK_SH));
	while (getline(&line, &room, file) > 0) {
		struct json_object *finding = json_tokener_parse(line);

		require(finding);
		if (is_ours(finding))
			json_object_array_add(findings, finding);
		else
			json_object_put(finding);
	}
	free(line);
	fclose(file);
	return findings;
}

/* Counts those with this id, or any if it is NULL. `*first` gets a reference to one of them. */
static size_t count_findings(const char *id, const char *severity, struct json_object **first)
{
	struct json_object *findings = read_report();
	size_t count = 0;

	for (size_t i = 0; i < json_object_array_length(findings); i++) {
		struct json_object *finding = json_object_array_get_idx(findings, i);

		if ((id && !has_text(finding, "/id", id)) ||
		    !has_text(finding, "/severity", severity))
			continue;
		if (!count++ && first)
			*first = json_object_get(finding);
	}
	json_object_put(findings);
	return count;
}

static void release_json(void *json)
{
	json_object_put(json);
}

struct json_object *await_finding(const char *id, const char *severity)
{
	struct json_object *finding = NULL;

	WAIT_UNTIL(count_findings(id, severity, &finding));
	defer(release_json, finding);
	return finding;
}

static struct json_object *find_with(const char *id, const char *severity, const char *part)
{
	struct json_object *findings = read_report();
	struct json_object *found = NULL;

	for (size_t i = 0; i < json_object_array_length(findings) && !found; i++) {
		struct json_object *finding = json_object_array_get_idx(findings, i);

		if (has_text(finding, "/id", id) && has_text(finding, "/severity", severity) &&
		    strstr(json_object_get_string(member(finding, "/message")), part))
			found = json_object_get(finding);
	}
	json_object_put(findings);
	return found;
}

struct json_object *await_finding_with(const char *id, const char *severity, const char *part)
{
	struct json_object *finding;

	WAIT_UNTIL((finding = find_with(id, severity, part)));
	defer(release_json, finding);
	return finding;
}

static uint64_t markers_seen(void)
{
	struct json_object *marker = NULL;

	count_findings("cap-exceeded", "note", &marker);
	uint64_t count = json_object_get_uint64(member(marker, "/count"));

	json_object_put(marker);
	return count;
}

/* Findings arrive in order: once the note for a refused call is there, so is all before it. */
static __attribute__((noinline)) void catch_up(void)
{
	struct ibv_context *context = open_device(0);
	uint64_t before = markers_seen();

	assert_null(ibv_create_cq(context, INT_MAX, NULL, NULL, 0));
	assert_int_equal(ibv_close_device(context), 0);
	WAIT_UNTIL(markers_seen() > before);
}

static void expect_errors(size_t count)
{
	catch_up();
	assert_int_equal(count_findings(NULL, "error", NULL), count);
	assert_int_equal(count_findings(NULL, "warning", NULL), 0);
}

struct json_object *expect_only_error(const char *id)
{
	await_finding(id, "error");
	expect_errors(1);
	return await_finding(id, "error");
}

void expect_healthy(void)
{
	expect_errors(0);
}

void expect_number(struct json_object *finding, const char *pointer, uint64_t expected)
{
	struct json_object *value = member(finding, pointer);

	if (!json_object_is_type(value, json_type_int) || json_object_get_uint64(value) != expected)
		fail_msg("%s is not %llu in %s", pointer, (unsigned long long)expected,
			 json_object_to_json_string(finding));
}

void expect_text(struct json_object *finding, const char *pointer, const char *part)
{
	if (!strstr(json_object_get_string(member(finding, pointer)) ?: "", part))
		fail_msg("%s lacks \"%s\" in %s", pointer, part,
			 json_object_to_json_string(finding));
}

struct plan plan_open(struct endpoint_options a, struct endpoint_options b)
{
	struct plan plan;

	b.device = 1;
	plan.a = endpoint_open(a);
	plan.b = endpoint_open(b);
	plan.of_a = connection_attributes(plan.a, endpoint_address(plan.b));
	plan.of_b = connection_attributes(plan.b, endpoint_address(plan.a));
	be_impatient(&plan.of_a);
	be_impatient(&plan.of_b);
	return plan;
}

struct plan plan_open_type(enum ibv_qp_type type)
{
	return plan_open((struct endpoint_options){ .type = type },
			 (struct endpoint_options){ .type = type });
}

void plan_connect(const struct plan *plan)
{
	endpoint_connect_with(plan->a, plan->of_a);
	endpoint_connect_with(plan->b, plan->of_b);
}

void send_expecting(struct endpoint *endpoint, enum ibv_wc_status status)
{
	post_send(endpoint, IBV_WR_SEND, 8);
	expect_completion(endpoint->send_cq, status);
}

void destroy_qp(struct endpoint *endpoint)
{
	assert_int_equal(ibv_destroy_qp(endpoint->qp), 0);
	endpoint->qp = NULL;
}
