/* Made-up journals of several hosts, whose clocks disagree and whose QPNs are equal. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>

#include "diagnosis/journal/diagnose.h"
#include "os/clock.h"
#include "support/made_journal.h"

#include <cmocka.h>

static struct made_journal hosts[4];
static struct journal_qp *client, *server;
static struct journal_set set;

static void join_hosts(int one, int other, uint32_t qpn)
{
	client = made_qp(&hosts[one], IBV_QPT_RC, qpn);
	server = made_qp(&hosts[other], IBV_QPT_RC, qpn);
	made_connect(&hosts[one], client, other + 1, qpn);
	made_connect(&hosts[other], server, one + 1, qpn);
}

static int set_up(void **state UNUSED)
{
	for (int i = 0; i < 4; i++)
		made_open(&hosts[i], i + 1, 100, i);
	join_hosts(0, 1, 0x11);
	made_post(&hosts[1], server,
		  (struct journal_request){ .opcode = JOURNAL_RECEIVE, .length = 64 });
	return 0;
}

static int tear_down(void **state UNUSED)
{
	journal_set_close(&set);
	for (int i = 0; i < 4; i++)
		made_close(&hosts[i]);
	return 0;
}

static void send_from(int host, enum ibv_wr_opcode opcode, enum ibv_wc_status status)
{
	made_post(&hosts[host], client,
		  (struct journal_request){ .opcode = opcode,
					    .length = 8,
					    .rkey = 7,
					    .remote_address = MADE_ADDRESS + 4090 });
	hosts[host].now += SECOND;
	made_complete(&hosts[host], client, &client->sends, status);
}

static void explain(int count)
{
	struct phrase problem;

	for (int i = 0; i < count; i++)
		assert_int_equal(journal_set_add_bytes(&set, "made", hosts[i].header,
						       hosts[i].header->used, &problem),
				 0);
	assert_int_equal(journal_set_diagnose(&set, 0), 0);
}

static void expect(enum finding_id id, const char *words)
{
	assert_int_equal(journal_finding_count(&set), 1);
	const struct finding *finding = &journal_finding_at(&set, 0)->finding;

	assert_string_equal(finding_id_name(finding->id), finding_id_name(id));
	if (!strstr(finding->message, words) && !strstr(finding->fix, words))
		fail_msg("%s", finding->message);
}

static void expect_timeout(enum finding_id id, const char *words)
{
	send_from(0, IBV_WR_SEND, IBV_WC_RETRY_EXC_ERR);
	explain(4);
	expect(id, words);
}

static void equal_numbers_on_other_hosts_are_kept_apart(void **state UNUSED)
{
	send_from(0, IBV_WR_SEND, IBV_WC_SUCCESS);
	join_hosts(2, 3, 0x11);
	explain(4);
	assert_int_equal(journal_finding_count(&set), 0);
	for (int i = 0; i < 4; i++)
		assert_ptr_equal(set.ends[i].peer, &set.ends[i ^ 1]);
}

static void swapped_numbers_are_named(void **state UNUSED)
{
	client->attr.dest_qp_num = server->attr.dest_qp_num = 0x11000000;
	expect_timeout(FINDING_ID_MANGLED, "byte-swapped");
}

static void wrong_psn_is_named(void **state UNUSED)
{
	client->attr.sq_psn = 77;
	expect_timeout(FINDING_PSN_MISMATCH, "node2");
}

static void wrong_way_back_is_named(void **state UNUSED)
{
	server->attr.ah_attr.grh.dgid = (union ibv_gid){ 0 };
	expect_timeout(FINDING_WRONG_ADDRESS, "unset");
}

static void other_type_is_named(void **state UNUSED)
{
	server->type = IBV_QPT_XRC_RECV;
	expect_timeout(FINDING_QP_TYPE_MISMATCH, "XRC_RECV");
}

static void early_close_lacks_only_the_ack(void **state UNUSED)
{
	made_complete(&hosts[1], server, &server->receives, IBV_WC_SUCCESS);
	server->object.destroyed = made_stamp(&hosts[1], 10);
	expect_timeout(FINDING_PEER_GONE, "only its acknowledgement");
}

static void peer_that_ends_later_leaves_the_network(void **state UNUSED)
{
	hosts[1].now += SECOND;
	made_end(&hosts[1], JOURNAL_KILLED, 15);
	expect_timeout(FINDING_PACKET_LOSS, "the network is left");
}

static void chain_of_failures_names_the_first_death(void **state UNUSED)
{
	made_end(&hosts[1], JOURNAL_KILLED, 9);
	struct journal_qp *first = client;

	join_hosts(2, 0, 0x12);
	hosts[2].now += 5 * SECOND;
	send_from(2, IBV_WR_SEND, IBV_WC_RETRY_EXC_ERR);
	client = first;
	send_from(0, IBV_WR_SEND, IBV_WC_RETRY_EXC_ERR);
	made_end(&hosts[0], JOURNAL_EXITED, 1);
	explain(4);
	expect(FINDING_PEER_GONE, "rank 1, pid 100 on node2) died of signal 9 first");
}

static void key_is_looked_up_at_the_peer(void **state UNUSED)
{
	made_mr(&hosts[0], 7, IBV_ACCESS_REMOTE_WRITE)->length = 8192;
	made_mr(&hosts[1], 7, IBV_ACCESS_REMOTE_WRITE);
	send_from(0, IBV_WR_RDMA_WRITE, IBV_WC_REM_ACCESS_ERR);
	explain(2);
	expect(FINDING_OUT_OF_BOUNDS, "2 bytes past");
}

static void a_zero_based_region_starts_at_0(void **state UNUSED)
{
	made_mr(&hosts[1], 7, IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_ZERO_BASED);
	send_from(0, IBV_WR_RDMA_WRITE, IBV_WC_REM_ACCESS_ERR);
	explain(2);
	expect(FINDING_OUT_OF_BOUNDS, "from the iova");
}

static void on_a_connectx_it_starts_at_its_address(void **state UNUSED)
{
	hosts[1].context->attr.vendor_id = 0x02c9;
	made_mr(&hosts[1], 7, IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_ZERO_BASED);
	send_from(0, IBV_WR_RDMA_WRITE, IBV_WC_REM_ACCESS_ERR);
	explain(2);
	expect(FINDING_OUT_OF_BOUNDS, "2 bytes past");
}

static void one_end_gives_suspects_and_the_missing_host(void **state UNUSED)
{
	send_from(0, IBV_WR_SEND, IBV_WC_RETRY_EXC_ERR);
	explain(1);
	assert_int_equal(journal_finding_count(&set), 2);
	assert_non_null(strstr(journal_finding_at(&set, 0)->finding.because, "suspects"));
	assert_non_null(strstr(journal_finding_at(&set, 1)->finding.message, "10.0.0.2"));
}

static void a_hang_with_one_end_in_view_gives_suspects(void **state UNUSED)
{
	struct journal_cq *cq = made_object(&hosts[0], JOURNAL_CQ, sizeof(*cq), 3);

	client->send_cq = client->recv_cq = cq->object.record.id;
	made_post(&hosts[0], client,
		  (struct journal_request){ .opcode = IBV_WR_SEND, .length = 8 });
	cq->empty_polls = 1000000;
	made_end(&hosts[0], JOURNAL_KILLED, 15);
	explain(1);
	const struct journal_finding *first = journal_finding_at(&set, 0);

	assert_int_equal(first->standing.severity, SEVERITY_ERROR);
	assert_non_null(strstr(first->finding.because, "psn-mismatch"));
	assert_non_null(strstr(first->finding.because, "no-recv-posted"));
	assert_non_null(strstr(first->finding.fix, "both journals"));
}

/* Each rank has a note from its line, and one more note comes after them all. */
static void report_notes(int ranks, bool share_a_line)
{
	struct finding finding;

	assert_true(journal_log_begin(&set));
	for (int i = 0; i <= ranks; i++) {
		finding_start(&finding, i < ranks ? FINDING_CAP_EXCEEDED : FINDING_OBJECT_BUSY);
		finding_distinguish(&finding, i);
		finding_add_end(
			&finding,
			&(struct end){ .pid = i, .site = phrase("%d", share_a_line ? 0 : i) });
		journal_report(&set, &finding, JOURNAL_NOTE, 1, (struct journal_place){ 0 });
	}
	journal_log_end(&set);
}

static void notes_that_are_alike_leave_room_for_another(void **state UNUSED)
{
	report_notes(10000, true);
	assert_int_equal(journal_finding_at(&set, 0)->standing.severity, SEVERITY_NOTE);
	assert_int_equal(journal_finding_at(&set, journal_finding_count(&set) - 1)->finding.id,
			 FINDING_OBJECT_BUSY);
}

static void too_many_different_notes_are_an_error(void **state UNUSED)
{
	report_notes(10000, false);
	assert_int_equal(journal_finding_at(&set, 0)->finding.id, FINDING_EVIDENCE_LOST);
	assert_int_equal(journal_finding_at(&set, 0)->standing.severity, SEVERITY_ERROR);
}

static void short_and_newer_journals_get_a_message(void **state UNUSED)
{
	struct journal_header *header = hosts[0].header;
	struct phrase problem;

	for (size_t length = 1; length < header->used; length += 61) {
		journal_set_add_bytes(&set, "made", header, length, &problem);
		assert_non_null(strstr(problem.text, "cut short"));
		assert_int_equal(journal_set_diagnose(&set, 0), 0);
		journal_set_close(&set);
	}
	header->version++;
	assert_int_equal(journal_set_add_bytes(&set, "made", header, header->used, &problem),
			 -ENOTSUP);
	assert_non_null(strstr(problem.text, "newer"));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(equal_numbers_on_other_hosts_are_kept_apart),
		TEST(swapped_numbers_are_named),
		TEST(wrong_psn_is_named),
		TEST(wrong_way_back_is_named),
		TEST(other_type_is_named),
		TEST(early_close_lacks_only_the_ack),
		TEST(peer_that_ends_later_leaves_the_network),
		TEST(chain_of_failures_names_the_first_death),
		TEST(key_is_looked_up_at_the_peer),
		TEST(a_zero_based_region_starts_at_0),
		TEST(on_a_connectx_it_starts_at_its_address),
		TEST(one_end_gives_suspects_and_the_missing_host),
		TEST(a_hang_with_one_end_in_view_gives_suspects),
		TEST(notes_that_are_alike_leave_room_for_another),
		TEST(too_many_different_notes_are_an_error),
		TEST(short_and_newer_journals_get_a_message),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
