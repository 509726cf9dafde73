/* A short pass of random graphs. tests/programs/random_graphs.c makes long ones, and shrinks what fails. */
#include "codegen/passes/passes.h"
#include "ir/traced.h"
#include "ir/transform.h"
#include "tests/harness/programs.h"
#include "tests/support/random_graph.h"

#include <math.h>
#include <string.h>

static void check_seeds(xj_device *device, xj_fusion fusion, int first, int count, int max_elements) {
    for (int seed = first; seed < first + count; seed++) {
        Arena *arena = arena_new(test_arena());
        const char *fault = sample_fault(arena, random_sample(arena, seed, max_elements), device, fusion);
        if (fault)
            fail_msg("seed %d, up to %d elements, fusion %s: %s", seed, max_elements, xj_fusion_name(fusion),
                     fault);
        arena_free(arena);
    }
}

TEST_ON_COMPILED(random_graphs_match_the_interpreter_at_every_fusion_level) {
    for (xj_fusion fusion = XJ_FUSION_NONE; fusion <= XJ_FUSION_FULL; fusion++)
        check_seeds(device, fusion, 100 * (int)fusion, fusion == XJ_FUSION_FULL ? 50 : 10, 5000);
}

TEST_ON_COMPILED(large_random_graphs_match_the_interpreter) {
    check_seeds(device, XJ_FUSION_FULL, 1000, 10, 150000);
}

TEST(simplifying_a_random_graph_changes_no_bit) {
    check_seeds(test_device("interp"), XJ_FUSION_FULL, 2000, 1000, 100);
}

static const char *dump(const Graph *g) {
    Text text = {.arena = test_arena()};
    graph_print(g, &text);
    return text.at;
}

TEST(a_random_graph_reads_back_from_its_dump) {
    for (int seed = 0; seed < 200; seed++) {
        Sample sample = random_sample(test_arena(), seed, 400);
        const Graph *g = sample.graph, *again = builder_graph(load_xir(dump(g)));
        graph_verify(again);
        assert_string_equal(dump(again), dump(g));
        void **expected = interpret_sample(test_arena(), sample);
        void **got = interpret_sample(test_arena(), (Sample){again, sample.inputs});
        for (int i = 0; i < g->outputs.count; i++)
            assert_null(first_difference(test_arena(), type_of(g, g->outputs.at[i].id), got[i], expected[i]));
    }
}

static void assert_typed_like(const Graph *g, Id got, const Graph *f, Port expected) {
    assert_true(!got || type_equal(type_of(g, got), type_of(f, expected.id)));
}

TEST(a_random_graph_keeps_its_port_types_under_every_compute_type) {
    for (int seed = 0; seed < 600; seed++) {
        const Graph *f = random_sample(test_arena(), seed, 50).graph;
        const Graph *g = apply_policies(
            test_arena(), f, (Policy){.compute = (DType[]){XJ_F16, XJ_BF16, XJ_F32, XJ_F64}[seed % 4]});
        graph_verify(g);
        for (int i = 0; i < f->outputs.count; i++)
            assert_typed_like(g, g->outputs.at[i].id, f, f->outputs.at[i]);
    }
}

TEST(a_random_graph_has_derivatives_of_the_right_types) {
    for (int seed = 0; seed < 600; seed++) {
        Arena *arena = arena_new(test_arena());
        const Graph *f = random_sample(arena, seed, 50).graph;
        Graph *g = graph_new(arena);
        Id *inputs = copy_inputs(g, f), *outputs = NEW(arena, Id, f->outputs.count);
        Id *found = NEW(arena, Id, f->inputs.count + f->outputs.count);
        ir_jvp(g, f, inputs, inputs, outputs, found);
        for (int i = 0; i < f->outputs.count; i++) assert_typed_like(g, found[i], f, f->outputs.at[i]);
        if (!strstr(dump(f), "while_loop")) {
            ir_vjp(g, f, inputs, memset(NEW(arena, bool, f->inputs.count), 1, f->inputs.count), outputs,
                   found);
            for (int i = 0; i < f->inputs.count; i++) assert_typed_like(g, found[i], f, f->inputs.at[i]);
        }
        graph_verify(g);
        arena_free(arena);
    }
}

/* A constant like a float port, of elements in (-2, 2); 0 for another port. */
static Id random_like(Graph *g, Type type, uint64_t seed) {
    if (!is_float(type.dtype)) return 0;
    double *data = NEW(g->arena, double, shape_size(&type.shape));
    for (int64_t i = 0; i < shape_size(&type.shape); i++)
        data[i] = ldexp((double)(int64_t)digest((uint64_t[]){seed, i}, 2 * sizeof seed).low, -62);
    return ir_constant(g, type, data);
}

/* The sum of x * weights over all the pairs in which neither is 0. */
static void output_inner_product(Graph *g, const Id *x, const Id *weights, int count) {
    Id total = ir_full(g, (Type){XJ_F64}, 0);
    for (int i = 0; i < count; i++) {
        if (!x[i] || !weights[i]) continue;
        Id terms = ir_op(g, OP_MUL, x[i], weights[i]);
        total = ir_op(g, OP_ADD, total,
                      ir_reduce(g, terms, COMBINE_SUM, axes_between(0, shape_of(g, terms)->rank)));
    }
    graph_output(g, arena_printf(g->arena, "y%d", g->outputs.count), total);
}

/* For random u and v, gives u . f(x + t v) at t = -h, 0 and h; then u . J v by jvp, and if it can, by vjp. */
static Graph *directional_derivatives(Arena *arena, Sample sample, double h) {
    const Graph *f = sample.graph;
    Graph *g = graph_new(arena);
    int inputs = f->inputs.count, outputs = f->outputs.count;
    Id *x = NEW(arena, Id, inputs), *v = NEW(arena, Id, inputs), *moved = NEW(arena, Id, inputs);
    Id *y = NEW(arena, Id, outputs), *u = NEW(arena, Id, outputs), *found = NEW(arena, Id, inputs + outputs);
    for (int i = 0; i < inputs; i++) {
        Type type = type_of(f, f->inputs.at[i].id);
        x[i] = random_like(g, type, 3 * i) ?: ir_constant(g, type, sample.inputs[i]);
        v[i] = random_like(g, type, 3 * i + 1);
    }
    for (int i = 0; i < outputs; i++) u[i] = random_like(g, type_of(f, f->outputs.at[i].id), 3 * i + 2);
    for (int step = -1; step <= 1; step++) {
        for (int i = 0; i < inputs; i++)
            moved[i] = v[i] ? ir_op(g, OP_FMA, v[i], ir_full_like(g, v[i], step * h), x[i]) : x[i];
        replay(g, f, moved, y, NULL, NULL);
        output_inner_product(g, y, u, outputs);
    }
    ir_jvp(g, f, x, v, y, found);
    output_inner_product(g, found, u, outputs);
    if (strstr(dump(f), "while_loop")) return g;
    ir_vjp(g, f, x, memset(NEW(arena, bool, inputs), 1, inputs), u, found);
    output_inner_product(g, found, v, inputs);
    return g;
}

TEST(the_derivatives_of_a_random_graph_match_finite_differences) {
    const double h = 1e-6;
    int judged = 0;
    for (int seed = 0; seed < 1500; seed++) {
        Arena *arena = arena_new(test_arena());
        const Graph *g = directional_derivatives(arena, smooth_sample(arena, seed, 50), h);
        double **y = (double **)interpret_sample(arena, (Sample){g});
        double before = (*y[1] - *y[0]) / h, after = (*y[2] - *y[1]) / h, slope = (before + after) / 2;
        double tolerance = 1e-4 * fabs(slope) + 1e-7 * (fabs(*y[1]) + 1);
        bool smooth = fabs(after - before) < tolerance && fabs(slope) > 100 * tolerance;
        for (int i = 3; smooth && i < g->outputs.count; i++)
            if (isfinite(*y[i]) && fabs(*y[i] - slope) > tolerance)
                fail_msg("seed %d: %s gives %.9g, not %.9g", seed, i == 3 ? "jvp" : "vjp", *y[i], slope);
        judged += smooth && isfinite(*y[g->outputs.count - 1]);
        arena_free(arena);
    }
    assert_in_range(judged, 900, 1500);
}

static bool has_a_dot(Sample sample, void *context) {
    (void)context;
    return strstr(dump(sample.graph), "prim.dot") && !strstr(dump(sample.graph), "def graph");
}

TEST(shrinking_leaves_only_the_node_at_fault) {
    int shrunk = 0;
    for (int seed = 0; seed < 30; seed++) {
        Sample sample = random_sample(test_arena(), seed, 100);
        if (!has_a_dot(sample, NULL)) continue;
        assert_in_range(shrink_sample(test_arena(), sample, has_a_dot, NULL).graph->nodes.count, 3, 4);
        shrunk++;
    }
    assert_true(shrunk > 0);
}
