/* The index simplifier. */
#include "codegen/kernel/index.h"
#include "tests/harness/harness.h"

static int64_t evaluate_at(const Kernel *k, Ref ref, const int64_t *positions) {
    const Value *v = value_at(k, ref);
    if (v->kind == VALUE_AXIS) return positions[v->number];
    int64_t result = v->kind == VALUE_SUM ? v->number : evaluate_at(k, v->args[0], positions);
    if (v->kind == VALUE_SUM) {
        for (int i = 0; i < v->count; i++) result += v->factors[i] * evaluate_at(k, v->args[i], positions);
    } else {
        assert_true(result >= 0);
        result = v->kind == VALUE_QUOTIENT ? result / v->number : result % v->number;
    }
    assert_true(v->min <= result && result <= v->max);
    return result;
}

static int64_t draw(uint64_t *state, int64_t count) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)(*state >> 33) % count;
}

TEST(simplified_indices_keep_their_values_and_ranges) {
    enum { AXES = 3, STEPS = 12, POINTS = 8 };
    const int64_t numbers[] = {1, 2, 3, 4, 6, 8, 12, 24, 5, 7};
    for (uint64_t seed = 0; seed < 3000; seed++) {
        uint64_t state = seed;
        Kernel *k = kernel_new(arena_new(test_arena()));
        Index made[AXES + STEPS];
        int64_t expected[POINTS][AXES + STEPS];
        for (int i = 0; i < AXES; i++) {
            made[i] = index_axis(k, kernel_add_axis(k, numbers[draw(&state, COUNT_OF(numbers))]));
            for (int p = 0; p < POINTS; p++) expected[p][i] = draw(&state, k->extents[i]);
        }
        for (int i = AXES; i < AXES + STEPS; i++) {
            int64_t x = draw(&state, i), y = draw(&state, i), kind = draw(&state, 5);
            int64_t c = numbers[draw(&state, COUNT_OF(numbers))], shift = draw(&state, 9) - 4;
            Index scaled = index_affine(k, made[x], kind == 2 ? -c : c, kind == 2 ? shift : 0);
            if (kind == 0) made[i] = index_div(k, made[x], c);
            if (kind == 1) made[i] = index_mod(k, made[x], c);
            if (kind >= 2) made[i] = index_add(k, scaled, made[y]);
            for (int p = 0; p < POINTS; p++) {
                int64_t *e = expected[p], remainder = (e[x] % c + c) % c;
                int64_t results[] = {(e[x] - remainder) / c, remainder, shift - c * e[x] + e[y],
                                     c * e[x] + e[y]};
                e[i] = results[MIN(kind, 3)];
                assert_int_equal(evaluate_at(k, made[i], e), e[i]);
            }
        }
        arena_free(k->arena);
    }
}

TEST(a_position_survives_a_chain_of_reshapes) {
    Kernel *k = kernel_new(test_arena());
    Index start = index_axis(k, kernel_add_axis(k, 720)), position = start;
    const Shape shapes[] = {XJ_SHAPE(2, 3, 4, 5, 6), XJ_SHAPE(16, 1, 45), XJ_SHAPE(9, 8, 10), XJ_SHAPE(720)};
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        position = index_flatten(k, index_unflatten(k, position, &shapes[i]).at, &shapes[i]);
        assert_int_equal(position, start);
    }
}

TEST(merged_axes_come_apart_without_division) {
    Kernel *k = kernel_new(test_arena());
    for (int extent = 3; extent <= 5; extent++) kernel_add_axis(k, extent);
    Coordinates at = index_unflatten(k, index_over(k, 7), &XJ_SHAPE(3, 20));
    assert_int_equal(at.at[0], index_axis(k, 0));
    assert_int_equal(at.at[1], index_over(k, 6));
}
