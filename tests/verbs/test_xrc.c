/* XRC: domains shared by inode, and one connection that reaches several processes. */
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/peer.h"

enum {
	LENGTH = 3000
};

/* A receiving process: its handle on a domain, and an SRQ in it. */
struct member {
	struct endpoint *endpoint;
	struct ibv_xrcd *xrcd;
	uint32_t srqn;
};

/* Names the domain. A new one for each test. */
static int file = -1;

static void new_file(void)
{
	if (file >= 0)
		close(file);
	file = memfd_create("xrc-domain", 0);
	require(file >= 0);
}

static struct ibv_xrcd *open_domain(struct endpoint *endpoint, int descriptor, int flags)
{
	struct ibv_xrcd_init_attr init = { IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
					   descriptor, flags };

	return ibv_open_xrcd(endpoint->context, &init);
}

static void leave(void *object)
{
	struct member *member = object;

	if (member->endpoint->qp)
		assert_int_equal(ibv_destroy_qp(member->endpoint->qp), 0);
	assert_int_equal(ibv_destroy_srq(member->endpoint->srq), 0);
	member->endpoint->qp = NULL;
	member->endpoint->srq = NULL;
	assert_int_equal(ibv_close_xrcd(member->xrcd), 0);
	free(member);
}

static struct member *join(int descriptor)
{
	struct endpoint *own =
		endpoint_open((struct endpoint_options){ .device = 1, .no_qp = true });
	struct ibv_srq_init_attr_ex init = {
		.attr = { .max_wr = 4, .max_sge = 1 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
			     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
		.srq_type = IBV_SRQT_XRC,
		.pd = own->pd,
		.xrcd = open_domain(own, descriptor, O_CREAT),
		.cq = own->recv_cq,
	};
	struct member *member;

	require(init.xrcd);
	own->srq = ibv_create_srq_ex(own->context, &init);
	member = malloc(sizeof(*member));
	require(own->srq && member);
	*member = (struct member){ .endpoint = own, .xrcd = init.xrcd };
	defer(leave, member);
	assert_int_equal(ibv_get_srq_num(own->srq, &member->srqn), 0);
	return member;
}

/* Gives the member a target queue pair, and returns a sender that is connected to it. */
static struct endpoint *connect_to(struct member *member)
{
	struct endpoint *sender = endpoint_open((struct endpoint_options){ .no_qp = true });
	struct endpoint *target = member->endpoint;
	struct ibv_qp_init_attr_ex sending = {
		.send_cq = sender->send_cq,
		.cap = { .max_send_wr = 4, .max_send_sge = 1 },
		.qp_type = IBV_QPT_XRC_SEND,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = sender->pd,
	};
	struct ibv_qp_init_attr_ex receiving = {
		.qp_type = IBV_QPT_XRC_RECV,
		.comp_mask = IBV_QP_INIT_ATTR_XRCD,
		.xrcd = member->xrcd,
	};
	struct ibv_qp_attr attributes;

	sender->qp = ibv_create_qp_ex(sender->context, &sending);
	target->qp = ibv_create_qp_ex(target->context, &receiving);
	require(sender->qp && target->qp);
	endpoint_connect(target, endpoint_address(sender));
	attributes = connection_attributes(sender, endpoint_address(target));
	be_impatient(&attributes);
	endpoint_connect_with(sender, attributes);
	fill_pattern(sender->buffer, LENGTH, 1);
	return sender;
}

static void submit(struct endpoint *sender, enum ibv_wr_opcode opcode, uint32_t srqn,
		   enum ibv_wc_status status)
{
	struct request request = make_request(sender, opcode, LENGTH);

	request.wr.qp_type.xrc.remote_srqn = srqn;
	post(sender, request);
	expect_completion(sender->send_cq, status);
}

static struct ibv_qp *open_target(struct member *member, uint32_t qpn)
{
	struct ibv_qp_open_attr open = {
		.comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
		.qp_num = qpn,
		.xrcd = member->xrcd,
		.qp_type = IBV_QPT_XRC_RECV,
	};

	return ibv_open_qp(member->endpoint->context, &open);
}

static void a_domain_opens_like_a_file(UNUSED void **state)
{
	struct endpoint *own = endpoint_open((struct endpoint_options){ .device = 1 });
	struct ibv_xrcd *second;

	new_file();
	assert_null(open_domain(own, file, 0));
	assert_int_equal(ibv_close_xrcd(join(file)->xrcd), EBUSY);
	assert_null(open_domain(own, file, O_CREAT | O_EXCL));
	second = open_domain(own, file, 0);
	require(second);
	assert_int_equal(ibv_close_xrcd(second), 0);
}

static void remote_access_uses_the_srqs_protection_domain(UNUSED void **state)
{
	struct member *first;
	struct member *second;
	struct endpoint *sender;

	new_file();
	first = join(file);
	second = join(file);
	sender = connect_to(first);
	sender->remote = endpoint_address(second->endpoint);
	submit(sender, IBV_WR_RDMA_WRITE, second->srqn, IBV_WC_SUCCESS);
	expect_pattern(second->endpoint->buffer, LENGTH, 1);
	fill_pattern(second->endpoint->buffer, LENGTH, 2);
	submit(sender, IBV_WR_RDMA_READ, second->srqn, IBV_WC_SUCCESS);
	expect_pattern(sender->buffer, LENGTH, 2);
	submit(sender, IBV_WR_RDMA_WRITE, first->srqn, IBV_WC_REM_ACCESS_ERR);
}

static void another_domain_is_out_of_reach(UNUSED void **state)
{
	struct member *insider = join(-1);
	struct member *outsider = join(-1);
	struct endpoint *sender = connect_to(insider);

	assert_null(open_target(outsider, sender->remote.qpn));
	post_recv(outsider->endpoint, 0, 0, LENGTH);
	submit(sender, IBV_WR_SEND, outsider->srqn, IBV_WC_REM_INV_REQ_ERR);
	expect_no_completion(outsider->endpoint->recv_cq);
}

static void share_the_target(struct peer *parent, UNUSED const void *argument)
{
	struct member *member = join(file);
	struct endpoint *own = member->endpoint;
	uint32_t qpn;

	peer_read(parent, &qpn, sizeof(qpn));
	own->qp = open_target(member, qpn);
	require(own->qp);
	assert_int_equal(qp_state(own->qp), IBV_QPS_RTS);
	post_recv(own, 0, 0, LENGTH);
	peer_write(parent, &member->srqn, sizeof(member->srqn));
	assert_int_equal(expect_completion(own->recv_cq, IBV_WC_SUCCESS).qp_num, qpn);
	expect_pattern(own->buffer, LENGTH, 1);
	peer_barrier(parent);
}

static void a_target_lives_while_any_process_holds_it(UNUSED void **state)
{
	struct endpoint *sender;
	struct member *creator;
	struct peer *peer;
	uint32_t peer_srqn;

	new_file();
	peer = peer_start(share_the_target, NULL);
	creator = join(file);
	sender = connect_to(creator);
	peer_write(peer, &sender->remote.qpn, sizeof(sender->remote.qpn));
	peer_read(peer, &peer_srqn, sizeof(peer_srqn));
	assert_int_equal(ibv_destroy_qp(creator->endpoint->qp), 0);
	creator->endpoint->qp = NULL;

	post_recv(creator->endpoint, 0, 0, LENGTH);
	submit(sender, IBV_WR_SEND, peer_srqn, IBV_WC_SUCCESS);
	submit(sender, IBV_WR_SEND, creator->srqn, IBV_WC_SUCCESS);
	expect_completion(creator->endpoint->recv_cq, IBV_WC_SUCCESS);
	expect_pattern(creator->endpoint->buffer, LENGTH, 1);

	peer_barrier(peer);
	peer_join(peer);
	submit(sender, IBV_WR_SEND, creator->srqn, IBV_WC_RETRY_EXC_ERR);
}

static void an_srq_and_its_cq_resize_with_work_in_them(UNUSED void **state)
{
	struct member *member = join(-1);
	struct endpoint *sender = connect_to(member);
	struct endpoint *own = member->endpoint;
	struct ibv_srq_attr larger = { .max_wr = 100 };

	post_recv(own, 0, 0, LENGTH);
	post_recv(own, 1, LENGTH, LENGTH);
	submit(sender, IBV_WR_SEND, member->srqn, IBV_WC_SUCCESS);
	assert_int_equal(ibv_resize_cq(own->recv_cq, 2), 0);
	assert_int_equal(ibv_modify_srq(own->srq, &larger, IBV_SRQ_MAX_WR), 0);
	submit(sender, IBV_WR_SEND, member->srqn, IBV_WC_SUCCESS);
	for (size_t i = 0; i < 2; i++) {
		assert_int_equal(expect_completion(own->recv_cq, IBV_WC_SUCCESS).wr_id, i);
		expect_pattern(own->buffer + i * LENGTH, LENGTH, 1);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_domain_opens_like_a_file),
		TEST(remote_access_uses_the_srqs_protection_domain),
		TEST(another_domain_is_out_of_reach),
		TEST(a_target_lives_while_any_process_holds_it),
		TEST(an_srq_and_its_cq_resize_with_work_in_them),
	};

	return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
