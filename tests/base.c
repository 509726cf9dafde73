/* Arenas, maps, text and errors. */
#include "base/map.h"
#include "tests/harness/harness.h"
#include "tests/support/failing_heap.h"

static void count_release(void *counter) { ++*(int *)counter; }

TEST(freeing_an_arena_frees_those_made_under_it) {
    int released = 0;
    Arena *parent = arena_new(NULL), *children[3];
    for (int i = 0; i < 3; i++) {
        children[i] = arena_new(parent);
        arena_defer(arena_new(children[i]), count_release, &released);
    }
    arena_free(children[1]);
    assert_int_equal(released, 1);
    arena_free(parent);
    assert_int_equal(released, 3);
}

TEST(a_deferred_release_happens_at_once_without_memory) {
    int released = 0;
    Arena *arena = arena_new(test_arena());
    heap_fail_after(0);
    assert_fails(arena_defer(arena, count_release, &released), XJ_OUT_OF_MEMORY, "out of host memory");
    assert_true(heap_stop_failing());
    assert_int_equal(released, 1);
}

TEST(an_overflowing_size_is_refused) {
    assert_fails(arena_alloc(test_arena(), SIZE_MAX / 2, 4), XJ_OUT_OF_MEMORY, "could not allocate");
}

TEST(a_map_keeps_its_values_as_it_grows) {
    Map map = {0};
    *map_slot(test_arena(), &map, "", 0) = -1;
    for (int64_t key = 0; key < 1000; key++) *map_slot(test_arena(), &map, &key, sizeof key) = key + 1;
    for (int64_t key = 0; key < 1000; key++) assert_int_equal(map_get(&map, &key, sizeof key), key + 1);
    assert_int_equal(map_get(&map, "", 0), -1);
    assert_int_equal(map_get(&map, "absent", 6), 0);
}

TEST(a_message_can_quote_the_one_before) {
    set_error(XJ_IO_ERROR, "inner");
    assert_error(set_error(XJ_IO_ERROR, "outer: %s", xj_last_error()), XJ_IO_ERROR, "outer: inner");
}

TEST(only_close_names_are_suggested) {
    const char *names[] = {"softmax", "sum", "tanh"};
    assert_string_equal(nearest_name("sofmtax", names, 3), "softmax");
    assert_string_equal(nearest_name("tnah", names, 3), "tanh");
    assert_null(nearest_name("convolve", names, 3));
}

TEST(an_unknown_name_lists_the_known_ones) {
    xj_precision precision;
    assert_ok(xj_precision_parse("f16x3", &precision));
    assert_int_equal(precision, XJ_PRECISION_F16X3);
    assert_error(xj_precision_parse("fp8", &precision), XJ_INVALID_ARGUMENT, "full, ieee, f64");
    assert_string_equal(xj_status_name(XJ_INTERNAL), "internal error");
}
