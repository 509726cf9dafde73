/* jvp and vjp against finite differences, to second order, and vmap against a loop. */
#include "ir/traced.h"
#include "ir/transform.h"
#include "tests/harness/programs.h"
#include "tests/support/random_graph.h"

#include <math.h>
#include <string.h>

/* Of x and y, f64[3, 4] between 0.1 and 0.9, and i, which repeats an index and has two out of range. */
// NOLINTBEGIN(bugprone-suspicious-missing-comma): long expressions take two lines
static const char *const expressions[] = {
    "-x + abs(y - 0.5) - x * y / (x + y)",
    "sqrt(x) * rsqrt(y) + cbrt(x - y)",
    "exp(x) * exp2(y) * expm1(x)",
    "log(x) * log2(y) + log10(x) * log1p(y)",
    "sin(x) * cos(y) * tan(x)",
    "arcsin(x) * arccos(y) * arctan(x) + arctan2(x, y - 0.5)",
    "sinh(x) * cosh(y) * tanh(x)",
    "arcsinh(x) * arccosh(1 + y) * arctanh(x)",
    "erf(x) * erfc(y) * erfinv(x)",
    "power(x, y) + prim.fma(x, y, x) + fmod(5 * x, y)",
    "maximum(x, y) * minimum(x, 0.5) + where(x < y, x * x, y)",
    "x * (floor(3 * y) + ceil(y) + round(y) + trunc(x) + sign(x) + (3 * x).astype(i32)) + barrier(x * y)",
    "(x * y).T.reshape(2, 3, 2).transpose(1, 2, 0) * x[0, :2]",
    "x[::-2, 1::2] * y[1:, :0:-2], x[:0] * 2",
    "prim.pad(x * x, y[0, 0], shape=(8, 6), starts=(1, 2), steps=(2, 1)) ** 2",
    "concatenate([x, ones((3, 1), f64), x * y], axis=1) ** 2",
    "prim.gather(x * y, i, sizes=(2, 4)), prim.gather(x, i, i[::-1], sizes=(1, 2)) ** 2",
    "prim.gather(x * y, i[:3].astype(u8), batch=1, sizes=(2,))",
    "[prim.scatter(x * x, exp(y).ravel()[:10].reshape(5, 2, 1) / 4, i, i % 2, how) "
    "for how in ['set', 'sum', 'prod', 'min', 'max']]",
    "[prim.scatter(x * x, y[:, :2] ** 2, i[2:], how, batch=1) for how in ['set', 'sum', 'prod', 'min', "
    "'max']]",
    "[f(x * y, axis=a) for f in [sum, prod, min, max] for a in [0, 1, None]], prod(x[:0], axis=0)",
    "[prim.cumulative(x * y, how, axis=1, reverse=r) for how in ['sum', 'prod', 'min', 'max'] for r in "
    "[False, True]]",
    "sort(x * y), top_k(x, 2)[0], x[argmax(y[:, 0])]",
    "x @ y.T, x.reshape(2, 3, 2) @ y.reshape(2, 2, 3), x.T @ x",
    "linalg.solve(x[:, :3] + 3 * eye(3, dtype=f64), y), linalg.slogdet(x @ y.T + 3 * eye(3, dtype=f64))[1]",
    "linalg.solve_triangular(x[:, :3] + 1, y, lower=True)",
    "all_reduce(x * y), all_reduce(x, op='max') * y, all_gather(x * y)",
    "scan(lambda c, row: ((sin(c[0] * row) + y[0], c[0], c[2] + 1), c[1] * row * c[2]), (y[1], ones(4, f64), "
    "1), x)",
    "scan(lambda c, row: (scan(lambda d, e: (d * e + c, d), y[0, 0], row)[0], c * c), x[0, 0], y, "
    "reverse=True)",
    "scan(lambda c, row: (c * row, c), x[0], y[:0])",
    "[cond(i[0] == n, lambda: (x * y, y), lambda: (sin(x), ones((3, 4), f64))) for n in [2, 0]]",
    "cond(x[0, 0] < y[0, 0], lambda: x * y, lambda: exp(y))",
};

static const char *const forward_only[] = {
    "while_loop(lambda s: s[0] < i[0], lambda s: (s[0] + 1, s[2] * y, sin(s[1])), (0, x, ones((3, 4), f64)))",
    "while_loop(lambda v: sum(v) < 40, lambda v: v * (1 + y), x)",
};
// NOLINTEND(bugprone-suspicious-missing-comma)

static double next_uniform(uint64_t *state) {
    ++*state;
    return (double)(digest(state, sizeof *state).low >> 11) * 0x1p-53;
}

static int64_t input_size(const Graph *g, int i) { return shape_size(shape_of(g, g->inputs.at[i].id)); }
static Type output_type(const Graph *g, int i) { return type_of(g, g->outputs.at[i].id); }

static double *random_reals(int64_t count, uint64_t *state) {
    double *values = NEW(test_arena(), double, count);
    for (int64_t i = 0; i < count; i++) values[i] = 0.1 + 0.8 * next_uniform(state);
    return values;
}

static Sample sample_of(const char *expression, uint64_t seed) {
    static const int32_t indices[2][5] = {{2, 1, -4, 1, 7}, {0, 5, 1, 0, 0}};
    const char *source = arena_printf(
        test_arena(), "def main(x: f64[3, 4], y: f64[3, 4], i: i32[5]):\n    return %s\n", expression);
    const void **inputs = NEW(test_arena(), const void *, 3);
    inputs[2] = indices[seed % 2];
    seed <<= 32;
    for (int i = 0; i < 2; i++) inputs[i] = random_reals(12, &seed);
    return (Sample){builder_graph(load_xir(source)), inputs};
}

static void **run(Sample sample) {
    graph_verify(sample.graph);
    return run_sample(test_arena(), sample, test_device("interp"), XJ_FUSION_DEFAULT);
}

static void give(Graph *g, Id id) { graph_output(g, arena_printf(g->arena, "out%d", g->outputs.count), id); }

/* ---- Derivatives ---- */

static Id constant_like(Graph *g, Type type, const double *values) {
    return type.dtype == XJ_F64 && values ? ir_constant(g, type, values) : 0;
}

/* The tangents of f's outputs, for these of its inputs; NULL stands for zero. */
static Sample forward_of(Sample f, double *const *direction) {
    Graph *g = graph_new(test_arena());
    int count = f.graph->outputs.count;
    Id *inputs = copy_inputs(g, f.graph), tangents[3], *outputs = NEW(test_arena(), Id, 2 * count);
    for (int i = 0; i < 3; i++) tangents[i] = constant_like(g, type_of(g, inputs[i]), direction[i]);
    ir_jvp(g, f.graph, inputs, tangents, outputs, outputs + count);
    for (int i = 0; i < count; i++)
        give(g, outputs[count + i] ? outputs[count + i] : ir_full_like(g, outputs[i], 0));
    return (Sample){g, f.inputs};
}

/* The cotangents of the two float inputs, for these of f's outputs. */
static Sample backward_of(Sample f, double *const *direction, double *const *weights) {
    Graph *g = graph_new(test_arena());
    Id *inputs = copy_inputs(g, f.graph), *given = NEW(test_arena(), Id, f.graph->outputs.count), found[3];
    for (int i = 0; i < f.graph->outputs.count; i++)
        given[i] = constant_like(g, output_type(f.graph, i), weights[i]);
    ir_vjp(g, f.graph, inputs, (bool[]){direction[0], direction[1], false}, given, found);
    for (int i = 0; i < 2; i++) give(g, found[i] ? found[i] : ir_full_like(g, inputs[i], 0));
    return (Sample){g, f.inputs};
}

/* The sum of each f64 output times its weights. */
static double weighed(Sample f, double *const *weights) {
    void **outputs = run(f);
    double total = 0;
    for (int i = 0; i < f.graph->outputs.count; i++) {
        Type type = output_type(f.graph, i);
        for (int64_t k = 0; weights[i] && type.dtype == XJ_F64 && k < shape_size(&type.shape); k++)
            total += weights[i][k] * ((const double *)outputs[i])[k];
    }
    return total;
}

static Sample moved(Sample f, double *const *direction, double step) {
    const void **inputs = arena_copy(test_arena(), f.inputs, 3 * sizeof *f.inputs);
    for (int i = 0; i < 2; i++) {
        double *values = arena_copy(test_arena(), inputs[i], input_size(f.graph, i) * sizeof(double));
        for (int k = 0; direction[i] && k < input_size(f.graph, i); k++) values[k] += step * direction[i][k];
        inputs[i] = values;
    }
    return (Sample){f.graph, inputs};
}

static void check_slope(const char *what, const char *mode, double got, double expected) {
    if (!(fabs(got - expected) <= 1e-6 * (1 + fabs(expected))))
        fail_msg("%s of %s gives %.12g, not %.12g", mode, what, got, expected);
}

/* Moves the inputs that `which` has bits for. The derivatives are then checked in turn, `orders` deep. */
static void check_derivatives(const char *what, Sample f, int which, bool reverse, int orders) {
    const double step = 1e-6;
    uint64_t state = (uint64_t)(4 * orders + which) << 40;
    double *direction[3] = {NULL}, **weights = NEW(test_arena(), double *, f.graph->outputs.count);
    for (int i = 0; i < 2; i++)
        if (which >> i & 1) direction[i] = random_reals(input_size(f.graph, i), &state);
    for (int i = which == 1 && f.graph->outputs.count > 1; i < f.graph->outputs.count; i++)
        weights[i] = random_reals(shape_size(shape_of(f.graph, f.graph->outputs.at[i].id)), &state);
    double slope =
        (weighed(moved(f, direction, step), weights) - weighed(moved(f, direction, -step), weights)) /
        (2 * step);

    Sample forward = forward_of(f, direction);
    check_slope(what, "jvp", weighed(forward, weights), slope);
    if (orders > 1)
        check_derivatives(arena_printf(test_arena(), "jvp of %s", what), forward, 3, reverse, orders - 1);
    if (!reverse) return;
    Sample backward = backward_of(f, direction, weights);
    check_slope(what, "vjp", weighed(backward, direction), slope);
    if (orders > 1)
        check_derivatives(arena_printf(test_arena(), "vjp of %s", what), backward, 3, reverse, orders - 1);
}

TEST(derivatives_match_finite_differences_to_second_order) {
    for (int which = 1; which <= 3; which++) {
        for (int i = 0; i < COUNT_OF(expressions); i++)
            check_derivatives(expressions[i], sample_of(expressions[i], which), which, true, 2);
        for (int i = 0; i < COUNT_OF(forward_only); i++)
            check_derivatives(forward_only[i], sample_of(forward_only[i], which), which, false, 2);
    }
}

#define assert_gives(expression, ...) \
    assert_xir_gives(test_device("interp"), "def main():\n    return " expression "\n", 1e-6, __VA_ARGS__)

TEST(ties_share_a_derivative) {
    assert_gives("grad(max)(array([3.0, 1.0, 3.0]))", 0.5, 0, 0.5);
    assert_gives("grad(lambda x: minimum(x, 2.0))(2.0)", 0.5);
    assert_gives("grad(lambda u: ones(1).at[array([0, 0])].max(u)[0])(array([1.0, 0.0]))", 0.5, 0);
    assert_gives("grad(max)(ones(1024, bf16))[:1]", 1.0 / 1024);
}

TEST(products_have_derivatives_at_zero) {
    assert_gives("grad(prod)(array([2.0, 0.0, 3.0]))", 0, 6, 0);
    assert_gives("hessian(prod)(array([0.0, 0.0, 3.0]))[0]", 0, 3, 0);
    assert_gives("grad(lambda x: sum(cumprod(x)))(array([2.0, 0.0, 3.0]))", 1, 8, 0);
    assert_gives("grad(lambda u: full(1, 5.0).at[array([0, 0])].multiply(u)[0])(array([0.0, 3.0]))", 15, 0);
    assert_gives("grad(power, argnums=(0, 1))(0.0, 2.0), grad(power)(0.0, 0.0)", 0, 0, 0);
}

TEST(a_carry_that_does_not_move_has_no_derivative_to_spoil) {
    assert_gives("grad(lambda x: scan(lambda c, _: ((c[0] + x * sqrt(c[1]), c[1] + 4), None), (x, 0.0), "
                 "None, length=2)[0][0])(1.0)",
                 3);
    assert_gives("grad(lambda x: x * while_loop(lambda t: t < 9, lambda t: t * 2, stop_gradient(x)))(3.0)",
                 12);
}

TEST(a_batched_cond_takes_no_nan_from_the_other_branch) {
    assert_gives(
        "grad(lambda v: sum(vmap(lambda x: cond(x > 0, sqrt, lambda t: t, x))(v)))(array([4.0, -1.0]))", 0.25,
        1);
}

TEST(reverse_mode_refuses_a_while_loop_and_names_the_remedy) {
    Sample f = sample_of(forward_only[1], 0);
    double *ones[] = {random_reals(12, &(uint64_t){0}), NULL};
    assert_fails(backward_of(f, ones, ones), XJ_INVALID_PROGRAM, "use scan");
}

/* ---- Batching ---- */

/* Runs a batch of the two samples' inputs, mapping those that `which` has bits for, and then each alone. */
static void check_batch(const char *what, Sample first, const void *const *second, uint64_t which,
                        double tolerance) {
    Arena *arena = test_arena();
    const Graph *f = first.graph;
    Graph *g = graph_new(arena);
    int count = f->inputs.count;
    Id *inputs = NEW(arena, Id, count), *outputs = NEW(arena, Id, f->outputs.count);
    bool *mapped = NEW(arena, bool, count), *outputs_mapped = NEW(arena, bool, f->outputs.count);
    const void **stacked = NEW(arena, const void *, count), **last = NEW(arena, const void *, count);
    for (int i = 0; i < count; i++) {
        Type type = type_of(f, f->inputs.at[i].id);
        int64_t bytes = type_bytes(type.dtype, &type.shape);
        mapped[i] = which >> i % 64 & 1;
        last[i] = mapped[i] ? second[i] : first.inputs[i];
        char *both = NEW(arena, char, 2 * bytes);
        memcpy(both + bytes, last[i], bytes);
        stacked[i] = memcpy(both, first.inputs[i], bytes);
        if (mapped[i]) type.shape = shape_join(XJ_SHAPE(2), type.shape);
        inputs[i] = graph_input(g, f->inputs.at[i].name, type);
    }
    ir_vmap(g, f, 2, inputs, mapped, outputs, outputs_mapped);
    for (int i = 0; i < f->outputs.count; i++)
        give(g, outputs_mapped[i] ? outputs[i] : ir_stretch(g, outputs[i], 2));

    void **batch = run((Sample){g, stacked}), **alone[2] = {run(first), run((Sample){f, last})};
    for (int i = 0; i < f->outputs.count; i++) {
        Type type = output_type(f, i);
        int64_t size = shape_size(&type.shape);
        assert_true(type_equal(output_type(g, i), (Type){type.dtype, shape_join(XJ_SHAPE(2), type.shape)}));
        for (int64_t k = 0; k < 2 * size; k++) {
            double got = bits_as_real(type.dtype, bits_load(type.dtype, batch[i], k));
            double expected = bits_as_real(type.dtype, bits_load(type.dtype, alone[k / size][i], k % size));
            if (isnan(got) != isnan(expected) || fabs(got - expected) > tolerance)
                fail_msg("vmap of %s, mapping %#x: output %d has %g, not %g", what, (unsigned)which, i, got,
                         expected);
        }
    }
}

TEST(vmap_matches_a_loop_whichever_inputs_are_mapped) {
    for (int i = 0; i < COUNT_OF(expressions) + COUNT_OF(forward_only); i++) {
        const char *text =
            i < COUNT_OF(expressions) ? expressions[i] : forward_only[i - COUNT_OF(expressions)];
        Sample first = sample_of(text, 0), second = sample_of(text, 1);
        for (int which = 0; which < 8; which++) check_batch(text, first, second.inputs, which, 1e-12);
    }
}

TEST(vmap_of_a_random_graph_matches_a_loop) {
    for (uint64_t seed = 0; seed < 300; seed++) {
        Sample sample = random_sample(test_arena(), seed, 100);
        const Graph *f = sample.graph;
        const void **reversed = NEW(test_arena(), const void *, f->inputs.count);
        for (int i = 0; i < f->inputs.count; i++) {
            DType dtype = dtype_of(f, f->inputs.at[i].id);
            int64_t size = input_size(f, i);
            void *array = NEW(test_arena(), Bits, size);
            for (int64_t k = 0; k < size; k++)
                bits_store(dtype, array, k, bits_load(dtype, sample.inputs[i], size - 1 - k));
            reversed[i] = array;
        }
        check_batch(arena_printf(test_arena(), "seed %d", (int)seed), sample, reversed,
                    digest(&seed, sizeof seed).low, 0);
    }
}
