/* Each schedule of a map or a reduction, against the reference, at sizes on both sides of its choices. */
#include "tests/harness/programs.h"

typedef struct {
    int rows, columns;
} Size;

static void check_sizes(xj_device *device, const char *dtype, const char *result, const Size *sizes,
                        int count) {
    for (const Size *size = sizes; size < sizes + count; size++) {
        const char *source =
            arena_printf(test_arena(), "M, N = %d, %d\ndef main(x: %s[M, N], y: %s[N, M]):\n    return %s\n",
                         size->rows, size->columns, dtype, dtype, result);
        assert_matches_reference(device, source, NULL, dtype[1] == '1' ? 1e-3 : 1e-5);
    }
}

#define CHECK(dtype, result, ...) \
    check_sizes(device, dtype, result, (Size[]){__VA_ARGS__}, COUNT_OF(((Size[]){__VA_ARGS__})))

TEST_ON_COMPILED(maps_cover_tails_and_short_rows) {
    CHECK("f32", "x * y[:, 0] + x[:, :1]", {1, 1}, {700, 3}, {5, 33}, {3, 40001}, {300, 1024});
    CHECK("f32", "stack([x, y.T, -x], axis=-1), x[:, ::-1] * x[:, :1]", {333, 2}, {1000, 3}, {130, 4});
    CHECK("u8", "x[::-1, ::-1] + y[0, 0], x[:, ::2], x[:, 1::3]", {7, 201}, {2, 1024});
}

TEST_ON_COMPILED(slow_stencils_take_several_rows_at_once) {
    CHECK("f32", "x[:-2, 1:-1] + x[2:, 1:-1] - x[1:-1, :-2] * x[1:-1, 2:]", {1026, 1029}, {1031, 1026});
    CHECK("f32", "x[1:] - x[:-1] + y[:, 0], x[1:] * 2", {515, 2048});
}

TEST_ON_COMPILED(transposed_reads_go_through_tiles) {
    CHECK("f32", "x + y.T", {256, 256}, {67, 129}, {16, 300}, {500, 20});
    CHECK("f64", "x + y.T * y[::-1].T, x.T", {130, 130});
    CHECK("f16", "transpose(x.reshape(2, -1, N), (0, 2, 1))", {144, 72});
}

TEST_ON_COMPILED(pads_and_concatenates_read_only_inside_their_operands) {
    CHECK("f32", "pad(exp(x), 3), roll(x, 5, axis=1), concatenate([x * i for i in range(7)], axis=1)",
          {9, 13}, {8, 64});
    CHECK("f32", "concatenate([x.ravel(), y.ravel()]), pad(x, ((0, 0), (3000, 5001)))", {3, 10001});
    CHECK("i16", "stack([x + i for i in range(40)]), pad(x, ((0, 0), (16, 16)))", {3, 32});
}

TEST_ON_COMPILED(rows_are_reduced_and_reused) {
    CHECK("f32", "softmax(x), x - x.mean(1)[:, None]", {300, 3}, {100, 10}, {33, 1000}, {9, 4096},
          {2, 20011});
    CHECK("f16", "x / x.sum(1, keepdims=True)", {70, 520});
    CHECK("f32", "softmax(x, axis=0)", {10, 1001}, {600, 200});
}

TEST_ON_COMPILED(long_reductions_are_split) {
    CHECK("f32", "x.sum(0), x.max(0), x.argmin(0)", {40000, 3}, {3001, 100}, {1100, 1024});
    CHECK("f32", "x.sum(1), x.argmax(1), x.T.sum()", {1, 300001}, {5, 65536});
    CHECK("i32", "x.argmax(), x.argmin(0), (x > 8).any(0)", {9000, 33});
}

TEST_ON_COMPILED(thin_products_are_reductions) {
    CHECK("f32", "x @ y[:, 0], y[0] @ x, y[:2, :] @ x", {300, 777}, {1024, 512});
}

TEST_ON_COMPILED(reductions_over_scattered_axes_agree) {
    CHECK("f32", "x.reshape(6, -1, N).sum((0, 2)), x.reshape(6, -1, 7).mean((0, 2))", {30, 49}, {6000, 21},
          {12, 7007}, {66, 448});
}

TEST_ON_COMPILED(a_sum_that_no_lane_changes_can_be_chosen_from) {
    CHECK("i16",
          "roll(broadcast_to(x[:, :1, None], (M, N, 3)) @ broadcast_to(x[:, :1, None], (M, 3, N)), 1, 0)",
          {21, 16}, {21, 3});
    CHECK("f32",
          "pad(exp(x @ broadcast_to(y[:, :1], (N, 40))), ((1, 0), (0, 0)))[1:] + broadcast_to(x.sum(1)[:, "
          "None], (M, 40))",
          {21, 16});
}
