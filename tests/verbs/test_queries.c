/* What the devices say about themselves. */
#include <arpa/inet.h>
#include <errno.h>

#include "support/fixture.h"

static struct ibv_context *context_of(int device)
{
	return endpoint_open((struct endpoint_options){ .device = device, .no_qp = true })->context;
}

static void each_node_is_a_device(UNUSED void **state)
{
	int count = 0;
	struct ibv_device **list = ibv_get_device_list(&count);
	struct ibv_device **again = ibv_get_device_list(NULL);

	require(list && again && count == 2);
	assert_string_equal(ibv_get_device_name(list[0]), "softhca0");
	assert_string_equal(ibv_get_device_name(list[1]), "softhca1");
	assert_null(list[2]);
	assert_ptr_equal(list[0], again[0]);
	assert_int_equal(list[0]->node_type, IBV_NODE_CA);
	assert_int_equal(list[0]->transport_type, IBV_TRANSPORT_IB);
	assert_int_not_equal(ibv_get_device_guid(list[0]), ibv_get_device_guid(list[1]));
	ibv_free_device_list(again);
	ibv_free_device_list(list);
}

static void both_device_queries_agree(UNUSED void **state)
{
	struct ibv_context *context = context_of(0);
	struct ibv_device_attr_ex extended;
	struct ibv_device_attr device;

	assert_int_equal(ibv_query_device(context, &device), 0);
	assert_int_equal(ibv_query_device_ex(context, NULL, &extended), 0);
	assert_int_equal(device.node_guid, ibv_get_device_guid(context->device));
	assert_int_equal(device.phys_port_cnt, 1);
	assert_int_equal(device.atomic_cap, IBV_ATOMIC_HCA);
	assert_true(device.device_cap_flags & IBV_DEVICE_XRC);
	assert_true(device.max_srq > 0);
	assert_int_equal(extended.orig_attr.node_guid, device.node_guid);
	assert_int_equal(extended.orig_attr.max_qp_wr, device.max_qp_wr);
	assert_true(extended.odp_caps.general_caps & IBV_ODP_SUPPORT);
}

static void the_port_is_active_on_its_link(UNUSED void **state)
{
	for (int device = 0; device < 2; device++) {
		struct ibv_port_attr port;

		assert_int_equal(ibv_query_port(context_of(device), PORT, &port), 0);
		assert_int_equal(port.state, IBV_PORT_ACTIVE);
		assert_int_equal(port.max_msg_sz, GIB);
		assert_in_range(port.active_mtu, IBV_MTU_1024, port.max_mtu);
		assert_int_equal(port.lid, on_roce() ? 0 : device + 1);
		assert_int_equal(port.link_layer,
				 on_roce() ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND);
	}
}

static void gids_follow_the_link(UNUSED void **state)
{
	struct ibv_context *context = context_of(1);
	struct ibv_gid_entry entry;
	union ibv_gid expected;
	union ibv_gid gid;

	assert_int_equal(ibv_query_gid(context, PORT, 0, &gid), 0);
	assert_int_equal(be64toh(gid.global.subnet_prefix), 0xfe80ULL << 48);
	assert_int_equal(ibv_query_gid_ex(context, PORT, 0, &entry, 0), 0);
	assert_memory_equal(&entry.gid, &gid, sizeof(gid));
	if (!on_roce()) {
		assert_int_equal(entry.gid_type, IBV_GID_TYPE_IB);
		assert_int_equal(gid.global.interface_id, ibv_get_device_guid(context->device));
		return;
	}
	assert_int_equal(inet_pton(AF_INET6, "::ffff:127.0.0.2", &expected), 1);
	for (int index = 1; index <= 3; index += 2) {
		assert_int_equal(ibv_query_gid_ex(context, PORT, index, &entry, 0), 0);
		assert_memory_equal(&entry.gid, &expected, sizeof(expected));
		assert_int_equal(entry.gid_type, IBV_GID_TYPE_ROCE_V2);
	}
}

static void the_gid_table_matches_its_entries(UNUSED void **state)
{
	struct ibv_context *context = context_of(0);
	struct ibv_gid_entry table[64];
	ssize_t count = ibv_query_gid_table(context, table, ARRAY_SIZE(table), 0);

	assert_in_range(count, on_roce() ? 3 : 1, ARRAY_SIZE(table));
	for (ssize_t i = 0; i < count; i++) {
		union ibv_gid gid;

		assert_int_equal(ibv_query_gid(context, PORT, table[i].gid_index, &gid), 0);
		assert_memory_equal(&gid, &table[i].gid, sizeof(gid));
	}
}

static void the_default_partition_comes_first(UNUSED void **state)
{
	struct ibv_context *context = context_of(0);
	__be16 pkey = 0;

	assert_int_equal(ibv_query_pkey(context, PORT, 0, &pkey), 0);
	assert_int_equal(pkey, 0xffff);
	assert_int_equal(ibv_get_pkey_index(context, PORT, pkey), 0);
}

static void queries_outside_the_tables_fail(UNUSED void **state)
{
	struct ibv_context *context = context_of(0);
	struct ibv_port_attr port;
	union ibv_gid gid;
	__be16 pkey;

	assert_int_equal(ibv_query_port(context, 0, &port), EINVAL);
	assert_int_equal(ibv_query_port(context, 2, &port), EINVAL);
	assert_int_equal(ibv_query_port(context, PORT, &port), 0);
	assert_int_equal(ibv_query_gid(context, PORT, port.gid_tbl_len, &gid), -1);
	assert_int_equal(ibv_query_gid(context, 2, 0, &gid), -1);
	assert_int_equal(ibv_query_pkey(context, PORT, port.pkey_tbl_len, &pkey), -1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(each_node_is_a_device),
		TEST(both_device_queries_agree),
		TEST(the_port_is_active_on_its_link),
		TEST(gids_follow_the_link),
		TEST(the_gid_table_matches_its_entries),
		TEST(the_default_partition_comes_first),
		TEST(queries_outside_the_tables_fail),
	};

	return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
