/* What the simplifier removes and what it must leave, and what `compute` retypes. */
#include "codegen/passes/passes.h"
#include "ir/traced.h"
#include "ir/transform.h"
#include "tests/harness/programs.h"

#include <string.h>

static const Graph *optimized(const char *expression, DType compute) {
    const char *source =
        arena_printf(test_arena(), "def main(x: f32[20, 30], n: i32[100]):\n    return %s\n", expression);
    const Graph *g =
        apply_policies(test_arena(), builder_graph(load_xir(source)), (Policy){.compute = compute});
    g = merge_collectives(test_arena(), simplify(test_arena(), g));
    graph_verify(g);
    return g;
}

static void list_ops(const Graph *g, bool typed, Text *text) {
    FOR_NODES(id, g) {
        const Node *node = node_at(g, id);
        bool is_splat = node->op == OP_BROADCAST && node_at(g, node->args[0])->op == OP_CONSTANT;
        if (op_class(node->op) == CLASS_LEAF || node->op == OP_RESULT || is_splat) continue;
        text_printf(text, " %s", op_info[node->op].name);
        if (typed && node->dtype) text_printf(text, ":%s", xj_dtype_name(node->dtype));
        if (!node->dtype) text_printf(text, "/%d", node->arg_count);
        if (!node->attrs->body) continue;
        text_printf(text, " {");
        list_ops(node->attrs->body, typed, text);
        text_printf(text, " }");
    }
}

/* The ops that compute something, in order; those with several results with their number of operands. */
static const char *ops_under(const char *expression, DType compute) {
    Text text = {.arena = test_arena()};
    list_ops(optimized(expression, compute), compute, &text);
    return text.at ? text.at + 1 : "";
}

#define assert_ops(expression, expected) \
    assert_string_equal(ops_under(expression, XJ_DTYPE_DEFAULT), expected)

TEST(only_identities_that_keep_every_bit_are_used) {
    assert_ops("-(-(x * 1 / 1 - 0.0 + -0.0)), (n + 0) * 1 | 0, n * 0, x.astype(f64).astype(f32)", "");
    assert_ops("x + 0, x * 0, x - x, x.astype(f16).astype(f32)", "add mul sub convert convert");
    assert_ops("x / 8, x / 3, x / 2.0 ** -140", "mul div div");
}

TEST(small_constants_fold_but_not_math_functions_or_large_arrays) {
    assert_ops("sqrt(arange(8.0) + 1)[::2], random.split(random.key(1))", "");
    assert_ops("exp(array([1.0, 2.0]))", "exp");
    assert_ops("arange(1000) * 3", "mul");
    assert_ops("(ones((1000, 1000)) * 3 + 1).T[1:]", "");
}

TEST(work_on_a_broadcast_is_done_before_it) {
    const Graph *g = optimized("exp(broadcast_to(x, (50, 20, 30)) * 2)", XJ_DTYPE_DEFAULT);
    assert_int_equal(node_at(g, g->outputs.at[0].id)->op, OP_BROADCAST);
}

TEST(chains_of_views_merge) {
    assert_ops("x.T.T, x.reshape(5, -1).reshape(20, 30), x[::-1][::-1], stack([x, -x])[0]", "");
    assert_ops("x[2:][::2, 1:][:3]", "slice");
    assert_ops("x - max(x, axis=1, keepdims=True)", "reduce broadcast sub");
}

TEST(empty_arrays_leave_no_work) {
    assert_ops("exp(x)[:0], sum(x[:0], axis=0), x[:, :0] @ x[:0], concatenate([x, x[:0]])", "");
}

TEST(a_concatenate_of_many_pieces_becomes_a_tree) {
    const Graph *g = optimized("concatenate([n + i for i in range(1100)])", XJ_DTYPE_DEFAULT);
    FOR_NODES(id, g) assert_in_range(node_at(g, id)->arg_count, 0, 32);
}

TEST(control_nodes_lose_what_is_not_used) {
    assert_ops(
        "scan(lambda c, row: ((c[0] * c[1], -c[1], exp(c[2])), sin(row)), (x, x + 1, x), n * 1.0)[0][0]",
        "add scan/2 { mul neg }");
    assert_ops("prim.result(prim.all_reduce(x, -x, 'sum'), index=0)", "all_reduce/1");
    assert_ops("cond(array(1) < 2, lambda: exp(x), lambda: sin(x))", "exp");
    assert_ops("scan(lambda c, row: (c + row, None), x[0], x[:0])[0]", "slice reshape");
}

TEST(a_deep_nest_of_loops_is_pruned_and_differentiated) {
    const char *source = "def nest(depth, x):\n"
                         "    step = lambda i, total: total + i + nest(depth - 1, x)\n"
                         "    return fori_loop(0, 1, step, zeros(())) if depth else x * x\n"
                         "def main():\n"
                         "    return jvp(lambda x: nest(36, x), (3.0,), (1.0,))\n";
    assert_xir_gives(test_device("interp"), source, 0, 9, 6);
}

TEST(independent_all_reduces_travel_together) {
    assert_ops("[x - all_reduce(f(x)) for f in [exp, sin, cos]]", "exp sin cos all_reduce/3 sub sub sub");
    assert_ops("all_reduce(exp(all_reduce(x))), all_reduce(x, op='max')",
               "all_reduce/1 all_reduce/1 exp all_reduce/1");
}

TEST(the_gradient_of_a_product_is_two_products_of_views) {
    assert_ops("vjp(matmul, x, x.reshape(30, 20))[1](x[:, :20])",
               "reshape slice transpose dot transpose dot");
}

TEST(a_gradient_runs_a_scan_forwards_once) {
    assert_ops("value_and_grad(lambda x: scan(lambda c, _: (sin(c), None), x, None, length=9)[0])(x[0, 0])",
               "slice reshape scan/1 { sin } scan/2 { cos mul }");
}

TEST(compute_converts_only_at_the_edges) {
    assert_string_equal(ops_under("where(x < 0, exp(x), 0).T + 1", XJ_BF16),
                        "convert:bf16 lt:bool exp:bf16 select:bf16 transpose:bf16 add:bf16 convert:f32");
    assert_string_equal(ops_under("scan(lambda c, _: (c * c, None), x, None, length=3)[0]", XJ_F64),
                        "convert:f64 scan/1 { mul:f64 } convert:f32");
    assert_string_equal(ops_under("bitcast(x, i32), x.T", XJ_F16), "bitcast:i32 transpose:f32");
    assert_contains(ops_under("linalg.cholesky(x @ x.T)", XJ_BF16), "cholesky:f32");
    assert_null(strstr(ops_under("linalg.cholesky(x[:3, :3]), linalg.eigvalsh(x[:4, :4])", XJ_BF16), "bf16"));
}

TEST_ON_DEVICES(compute_leaves_draws_and_explicit_f32_alone) {
    const char *source = "def main(x: f32[100]):\n"
                         "    with compute(f32):\n"
                         "        y = x / 3 + x\n"
                         "    key = random.key(1)\n"
                         "    return y, random.normal(key, (100,)), random.bernoulli(key, 0.3, (1000,))\n";
    FOR_DTYPES(compute)
        if (is_float(compute) && !is_f8(compute))
            assert_outputs_match(run_xir(device, source, OPTIONS(.compute = compute)),
                                 run_xir(device, source, NULL), 0);
}

TEST(a_gradient_inherits_compute) {
    const char *source = "def f(x):\n"
                         "    with compute(bf16):\n"
                         "        return x * x\n"
                         "def main():\n"
                         "    return grad(f)(1.001)\n";
    assert_xir_gives(test_device("interp"), source, 0, 2);
}
