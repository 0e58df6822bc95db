/*
 * Reading the run's report from within a test. Findings are told apart by process, so each test
 * runs in a child of its own, and sees only the findings that have that child at one end.
 */
#pragma once

#include <json.h>

#include "support/peer.h"

/* Like RUN_CASES() and TEST(). The function gets its row, or NULL, in `*state`. */
int run_isolated(const char *name, CMUnitTestFunction function, const void *rows, size_t row_size,
		 size_t count);
#define RUN_ISOLATED_CASES(function, rows) \
	run_isolated(#function, function, rows, sizeof((rows)[0]), ARRAY_SIZE(rows))
#define RUN_ISOLATED(function) run_isolated(#function, function, NULL, 0, 1)

/* Waits for a finding. The result lasts until the test ends. */
struct json_object *await_finding(const char *id, const char *severity);
/* The same, for one whose message holds `part`. */
struct json_object *await_finding_with(const char *id, const char *severity, const char *part);
/* The same for an error, after which no other error or warning may be there. */
struct json_object *expect_only_error(const char *id);
/* Of all that has happened so far, nothing has given an error or a warning. */
void expect_healthy(void);

/* `pointer` is a JSON pointer, such as "/evidence/dlid". */
void expect_number(struct json_object *finding, const char *pointer, uint64_t expected);
void expect_text(struct json_object *finding, const char *pointer, const char *part);

/* Two endpoints in RESET, and the attributes of a healthy but impatient connection. */
struct plan {
	struct endpoint *a;
	struct endpoint *b;
	struct ibv_qp_attr of_a;
	struct ibv_qp_attr of_b;
};

struct plan plan_open(struct endpoint_options a, struct endpoint_options b);
struct plan plan_open_type(enum ibv_qp_type type);
void plan_connect(const struct plan *plan);
/* Sends a short message, which must complete with this status. */
void send_expecting(struct endpoint *endpoint, enum ibv_wc_status status);
void destroy_qp(struct endpoint *endpoint);
