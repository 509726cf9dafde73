/* A short pass of random graphs. tests/programs/random_graphs.c makes long ones, and shrinks what fails. */
#include "codegen/passes/passes.h"
#include "ir/traced.h"
#include "ir/transform.h"
#include "tests/harness/programs.h"
#include "tests/support/random_graph.h"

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

TEST_ON_DEVICES(random_graphs_match_the_interpreter_at_every_fusion_level) {
    for (xj_fusion fusion = XJ_FUSION_NONE; fusion <= XJ_FUSION_FULL; fusion++)
        check_seeds(device, fusion, 100 * (int)fusion, fusion == XJ_FUSION_FULL ? 50 : 10, 5000);
}

TEST_ON_DEVICES(large_random_graphs_match_the_interpreter) {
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
