/* Posting work, and waiting for what comes of it. */
#include "support/fixture.h"

#include <poll.h>
#include <time.h>

static bool is_atomic(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

struct ibv_sge buffer_sge(const struct endpoint *endpoint, size_t offset, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)endpoint->buffer + offset, length, endpoint->mr->lkey };
}

void request_aim(struct request *request, uint64_t address, uint32_t rkey)
{
	if (is_atomic(request->wr.opcode)) {
		request->wr.wr.atomic.remote_addr = address;
		request->wr.wr.atomic.rkey = rkey;
	} else {
		request->wr.wr.rdma.remote_addr = address;
		request->wr.wr.rdma.rkey = rkey;
	}
}

struct request make_request(const struct endpoint *endpoint, enum ibv_wr_opcode opcode,
			    uint32_t length)
{
	struct request request = {
		.wr = { .opcode = opcode, .num_sge = 1, .send_flags = IBV_SEND_SIGNALED },
		.sge = { buffer_sge(endpoint, 0, length) },
	};

	if (endpoint->ah) {
		request.wr.wr.ud.ah = endpoint->ah;
		request.wr.wr.ud.remote_qpn = endpoint->remote.qpn;
		request.wr.wr.ud.remote_qkey = QKEY;
	} else {
		request_aim(&request, endpoint->remote.buffer, endpoint->remote.rkey);
	}
	return request;
}

int try_post(struct endpoint *endpoint, struct request request)
{
	struct ibv_send_wr *bad = NULL;
	int error;

	request.wr.sg_list = request.sge;
	error = ibv_post_send(endpoint->qp, &request.wr, &bad);
	if (error)
		assert_ptr_equal(bad, &request.wr);
	return error;
}

void post(struct endpoint *endpoint, struct request request)
{
	assert_int_equal(try_post(endpoint, request), 0);
}

void post_send(struct endpoint *endpoint, enum ibv_wr_opcode opcode, uint32_t length)
{
	post(endpoint, make_request(endpoint, opcode, length));
}

struct ibv_wc perform(struct endpoint *endpoint, struct request request)
{
	post(endpoint, request);
	return expect_completion(endpoint->send_cq, IBV_WC_SUCCESS);
}

int try_post_recv(struct endpoint *endpoint, uint64_t wr_id, struct ibv_sge *list, int count)
{
	struct ibv_recv_wr wr = { .wr_id = wr_id, .sg_list = list, .num_sge = count };
	struct ibv_recv_wr *bad = NULL;
	int error = endpoint->srq ? ibv_post_srq_recv(endpoint->srq, &wr, &bad)
				  : ibv_post_recv(endpoint->qp, &wr, &bad);

	if (error)
		assert_ptr_equal(bad, &wr);
	return error;
}

void post_recv(struct endpoint *endpoint, uint64_t wr_id, size_t offset, uint32_t length)
{
	struct ibv_sge sge = buffer_sge(endpoint, offset, length);

	assert_int_equal(try_post_recv(endpoint, wr_id, &sge, 1), 0);
}

double seconds_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

void keep_waiting(double deadline, const char *what)
{
	const struct timespec nap = { .tv_nsec = 20000 };

	if (seconds_now() > deadline)
		fail_msg("gave up waiting for %s", what);
	/*
	 * A sleep, unlike a yield, gives the core to the agent without losing a whole time slice.
	 */
	nanosleep(&nap, NULL);
}

struct ibv_wc wait_completion(struct ibv_cq *cq)
{
	struct ibv_wc completion;
	int count;

	WAIT_UNTIL((count = ibv_poll_cq(cq, 1, &completion)) != 0);
	assert_int_equal(count, 1);
	return completion;
}

struct ibv_wc expect_completion(struct ibv_cq *cq, enum ibv_wc_status status)
{
	struct ibv_wc completion = wait_completion(cq);

	if (completion.status != status)
		fail_msg("wr_id %llu completed with \"%s\" (%d), not \"%s\" (%d)",
			 (unsigned long long)completion.wr_id, ibv_wc_status_str(completion.status),
			 completion.status, ibv_wc_status_str(status), status);
	return completion;
}

void expect_no_completion(struct ibv_cq *cq)
{
	struct ibv_wc completion;

	assert_int_equal(ibv_poll_cq(cq, 1, &completion), 0);
}

static bool readable_within(int descriptor, int milliseconds)
{
	struct pollfd entry = { .fd = descriptor, .events = POLLIN };

	return poll(&entry, 1, milliseconds) == 1;
}

bool is_readable(int descriptor)
{
	return readable_within(descriptor, 0);
}

void wait_readable(int descriptor)
{
	WAIT_UNTIL(readable_within(descriptor, 1000));
}

struct ibv_async_event expect_async_event(struct ibv_context *context, enum ibv_event_type type)
{
	struct ibv_async_event event;

	wait_readable(context->async_fd);
	assert_int_equal(ibv_get_async_event(context, &event), 0);
	ibv_ack_async_event(&event);
	if (event.event_type != type)
		fail_msg("got the event \"%s\", not \"%s\"", ibv_event_type_str(event.event_type),
			 ibv_event_type_str(type));
	return event;
}
