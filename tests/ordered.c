/* Scatters, cumulative ops and sorts against the reference, at sizes on both sides of each choice. */
#include "tests/harness/programs.h"

/* `draw` gives small whole numbers, whose sums are exact in any order. */
static const char prelude[] = "def draw(shape, dtype=f32, count=9, seed=0):\n"
                              "    bits = random.bits(random.key(seed), shape)\n"
                              "    return barrier(((bits % count).astype(i32) - count // 3).astype(dtype))\n"
                              "def index(shape, rows, seed=1):\n"
                              "    return draw(shape, i32, 2 * rows, seed)\n"
                              "def main():\n";

static void check(xj_device *device, const char *results) {
    assert_matches_reference(device, arena_printf(test_arena(), "%s    return %s\n", prelude, results), NULL,
                             0);
}

TEST_ON_COMPILED(a_window_is_written_in_place) {
    check(device, "[dynamic_update_slice(draw((3, 20, n)), draw((2, 5, w), seed=2), (index((), 3), index((), "
                  "9), index((), 4)))"
                  " for n, w in [(64, 64), (7, 7), (700, 301)]]");
    check(device, "vmap(lambda x, i: x.at[i].add(1))(draw((50, 9, 3), f16), index((50,), 9))");
}

TEST_ON_COMPILED(repeated_indices_apply_in_order) {
    check(device, "[draw((11,) + row, t).at[index((n,), 11)].set(draw((n,) + row, t, 99))"
                  " for n, row, t in [(9, (), bool), (100, (300,), i8), (5000, (), f32), (700, (6,), f64)]]");
    check(device, "draw((40, 30)).at[index((900,), 40), index((900,), 30, 2)].add(draw((900,)) / 8)");
}

TEST_ON_COMPILED(many_updates_to_few_rows_all_count) {
    check(device,
          "[draw((5, 2), t).at[index((9001,), 5)].add(draw((9001, 2), t)) for t in (f32, i16, i32, u64)]");
    check(device,
          "[draw((99,), t).at[index((300,), 99)].min(draw((300,), t, 99)) for t in (bf16, i64, u32)]");
    check(device, "vmap(lambda x, i, u: x.at[i].add(u))(draw((3, 2)), index((3, 999), 2), draw((3, 999)))");
}

TEST_ON_COMPILED(each_method_of_scatter_takes_every_combine) {
    static const char *const sizes[] = {"7, 3000, ()", "3000, 40000, ()", "50000, 700, (3,)",
                                        "300, 9000, (40,)", "9, 12, (5,)"};
    for (int i = 0; i < COUNT_OF(sizes); i++)
        check(device,
              phrase_printf(
                  "[how(draw((r,) + c, t).at[index((n,), r)], draw((n,) + c, t, 99, 3)) for r, n, c in [(%s)]"
                  " for t in (f32, i32) for how in (lambda a, u: a.add(u), lambda a, u: a.max(u), lambda a, "
                  "u: a.set(u))]",
                  sizes[i])
                  .at);
    check(device, "[draw((4, 30, 7), t).at[:, index((n,), 30), index((n,), 7, 2)].add(draw((4, n), t) * 2) "
                  "for n in (5, 600) for t in (f64, u32)]");
}

TEST_ON_COMPILED(a_scatter_of_extremes_keeps_nan_and_tells_the_zeros_apart) {
    check(device, "[f(array([nan, -nan, 0.0, -0.0, inf, -inf, 1, -1] * 9, t).at[index((60,), 72)], "
                  "array([-nan, nan, -0.0, 0.0, 2, -2, -inf, inf, 3, -3] * 6, t)) "
                  "for t in (f32, f64) for f in (lambda a, u: a.min(u), lambda a, u: a.max(u))]");
}

TEST_ON_DEVICES(updates_to_one_element_are_as_accurate_as_a_sum) {
    static const struct {
        const char *type;
        int rows, count, columns;
        double tolerance;
    } cases[] = {{"f32", 2, 300000, 1, 4e-6},       {"f32", 200000, 300000, 1, 4e-6},
                 {"f32", 2000000, 100000, 1, 4e-6}, {"f32", 4000, 50000, 12, 4e-6},
                 {"bf16", 3, 5000, 2, 4e-3},        {"f16", 100000, 200, 1, 1e-3}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *source =
            arena_printf(test_arena(),
                         "def main():\n    n, step = %d, array(0.1, %s)\n"
                         "    total = zeros((%d, %d), step.dtype).at[barrier(ones(n, i32))].add(step)\n"
                         "    return total[1, 0].astype(f64) / (n * step.astype(f64))\n",
                         cases[i].count, cases[i].type, cases[i].rows, cases[i].columns);
        assert_xir_gives(device, source, cases[i].tolerance, 1);
    }
}

TEST_ON_COMPILED(overlapping_windows_add_up) {
    check(device, "[grad(lambda x: (vmap(lambda i: dynamic_slice(x, (i, i), (3, 4)))(index((n,), 9)) * "
                  "draw((n, 3, 4))).sum())"
                  "(draw((12, 10))) for n in (1, 4, 400)]");
}

TEST_ON_COMPILED(running_totals_cross_steps_and_blocks) {
    check(device,
          "[cumsum(draw(s), axis=1) for s in [(300, 5), (7, 17), (3, 1000), (2, 4096), (1, 140001)]]");
    check(device, "[cumsum(draw(s), axis=1) for s in [(2, 9, 3), (1, 2500, 37), (2, 1100, 64)]]");
    check(device, "[cumsum(draw((2, 9003), t, 3) - 1 + 1, axis=1) for t in (u8, i64, f16, f64)]");
    check(device, "cumprod(2 * draw((3, 4999), i32) + 1, axis=1), cumsum(-zeros(40) * draw((40,)) ** 2)");
}

TEST_ON_COMPILED(running_totals_go_backwards) {
    check(
        device,
        "[prim.cumulative(draw(s, count=n), c, axis=1, reverse=True) for c, n in [('sum', 9), ('max', 99999)]"
        " for s in [(9, 3), (3, 131), (2, 20001), (1, 2100, 5)]]");
}

TEST_ON_COMPILED(sorts_are_stable) {
    check(device,
          "[argsort(draw((r, n), count=n // 2 + 1)) for r, n in [(700, 2), (30, 33), (3, 65), (2, 2049)]]");
    check(device, "[argsort(draw((2, 300), t, 500), descending=d) for t, d in [(bool, False), (i8, True), "
                  "(f16, False), (i64, True)]]");
    check(device, "argsort(draw((2, 9001), f64) / draw((2, 9001), f64, seed=1))");
}

TEST_ON_COMPILED(very_long_rows_are_sorted) { check(device, "argsort(draw((140001,), count=50000))"); }

TEST_ON_COMPILED(long_rows_are_sorted_by_radix) {
    check(device,
          "[sort(draw((2, 33000), t, 3000) / 4, descending=d) for t, d in [(f32, False), (f64, True)]]");
    check(device, "[argsort(draw((36864,), t, 300), descending=True) for t in (bool, u8, bf16)], "
                  "top_k(draw((40000,), i32, 9999), 2000)");
}

TEST_ON_COMPILED(running_totals_look_back_through_several_levels) {
    check(device, "[prim.cumulative(draw((2, 280001), t) * 2, 'sum', axis=1, reverse=r) for t, r in [(i32, "
                  "False), (i64, True)]]");
}

TEST_ON_COMPILED(top_k_keeps_the_first_of_equals) {
    check(device, "[top_k(draw((r, n), count=999), k)[1] for r, n, k in [(40, 20, 1), (3, 5000, 50), (1, "
                  "70001, 5), (1, 9000, 2500)]]");
}
