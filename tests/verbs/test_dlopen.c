/* A program that is not linked with libibverbs, and finds it as NCCL does. */
#include <dlfcn.h>
#include <infiniband/verbs.h>

#include "support/check.h"

#define FIND(library, name) ((__typeof__(&(name)))find(library, #name))

static void *find(void *library, const char *name)
{
	void *symbol = dlvsym(library, name, "IBVERBS_1.1");

	require(symbol);
	assert_ptr_equal(dlsym(library, name), symbol);
	return symbol;
}

static void the_device_is_found(void **state)
{
	void *library = dlopen(*state, RTLD_NOW);
	struct ibv_context *context;
	struct ibv_device **list;
	struct ibv_pd *pd;
	int count = 0;

	require(library);
	list = FIND(library, ibv_get_device_list)(&count);
	require(list && count == 2);
	assert_string_equal(FIND(library, ibv_get_device_name)(list[0]), "softhca0");
	context = FIND(library, ibv_open_device)(list[0]);
	require(context);
	pd = FIND(library, ibv_alloc_pd)(context);
	require(pd);
	assert_int_equal(FIND(library, ibv_dealloc_pd)(pd), 0);
	assert_int_equal(FIND(library, ibv_close_device)(context), 0);
	FIND(library, ibv_free_device_list)(list);
	assert_int_equal(dlclose(library), 0);
}

static void other_libraries_load_as_usual(void **state)
{
	void *library = dlopen(*state, RTLD_NOW);

	require(library);
	assert_non_null(dlsym(library, "cos"));
	assert_int_equal(dlclose(library), 0);
	assert_null(dlopen("libsofthca-test-absent.so", RTLD_NOW));
	assert_non_null(dlerror());
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_prestate(the_device_is_found, "libibverbs.so.1"),
		cmocka_unit_test_prestate(the_device_is_found, "libibverbs.so"),
		cmocka_unit_test_prestate(other_libraries_load_as_usual, "libm.so.6"),
	};

	return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
