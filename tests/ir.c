/* Elements, the making of nodes, the printer and the interpreter. */
#include "ir/interpret.h"
#include "ir/traced.h"
#include "ir/transform.h"
#include "tests/harness/programs.h"

#include <math.h>

static Id input(Graph *g, DType dtype, Shape shape) {
    return graph_input(g, arena_printf(g->arena, "x%d", g->inputs.count), (Type){dtype, shape});
}

static const char *dump(const Graph *g) {
    Text text = {.arena = test_arena()};
    graph_print(g, &text);
    return text.at;
}

TEST(every_half_float_is_its_own_nearest_and_ties_go_to_even) {
    FOR_DTYPES(dtype) {
        if (!is_half(dtype)) continue;
        Bits infinity = bits_of_real(dtype, INFINITY);
        for (Bits bits = 0; bits + 1 < infinity; bits++) {
            double value = bits_as_real(dtype, bits), middle = (value + bits_as_real(dtype, bits + 1)) / 2;
            assert_int_equal(bits_of_real(dtype, -value), bits | 0x8000);
            assert_int_equal(bits_of_real(dtype, middle), bits + bits % 2);
            assert_int_equal(bits_of_real(dtype, nextafter(middle, 0)), bits);
            assert_int_equal(bits_of_real(dtype, nextafter(middle, INFINITY)), bits + 1);
        }
    }
    assert_int_equal(bits_of_real(XJ_F16, 1), 0x3c00);
    assert_int_equal(bits_of_real(XJ_F16, 65519.9), 0x7bff);
    assert_int_equal(bits_of_real(XJ_F16, 65520), 0x7c00);
    assert_int_equal(bits_of_real(XJ_BF16, 0x1p-133), 1);
}

TEST(conversions_round_once_and_saturate) {
    int64_t past_a_tie = (INT64_C(1) << 60) + (INT64_C(1) << 36) + 1;
    assert_true(bits_as_real(XJ_F32, bits_of_int(XJ_F32, past_a_tie)) == 0x1.000002p60);
    assert_true(bits_as_real(XJ_F32, bits_convert(UINT64_MAX, XJ_U64, XJ_F32)) == 0x1p64);
    assert_int_equal(bits_of_real(XJ_I8, -200), 0x80);
    assert_int_equal(bits_of_real(XJ_U8, -3), 0);
    assert_int_equal(bits_of_real(XJ_I64, 1e19), INT64_MAX);
    assert_int_equal(bits_of_real(XJ_I32, NAN), 0);
    assert_int_equal(bits_of_real(XJ_BOOL, NAN), 1);
    assert_int_equal(bits_convert(0xff, XJ_I8, XJ_U32), UINT32_MAX);
}

TEST(no_integer_op_traps) {
    const Bits least = 0x80000000, minus_one = UINT32_MAX;
    assert_int_equal(evaluate(OP_DIV, XJ_I32, XJ_I32, (Bits[]){least, minus_one}), least);
    assert_int_equal(evaluate(OP_DIV, XJ_I32, XJ_I32, (Bits[]){7, 0}), minus_one);
    assert_int_equal(evaluate(OP_REM, XJ_I32, XJ_I32, (Bits[]){7, 0}), 7);
    assert_int_equal(evaluate(OP_SHL, XJ_I32, XJ_I32, (Bits[]){1, minus_one}), 0);
    assert_int_equal(evaluate(OP_SHR, XJ_I32, XJ_I32, (Bits[]){least, 32}), minus_one);
    assert_int_equal(evaluate(OP_SHR, XJ_U64, XJ_U64, (Bits[]){UINT64_MAX, 64}), 0);
}

TEST(erfinv_inverts_erf_out_to_the_last_double) {
    for (int halvings = 1; halvings <= 53; halvings++) {
        double gap = ldexp(1, -halvings);
        double near_one =
            bits_as_real(XJ_F64, evaluate(OP_ERFINV, XJ_F64, XJ_F64, &(Bits){bits_of_real(XJ_F64, 1 - gap)}));
        double near_zero =
            bits_as_real(XJ_F64, evaluate(OP_ERFINV, XJ_F64, XJ_F64, &(Bits){bits_of_real(XJ_F64, -gap)}));
        assert_true(erfc(nextafter(near_one, 0)) >= gap && erfc(nextafter(near_one, 9)) <= gap);
        assert_true(fabsl(erfl(near_zero) / -gap - 1) < 0x1p-53);
    }
}

TEST(equal_nodes_are_shared_unless_a_policy_that_affects_them_differs) {
    Graph *g = graph_new(test_arena());
    Id x = input(g, XJ_F32, XJ_SHAPE(2, 2)), sum = ir_op(g, OP_ADD, x, x), dot = ir_dot(g, x, x);
    g->at.line = 7;
    g->policy.precision = XJ_PRECISION_TF32;
    assert_int_equal(ir_op(g, OP_ADD, x, x), sum);
    assert_int_equal(node_at(g, sum)->at.line, 0);
    assert_int_not_equal(ir_dot(g, x, x), dot);
    assert_int_equal(ir_full_like(g, x, 0.0), ir_full_like(g, x, 0.0));
    assert_int_not_equal(ir_full_like(g, x, 0.0), ir_full_like(g, x, -0.0));
    assert_int_not_equal(input(g, XJ_F32, XJ_SHAPE(2, 2)), x);
    assert_int_equal(ir_transpose(g, x, XJ_SHAPE(0, 1)), x);
    assert_int_equal(ir_slice_axis(g, x, 1, 0, 2), x);
}

TEST(a_type_error_names_what_disagrees) {
    Graph *g = graph_new(test_arena());
    Id x = input(g, XJ_F32, XJ_SHAPE(4, 8)), row = input(g, XJ_F32, XJ_SHAPE(8)),
       n = input(g, XJ_I32, XJ_SHAPE(8));
    assert_fails(ir_op(g, OP_ADD, x, row), XJ_INVALID_PROGRAM, "f32[4, 8] and f32[8]");
    assert_fails(ir_op(g, OP_ADD, row, n), XJ_INVALID_PROGRAM, "f32[8] and i32[8]");
    assert_fails(ir_op(g, OP_EXP, n), XJ_INVALID_PROGRAM, "exp takes floats or complex numbers, not i32");
    assert_fails(ir_op(g, OP_ADD, x), XJ_INVALID_PROGRAM, "takes 2 operands, not 1");
    assert_fails(ir_dot(g, x, x), XJ_INVALID_PROGRAM, "8 is not 4");
    assert_fails(ir_reshape(g, x, XJ_SHAPE(5, 6)), XJ_INVALID_PROGRAM, "32 elements are not 30");
    assert_fails(ir_transpose(g, x, XJ_SHAPE(1, 1)), XJ_INVALID_PROGRAM, "each axis");
    assert_fails(ir_reduce(g, x, COMBINE_SUM, XJ_SHAPE(2)), XJ_INVALID_PROGRAM, "axis 2");
    assert_fails(ir_slice(g, row, XJ_SHAPE(5), XJ_SHAPE(0), XJ_SHAPE(INT64_MIN / 2)), XJ_INVALID_PROGRAM,
                 "cannot fit");
    assert_fails(ir_gather(g, x, &n, 1, 0, XJ_SHAPE(5, 8)), XJ_INVALID_PROGRAM, "windows of (5, 8)");
    assert_fails(ir_stretch(g, x, INT64_C(1) << 62), XJ_LIMIT_EXCEEDED, "2^47 bytes");
    assert_fails(graph_add(g, OP_SCAN, &x, 1, NULL), XJ_INVALID_PROGRAM, "needs a body");
    graph_verify(g);
}

TEST(a_digest_tells_apart_graphs_that_differ_anywhere) {
    static const char *const bodies[] = {
        "return x + 1.0",
        "return x + 2.0",
        "return {'y': x + 1.0}",
        "\n    return x + 1.0",
        "with math('fast'):\n        return x + 1.0",
        "return cond(x < 0, lambda: x, lambda: x + 1.0)",
        "return cond(x < 0, lambda: x, lambda: x - 1.0)",
    };
    Map seen = {0};
    for (int i = 0; i < 2 * COUNT_OF(bodies); i++) {
        const char *source = arena_printf(test_arena(), "def main(x: f32):\n    %s\n", bodies[i / 2]);
        Digest found = graph_digest(builder_graph(load_xir(source)));
        assert_int_equal((*map_slot(test_arena(), &seen, &found, sizeof found))++, i % 2);
    }
}

TEST(a_dump_keeps_odd_names_policies_and_every_bit) {
    static const char *const names[] = {"h.0.weight", "v1", "lambda", "f32", "a \"b\"\\\n\xc3\xa9", "plain"};
    Graph *g = graph_new(test_arena());
    g->policy = (Policy){XJ_PRECISION_TF32, XJ_MATH_FAST, XJ_BF16};
    for (int i = 0; i < COUNT_OF(names); i++) {
        Id x = graph_input(g, names[i], (Type){XJ_F32, XJ_SHAPE(1, 1)});
        graph_output(g, names[i], ir_dot(g, x, x));
    }
    graph_output(g, "reals",
                 ir_constant(g, (Type){XJ_F32, XJ_SHAPE(5)}, (float[]){0.1F, -0.0F, -INFINITY, 1e-45F, 300}));
    graph_output(g, "payload", ir_scalar(g, XJ_F32, 0xffc00001));
    graph_output(g, "least", ir_scalar(g, XJ_I64, (Bits)INT64_MIN));
    assert_contains(dump(g), "data=(0.1, -0.0, -inf, 1e-45, 300.0)");
    assert_contains(dump(g), "data=\"0100c0ff\"");
    assert_contains(dump(g),
                    "prim.dot(plain, plain, dtype=f32, precision=\"tf32\", math=\"fast\", compute=bf16)");
    const Graph *again = builder_graph(load_xir(dump(g)));
    assert_string_equal(dump(again), dump(g));
    for (int i = 0; i < COUNT_OF(names); i++) assert_string_equal(again->inputs.at[i].name, names[i]);
}

TEST(a_dump_reads_back_when_an_input_has_the_name_of_a_dtype) {
    FOR_DTYPES(dtype) {
        Graph *g = graph_new(test_arena());
        Id x = graph_input(g, xj_dtype_name(dtype), (Type){.dtype = dtype == XJ_I32 ? XJ_F32 : XJ_I32});
        graph_output(g, "y", ir_convert(g, x, dtype));
        assert_string_equal(dump(builder_graph(load_xir(dump(g)))), dump(g));
    }
}

TEST(the_longest_attributes_are_shared_like_any_others) {
    Graph *g = graph_new(test_arena());
    Id x = input(g, XJ_F32, shape_filled(XJ_MAX_RANK, 1)), args[] = {x, x};
    Shape ones = shape_filled(XJ_MAX_RANK - 3, 1);
    Attrs attrs = {XJ_F32, .shape = ones, .starts = ones, .steps = ones, .dilations = ones, .spacings = ones};
    Id first = graph_add(g, OP_CONVOLUTION, args, 2, &attrs);
    assert_int_equal(graph_add(g, OP_CONVOLUTION, args, 2, &attrs), first);
    attrs.spacings.dims[ones.rank - 1] += INT64_C(1) << 32;
    assert_int_not_equal(graph_add(g, OP_CONVOLUTION, args, 2, &attrs), first);
}

TEST(the_interpreter_may_write_its_outputs_over_its_inputs) {
    Graph *g = graph_new(test_arena());
    Id a = input(g, XJ_I32, XJ_SCALAR_SHAPE), b = input(g, XJ_I32, XJ_SCALAR_SHAPE);
    graph_output(g, "a", b);
    graph_output(g, "b", a);
    int32_t first = 1, second = 2;
    assert_ok(interpret(g, (const void *[]){&first, &second}, (void *[]){&first, &second}, NULL));
    assert_int_equal(10 * first + second, 21);
}

static bool after_a_while(void *turns) { return ++*(int *)turns > 1000; }

TEST(the_interpreter_can_be_stopped_in_an_endless_loop) {
    const Graph *g =
        builder_graph(load_xir("def main():\n    return while_loop(lambda x: x == x, lambda x: x, 1)\n"));
    Outside outside = {.interrupted = after_a_while, .user = &(int){0}};
    assert_error(interpret(g, NULL, (void *[]){&(int32_t){0}}, &outside), XJ_INTERRUPTED, "interrupted");
}

static int triple(const void *const *operands, void *const *results, void *calls) {
    *(float *)results[0] = 3 * *(const float *)operands[0];
    return !++*(int *)calls;
}

static xj_status call_custom(void *user, const Call *call, const void *const *operands,
                             void *const *results) {
    (void)user;
    return call->attrs->custom->function(operands, results, call->attrs->custom->user) ? XJ_DEVICE_ERROR
                                                                                       : XJ_OK;
}

TEST(a_custom_call_runs_once_for_each_place_and_each_of_a_batch) {
    int calls = 0;
    Graph *f = graph_new(test_arena()), *g = graph_new(test_arena());
    Attrs attrs = {.custom = &(struct CustomCall){"triple", triple, &calls, 1, &(Type){.dtype = XJ_F32}, 0}};
    Id x = input(f, XJ_F32, XJ_SCALAR_SHAPE), y, found;
    graph_add(f, OP_CUSTOM_CALL, &x, 1, &attrs);
    graph_output(f, "y", ir_result(f, graph_add(f, OP_CUSTOM_CALL, &x, 1, &attrs), 0));

    Id batch = input(g, XJ_F32, XJ_SHAPE(3)), one = ir_full(g, (Type){.dtype = XJ_F32}, 1);
    replay(g, f, &one, &y, NULL, NULL);
    assert_fails(ir_vjp(g, f, &one, &(bool){true}, &one, &found), XJ_INVALID_PROGRAM,
                 "'triple' has no derivative");
    ir_vmap(g, f, 3, &batch, &(bool){true}, &y, &(bool){false});
    graph_output(g, "y", y);
    float values[3] = {1, 2, 3};
    assert_ok(interpret(simplify(test_arena(), g), (const void *[]){values}, (void *[]){values},
                        &(Outside){.call = call_custom}));
    assert_true(values[0] == 3 && values[2] == 9);
    assert_int_equal(calls, 2 + 2 * 3);
}
