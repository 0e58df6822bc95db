/* A journal that is several times what the reader takes in at once, and that changes. */
#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <unistd.h>

#include "diagnosis/journal/reader.h"
#include "support/made_journal.h"

#include <cmocka.h>

enum {
	QPS = 1500
};

static struct made_journal made;
static struct journal_qp *qps[QPS];
static struct journal journal;
static char path[PATH_MAX];

static int set_up(void **state UNUSED)
{
	made_open(&made, 1, 100, -1);
	for (uint32_t i = 0; i < QPS; i++) {
		qps[i] = made_qp(&made, IBV_QPT_RC, i + 1);
		made_post(&made, qps[i], (struct journal_request){ .wr_id = i });
	}
	snprintf(path, sizeof(path), "%s/softhca-journal.XXXXXX", getenv("TMPDIR") ?: "/tmp");
	return close(mkstemp(path));
}

static int tear_down(void **state UNUSED)
{
	journal_close(&journal);
	made_close(&made);
	return unlink(path);
}

static void save_and_open(void)
{
	made_save(&made, path);
	assert_int_equal(journal_open(&journal, path, JOURNAL_WHOLE_RINGS), 0);
}

static size_t place_of(const void *record)
{
	return (const char *)record - (const char *)made.header;
}

static void expect_qps(size_t count)
{
	assert_int_equal(journal.of[JOURNAL_QP].count, count);
	for (size_t i = 0; i < count; i++) {
		const struct journal_qp *qp = journal.of[JOURNAL_QP].records[i];
		const struct journal_request *send = journal_request_at(&qp->object, &qp->sends, 1);

		assert_int_equal(qp->qpn, i + 1);
		assert_non_null(send);
		assert_int_equal(send->wr_id, i);
	}
}

static void a_record_may_be_larger_than_a_window(void **state UNUSED)
{
	struct journal_cq *cq = made_object(&made, JOURNAL_CQ, 5 * MIB, 1);

	cq->ring = 3 * MIB;
	cq->slots = cq->completions = 1;
	*(struct journal_completion *)((char *)cq + cq->ring) =
		(struct journal_completion){ .wr_id = 77, .number = 1 };
	made_mr(&made, 7, 0);
	save_and_open();
	assert_true(journal_is_whole(&journal));
	expect_qps(QPS);
	assert_int_equal(journal_completion_at(journal.of[JOURNAL_CQ].records[0], 1)->wr_id, 77);
	assert_int_equal(journal.of[JOURNAL_MR].count, 1);
}

static void damage_is_placed_wherever_it_lies(void **state UNUSED)
{
	const uint32_t sizes[] = { 0, JOURNAL_ALIGNMENT, 4097, 1U << 31 };

	for (size_t i = 0; i < 40; i++) {
		struct journal_record *record = &qps[i]->object.record, good = *record;

		record->size = sizes[i % ARRAY_SIZE(sizes)];
		assert_int_equal(journal_parse(&journal, "made", made.header, made.header->used,
					       JOURNAL_WHOLE_RINGS),
				 0);
		assert_non_null(strstr(journal.problem.text,
				       phrase("damaged at byte %zu,", place_of(record)).text));
		expect_qps(i);
		journal_close(&journal);
		*record = good;
	}
}

static void a_refresh_copies_only_what_has_changed(void **state UNUSED)
{
	save_and_open();
	const void *first = journal.of[JOURNAL_QP].records[0];

	assert_false(journal_refresh(&journal));
	made_post(&made, qps[QPS - 1], (struct journal_request){ 0 });
	made_save(&made, path);
	assert_true(journal_refresh(&journal));
	expect_qps(QPS);
	const struct journal_qp *last = journal.of[JOURNAL_QP].records[QPS - 1];

	assert_int_equal(last->sends.posted, 2);
	assert_ptr_equal(journal.of[JOURNAL_QP].records[0], first);
	assert_false(journal_refresh(&journal));
}

static void a_record_that_is_being_written_comes_later(void **state UNUSED)
{
	qps[QPS - 1]->object.record.version++;
	save_and_open();
	assert_int_equal(journal.torn, 1);
	expect_qps(QPS - 1);
	qps[QPS - 1]->object.record.version++;
	made_save(&made, path);
	assert_true(journal_refresh(&journal));
	assert_true(journal_is_whole(&journal));
	expect_qps(QPS);
}

static void what_was_read_outlasts_a_truncation(void **state UNUSED)
{
	save_and_open();
	assert_int_equal(truncate(path, (off_t)place_of(qps[QPS - 100]) + 100), 0);
	assert_false(journal_refresh(&journal));
	expect_qps(QPS);
	journal_close(&journal);
	assert_int_equal(journal_open(&journal, path, JOURNAL_WHOLE_RINGS), 0);
	assert_non_null(strstr(journal.problem.text, "cut short"));
	expect_qps(QPS - 100);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_record_may_be_larger_than_a_window),
		TEST(damage_is_placed_wherever_it_lies),
		TEST(a_refresh_copies_only_what_has_changed),
		TEST(a_record_that_is_being_written_comes_later),
		TEST(what_was_read_outlasts_a_truncation),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
