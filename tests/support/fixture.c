#include "support/fixture.h"

#include <string.h>

enum {
	MAX_DEFERRED = 512
};

static struct {
	void (*release)(void *object);
	void *object;
} deferred[MAX_DEFERRED];
static size_t deferred_count;

static bool variable_is(const char *name, const char *expected)
{
	const char *value = getenv(name);

	return value && strcmp(value, expected) == 0;
}

bool on_roce(void)
{
	return variable_is("SOFTHCA_TEST_LINK", "roce");
}

bool in_debug_mode(void)
{
	return variable_is("SOFTHCA_TEST_MODE", "debug");
}

static uint8_t pattern_byte(size_t index, unsigned int seed)
{
	return 1 + (index + index / 251 + seed * 37UL) % 255;
}

void fill_pattern(uint8_t *bytes, size_t length, unsigned int seed)
{
	for (size_t i = 0; i < length; i++)
		bytes[i] = pattern_byte(i, seed);
}

void expect_pattern(const uint8_t *bytes, size_t length, unsigned int seed)
{
	for (size_t i = 0; i < length; i++)
		if (bytes[i] != pattern_byte(i, seed))
			fail_msg("byte %zu of %zu is %#x, not %#x", i, length, bytes[i],
				 pattern_byte(i, seed));
}

void expect_zeros(const uint8_t *bytes, size_t length)
{
	for (size_t i = 0; i < length; i++)
		if (bytes[i])
			fail_msg("byte %zu of %zu was overwritten with %#x", i, length, bytes[i]);
}

void defer(void (*release)(void *object), void *object)
{
	require(deferred_count < MAX_DEFERRED);
	deferred[deferred_count].release = release;
	deferred[deferred_count++].object = object;
}

void forget_deferred(void)
{
	deferred_count = 0;
}

int fixture_teardown(UNUSED void **state)
{
	while (deferred_count > 0) {
		deferred_count--;
		deferred[deferred_count].release(deferred[deferred_count].object);
	}
	return 0;
}

int run_cases(const char *name, CMUnitTestFunction function, const void *rows, size_t row_size,
	      size_t count)
{
	struct CMUnitTest *tests = calloc(count, sizeof(*tests));
	int failures;

	require(tests);
	for (size_t i = 0; i < count; i++) {
		void *row = (char *)rows + i * row_size;

		tests[i].name = *(const char **)row;
		tests[i].test_func = function;
		tests[i].teardown_func = fixture_teardown;
		tests[i].initial_state = row;
	}
	print_message("%s:\n", name);
	failures = _cmocka_run_group_tests(name, tests, count, NULL, NULL);
	free(tests);
	return failures;
}
