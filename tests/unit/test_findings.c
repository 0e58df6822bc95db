/* The parts of the doctor that need no fabric. */
#include <fcntl.h>
#include <json.h>
#include <link.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "diagnosis/live/finding_log.h"
#include "diagnosis/report/render.h"
#include "diagnosis/report/symbols.h"
#include "diagnosis/rules/mangling.h"
#include "os/clock.h"
#include "support/check.h"

static struct json_object *published;
static unsigned int publications;

static void publish(UNUSED uint64_t run, const char *json, UNUSED size_t length)
{
	json_object_put(published);
	published = json_tokener_parse(json);
	require(published);
	publications++;
}

static int open_finding_log(UNUSED void **state)
{
	publications = 0;
	finding_log_open(publish, NULL);
	return 0;
}

static int close_finding_log(UNUSED void **state)
{
	finding_log_close();
	json_object_put(published);
	published = NULL;
	return 0;
}

static struct finding example(uint64_t run, uint64_t peer_run)
{
	struct finding finding;

	finding_start(&finding, FINDING_PSN_MISMATCH);
	APPEND(finding.message, "the PSNs differ");
	APPEND(finding.fix, "make them agree");
	finding_add_end(&finding, &(struct end){ .run = run });
	finding_add_end(&finding, &(struct end){ .run = peer_run });
	return finding;
}

static void repeats_are_published_later_as_a_count(UNUSED void **state)
{
	struct finding finding = example(1, 1);

	for (int i = 0; i < 1000; i++)
		finding_log_add(&finding, WEIGHT_ERROR, 1);
	assert_int_equal(publications, 1);
	assert_true(finding_log_tick(finding_log_tick(SECOND)) == NEVER);
	assert_int_equal(publications, 2);
	assert_int_equal(finding_json_number(published, "count"), 1000);
}

static void each_run_at_an_end_is_told(UNUSED void **state)
{
	struct finding first = example(1, 2), second = example(0, 3);

	finding_log_add(&first, WEIGHT_ERROR, 1);
	assert_int_equal(publications, 2);
	finding_log_add(&second, WEIGHT_ERROR, 1);
	assert_int_equal(publications, 3);
}

static void a_stall_stands_until_the_last_one_resolves(UNUSED void **state)
{
	struct finding finding = example(1, 1);

	finding_log_add(&finding, WEIGHT_STALL, 2);
	finding_log_resolve(finding.identity);
	finding_log_flush();
	assert_string_equal(finding_json_text(published, "severity"), "error");
	finding_log_resolve(finding.identity);
	assert_string_equal(finding_json_text(published, "severity"), "note");
}

static void count_errors(const struct finding *plain UNUSED, struct json_object *finding,
			 void *counts)
{
	((size_t *)counts)[!strcmp(finding_json_text(finding, "severity"), "error")]++;
}

static void a_flood_of_notes_is_bounded_and_spares_errors(UNUSED void **state)
{
	struct finding finding = example(0, 0);
	size_t counts[2] = { 0 };

	finding_log_add(&finding, WEIGHT_ERROR, 1);
	for (int i = 0; i < 2000; i++) {
		finding_distinguish(&finding, i);
		finding_log_add(&finding, WEIGHT_NOTE, 1);
	}
	finding_log_visit(count_errors, counts);
	assert_in_range(counts[0], 100, 1999);
	assert_int_equal(counts[1], 1);
}

static void hostile_names_stay_text(UNUSED void **state)
{
	struct finding finding = example(1, 1);
	char text[512] = "";
	FILE *stream = fmemopen(text, sizeof(text), "w");

	require(stream);
	APPEND(finding.message, " \033[2J\n\xff\xc2\x9b\xc0\xaf\xc3\xa9\xe2\x82");
	finding_log_add(&finding, WEIGHT_ERROR, 1);
	render_finding(stream, published);
	fclose(stream);
	assert_string_equal(text, "softhca: error: psn-mismatch: the PSNs differ "
				  "\\x1b[2J\\x0a\\xff\\xc2\\x9b\\xc0\\xaf\xc3\xa9\\xe2\\x82\n"
				  "  fix:      make them agree\n");
}

static void damaged_numbers_are_recognised(UNUSED void **state)
{
	const uint64_t start = 0x7f12a4567000;
	uint64_t actual;

	assert_string_equal(mangling_of(512, 2, 16), "byte-swapped");
	assert_string_equal(mangling_of(0x05040000, 0x405, 24), "byte-swapped");
	assert_string_equal(mangling_of(0x56781234, 0x12345678, 32), "half-swapped");
	assert_string_equal(mangling_of(0x3457, 0x123457, 24), "cut short");
	assert_string_equal(mangling_of(0x8585, 0xfc8585, 24), "cut short");
	assert_null(mangling_of(3, 2, 16));
	assert_null(mangling_of(0, 0x120000, 24));
	assert_null(mangling_of(0x0101, 0x0101, 16));
	assert_string_equal(mangling_of_address(0xffffffffa4567008, start, 4096, &actual),
			    "cut short");
	assert_int_equal(actual, start + 8);
	assert_null(mangling_of_address(8, 0x7f1200000000, 4096, &actual));
	assert_null(mangling_of_address(start + 4096, start, 4096, &actual));
}

static __attribute__((noinline)) uint64_t call_site(void)
{
	return (uintptr_t)__builtin_return_address(0);
}

static void a_site_gets_its_file_line_and_function(UNUSED void **state)
{
	const struct file_id any = { 0 };
	uint64_t site = call_site(), line = __LINE__;
	struct source_line source =
		symbols_look_up("/proc/self/exe", &any, site - 1 - _r_debug.r_map->l_addr);

	assert_string_equal(symbols_word(&source, "", 0).text,
			    phrase("test_findings.c:%d (%s)", (int)line, __func__).text);
	source = symbols_look_up("/nonexistent/server", &any, 0x1a2b);
	assert_string_equal(symbols_word(&source, "/nonexistent/server", 0x1a2b).text,
			    "server+0x1a2b");
}

static void a_file_is_opened_once_until_it_is_written_over(UNUSED void **state)
{
	const struct file_id any = { 0 };
	uint64_t address = call_site() - 1 - _r_debug.r_map->l_addr;
	char path[] = "/tmp/softhca-test.XXXXXX";
	int copy = mkstemp(path);
	int program = open("/proc/self/exe", O_RDONLY);
	int watch = inotify_init1(IN_NONBLOCK);
	struct inotify_event event;

	assert_true(sendfile(copy, program, NULL, INT32_MAX) > 0);
	int line = symbols_look_up(path, &any, address).line;

	assert_true(line && inotify_add_watch(watch, path, IN_OPEN) >= 0);
	assert_int_equal(symbols_look_up(path, &any, address).line, line);
	assert_int_equal(read(watch, &event, sizeof(event)), -1);
	assert_int_equal(ftruncate(copy, 0), 0);
	assert_int_equal(symbols_look_up(path, &any, address).line, 0);
	unlink(path);
	close(watch);
	close(program);
	close(copy);
}

#define TEST(function) \
	cmocka_unit_test_setup_teardown(function, open_finding_log, close_finding_log)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(repeats_are_published_later_as_a_count),
		TEST(each_run_at_an_end_is_told),
		TEST(a_stall_stands_until_the_last_one_resolves),
		TEST(a_flood_of_notes_is_bounded_and_spares_errors),
		TEST(hostile_names_stay_text),
		TEST(damaged_numbers_are_recognised),
		TEST(a_site_gets_its_file_line_and_function),
		TEST(a_file_is_opened_once_until_it_is_written_over),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
