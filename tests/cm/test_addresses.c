/* Binding, resolving and options. */
#include "cm/cm.h"

static struct rdma_cm_id *new_id(void)
{
	return id_open(channel_open(), RDMA_PS_TCP);
}

static void set_flag(struct rdma_cm_id *id, int name, int value)
{
	assert_int_equal(rdma_set_option(id, RDMA_OPTION_ID, name, &value, sizeof(value)), 0);
}

static void an_address_selects_its_device(UNUSED void **state)
{
	struct rdma_cm_id *specific = new_id();
	struct rdma_cm_id *wildcard = new_id();

	assert_int_equal(rdma_bind_addr(specific, address(NODE_2, 0)), 0);
	require(specific->verbs);
	assert_string_equal(ibv_get_device_name(specific->verbs->device), "softhca1");
	assert_int_equal(specific->port_num, PORT);
	assert_int_not_equal(port_of(specific), 0);
	assert_int_equal(rdma_bind_addr(wildcard, address("0.0.0.0", 0)), 0);
	assert_null(wildcard->verbs);
	assert_int_not_equal(port_of(wildcard), port_of(specific));
}

static void a_port_has_one_owner(UNUSED void **state)
{
	struct rdma_cm_id *owner = listen_on(NODE_1, RDMA_PS_TCP, 1);
	uint16_t port = port_of(owner);

	expect_errno(rdma_bind_addr(new_id(), address(NODE_1, port)), EADDRINUSE);
	expect_errno(rdma_bind_addr(new_id(), address("0.0.0.0", port)), EADDRNOTAVAIL);
	assert_int_equal(rdma_bind_addr(id_open(NULL, RDMA_PS_UDP), address(NODE_1, port)), 0);
	assert_int_equal(rdma_bind_addr(new_id(), address(NODE_2, port)), 0);
	id_close(owner);
	assert_int_equal(rdma_bind_addr(new_id(), address(NODE_1, port)), 0);
}

static void a_refused_bind_leaves_the_id_usable(UNUSED void **state)
{
	struct sockaddr_storage local = { .ss_family = AF_UNIX };
	struct rdma_cm_id *id = new_id();

	assert_int_equal(rdma_bind_addr(id, address("203.0.113.77", 0)), -1);
	assert_true(errno == EADDRNOTAVAIL || errno == ENODEV);
	expect_errno(rdma_bind_addr(id, (struct sockaddr *)&local), EINVAL);
	assert_int_equal(rdma_bind_addr(id, address(NODE_1, 0)), 0);
	expect_errno(rdma_bind_addr(id, address(NODE_1, 0)), EINVAL);
}

static void calls_out_of_order_are_refused(UNUSED void **state)
{
	struct rdma_conn_param parameters = { .qp_num = 5 };
	struct rdma_cm_id *id = new_id();

	assert_int_equal(rdma_bind_addr(id, address(NODE_1, 0)), 0);
	expect_errno(rdma_resolve_route(id, RESOLVE_MS), EINVAL);
	expect_errno(rdma_connect(id, &parameters), EINVAL);
	expect_errno(rdma_accept(id, &parameters), EINVAL);
	expect_errno(rdma_reject(id, NULL, 0), EINVAL);
	expect_errno(rdma_disconnect(id), EINVAL);
	assert_false(is_readable(id->channel->fd));
}

static void reused_addresses_are_shared_until_one_listens(UNUSED void **state)
{
	struct rdma_cm_id *first = new_id();
	struct rdma_cm_id *second = new_id();

	set_flag(first, RDMA_OPTION_ID_REUSEADDR, 1);
	set_flag(second, RDMA_OPTION_ID_REUSEADDR, 1);
	assert_int_equal(rdma_bind_addr(first, address(NODE_1, 0)), 0);
	assert_int_equal(rdma_bind_addr(second, address(NODE_1, port_of(first))), 0);
	expect_errno(rdma_bind_addr(new_id(), address(NODE_1, port_of(first))), EADDRINUSE);
	expect_errno(rdma_listen(first, 1), EADDRINUSE);
	id_close(second);
	assert_int_equal(rdma_listen(first, 1), 0);
}

static void bad_options_are_refused(UNUSED void **state)
{
	struct rdma_cm_id *id = new_id();
	int value = 1;

	expect_errno(rdma_set_option(id, 99, 0, &value, sizeof(value)), ENOSYS);
	expect_errno(rdma_set_option(id, RDMA_OPTION_ID, 99, &value, sizeof(value)), ENOSYS);
	expect_errno(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &value, 4), EINVAL);
	expect_errno(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &value, 1), EINVAL);
}

static void the_ack_timeout_reaches_the_queue_pair(UNUSED void **state)
{
	struct rdma_cm_id *listener = listen_on(NODE_2, RDMA_PS_TCP, 1);
	struct rdma_cm_id *client = resolve_to(NODE_1, NODE_2, port_of(listener), RDMA_PS_TCP);
	struct ibv_qp_init_attr initial;
	struct ibv_qp_attr attributes;
	uint8_t timeout = 11;

	assert_int_equal(
		rdma_set_option(client, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, 1),
		0);
	id_create_qp(client);
	assert_int_equal(rdma_connect(client, NULL), 0);
	establish(listener, client);
	assert_int_equal(ibv_query_qp(client->qp, &attributes, IBV_QP_TIMEOUT, &initial), 0);
	assert_int_equal(attributes.timeout, timeout);
}

/* Somebody does listen on that port of the adapter, so Linux refuses as a consumer would. */
static void an_ipv6_listener_takes_ipv4_unless_told_not_to(UNUSED void **state)
{
	for (int only = 0; only <= 1; only++) {
		struct rdma_cm_id *listener = new_id();
		struct rdma_cm_id *client;

		set_flag(listener, RDMA_OPTION_ID_AFONLY, only);
		assert_int_equal(rdma_bind_addr(listener, address("::", 0)), 0);
		assert_int_equal(rdma_listen(listener, 1), 0);
		client = send_request(NODE_1, listener);
		if (only)
			assert_int_equal(
				expect_event(client->channel, RDMA_CM_EVENT_REJECTED).cm.status,
				REJECT_BY_CONSUMER);
		else
			establish(listener, client);
	}
}

static void a_listener_hears_only_its_own_address(UNUSED void **state)
{
	struct rdma_cm_id *client = send_request(NODE_2, listen_on(NODE_1, RDMA_PS_TCP, 1));

	assert_int_equal(expect_event(client->channel, RDMA_CM_EVENT_REJECTED).cm.status,
			 REJECT_NO_LISTENER);
}

static const struct route {
	const char *name, *bound, *server, *client;
} routes[] = {
	{ "one node", NODE_1, NODE_1, NODE_1 },	   { "two nodes", NODE_2, NODE_2, NODE_1 },
	{ "wildcard", "0.0.0.0", NODE_2, NODE_1 }, { "IPv6", "::1", "::1", "::1" },
	{ "IPv6 wildcard", "::", "::1", "::1" },
};

static void both_ends_know_both_addresses(void **state)
{
	const struct route *row = *state;
	struct rdma_cm_id *listener = listen_on(row->bound, RDMA_PS_TCP, 1);
	struct rdma_cm_id *client = send_request(row->server, listener);
	struct rdma_cm_id *server = establish(listener, client);

	expect_address(rdma_get_local_addr(client), row->client, port_of(client));
	expect_address(rdma_get_peer_addr(server), row->client, port_of(client));
	expect_address(rdma_get_local_addr(server), row->server, port_of(listener));
	expect_address(rdma_get_peer_addr(client), row->server, port_of(listener));
	assert_int_equal(client->route.num_paths, 1);
	assert_memory_equal(&client->route.path_rec->dgid, &server->route.path_rec->sgid,
			    sizeof(union ibv_gid));
	expect_delivery(client->qp, server->qp);
	expect_delivery(server->qp, client->qp);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(an_address_selects_its_device),
		TEST(a_port_has_one_owner),
		TEST(a_refused_bind_leaves_the_id_usable),
		TEST(calls_out_of_order_are_refused),
		TEST(reused_addresses_are_shared_until_one_listens),
		TEST(bad_options_are_refused),
		TEST(the_ack_timeout_reaches_the_queue_pair),
		TEST(an_ipv6_listener_takes_ipv4_unless_told_not_to),
		TEST(a_listener_hears_only_its_own_address),
	};

	return cmocka_run_group_tests(tests, NULL, NULL) +
	       RUN_CASES(both_ends_know_both_addresses, routes);
}
