/* The rules for rdma_cm's calls and waits, on facts alone. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include "diagnosis/rules/cm_calls.h"
#include "diagnosis/rules/cm_waits.h"

#include <cmocka.h>

static void no_refusal_names_a_call_that_was_not_made(UNUSED void **state)
{
	struct finding finding;

	for (enum cm_step step = CM_STEP_CREATE; step < CM_STEPS; step++) {
		for (enum cm_stage stage = 0; stage < CM_STAGES; stage++) {
			const struct cm_refusal refusal = { .id.stage = stage,
							    .call.name = "made",
							    .step = step,
							    .error = EINVAL };

			assert_int_equal(diagnose_cm_refusal(&finding, &refusal), SEVERITY_NOTE);
			assert_true(*finding.fix);
			assert_null(strstr(finding.message, "rdma_"));
			assert_null(strstr(finding.fix, "rdma_"));
		}
	}
}

static void each_misuse_has_a_fix(UNUSED void **state)
{
	struct finding finding;

	for (enum cm_misuse misuse = 0; misuse < CM_MISUSES; misuse++) {
		diagnose_cm_misuse(&finding, &(struct cm_misuse_facts){ .misuse = misuse });
		assert_null(strstr(finding.fix, "(null)"));
	}
}

static void an_established_id_is_idle_unless_a_call_took_its_event(UNUSED void **state)
{
	struct cm_id_facts id = { .stage = CM_STAGE_ESTABLISHED,
				  .has_taken_event = true,
				  .taken_event = 5,
				  .taker.name = "rdma_get_cm_event" };
	struct finding finding;

	assert_false(cm_event_is_overdue(&id));
	strcpy(id.taker.name, "rdma_connect");
	assert_true(cm_event_is_overdue(&id));
	diagnose_no_cm_event(&finding, &(struct cm_wait){ 0 }, &id, 1);
	assert_non_null(strstr(finding.because, "ESTABLISHED, was taken by rdma_connect"));
}

static void a_member_of_a_group_needs_no_route(UNUSED void **state)
{
	const struct cm_id_facts id = { .stage = CM_STAGE_ADDRESS_RESOLVED,
					.has_taken_event = true,
					.taken_event = 12,
					.taker.name = "rdma_get_cm_event" };
	struct finding finding;

	assert_false(cm_event_is_overdue(&id));
	diagnose_no_cm_event(&finding, &(struct cm_wait){ 0 }, &id, 1);
	assert_non_null(strstr(finding.message, "has joined a multicast group"));
	assert_null(strstr(finding.fix, "route"));
}

static void a_peer_out_of_view_is_only_suspected(UNUSED void **state)
{
	const struct cm_id_facts id = { .stage = CM_STAGE_DISCONNECTING };
	struct finding finding;

	diagnose_cm_unanswered(&finding, &(struct cm_wait){ 0 }, &id, NULL);
	assert_non_null(strstr(finding.because, "may owe rdma_disconnect"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(no_refusal_names_a_call_that_was_not_made),
		cmocka_unit_test(each_misuse_has_a_fix),
		cmocka_unit_test(an_established_id_is_idle_unless_a_call_took_its_event),
		cmocka_unit_test(a_member_of_a_group_needs_no_route),
		cmocka_unit_test(a_peer_out_of_view_is_only_suspected),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
