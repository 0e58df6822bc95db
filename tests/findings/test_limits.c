/* What a fabric cannot hold is refused with ENOMEM and a note, and room comes back afterwards. */
#include <errno.h>

#include "findings/findings.h"

enum {
	/* Far more of the largest SRQs than the memory for queues can hold. */
	MOST_QUEUES = 4096
};

static void the_memory_for_queues_runs_out_and_comes_back(UNUSED void **state)
{
	static struct ibv_srq *queues[MOST_QUEUES];
	struct endpoint *endpoint = endpoint_open((struct endpoint_options){ 0 });
	struct ibv_device_attr device;
	size_t count = 0;

	assert_int_equal(ibv_query_device(endpoint->context, &device), 0);
	struct ibv_srq_init_attr wish = { .attr = { .max_wr = device.max_srq_wr,
						    .max_sge = device.max_srq_sge } };

	while (count < MOST_QUEUES && (queues[count] = ibv_create_srq(endpoint->pd, &wish)))
		count++;
	assert_int_equal(errno, ENOMEM);
	assert_in_range(count, 1, MOST_QUEUES - 1);
	expect_text(await_finding("cap-exceeded", "note"), "/message", "no room");
	assert_int_equal(ibv_destroy_srq(queues[count - 1]), 0);
	WAIT_UNTIL((queues[count - 1] = ibv_create_srq(endpoint->pd, &wish)));
	while (count)
		assert_int_equal(ibv_destroy_srq(queues[--count]), 0);
}

int main(void)
{
	return RUN_ISOLATED(the_memory_for_queues_runs_out_and_comes_back);
}
