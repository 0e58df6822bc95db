/* A site is the program's own line, also where the header's inline verbs are real functions. */
#include <stdio.h>

#include "findings/findings.h"

static void an_unoptimised_post_is_found_past_the_header(UNUSED void **state)
{
	struct endpoint *own = endpoint_open((struct endpoint_options){ 0 });
	struct ibv_send_wr request = { .opcode = IBV_WR_SEND };
	struct ibv_send_wr *bad;
	char site[64];

	snprintf(site, sizeof(site), "test_sites.c:%d", __LINE__ + 1);
	int error = ibv_post_send(own->qp, &request, &bad);

	assert_int_not_equal(error, 0);
	expect_text(await_finding("qp-not-ready", "note"), "/ends/0/site", site);
}

int main(void)
{
	return RUN_ISOLATED(an_unoptimised_post_is_found_past_the_header);
}
