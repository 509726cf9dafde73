/* The C builder API. Most tests build a graph, and hold it to the .xir program that says the same. */
#include "tests/harness/programs.h"
#include "tests/support/failing_heap.h"

#include <string.h>

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
enum { IS_SANITIZED = true };
#else
enum { IS_SANITIZED = false };
#endif

static void free_graph(void *g) { xj_graph_free(g); }

static xj_graph *new_graph(void) {
    xj_graph *g = xj_graph_new();
    arena_defer(test_arena(), free_graph, g);
    return g;
}

/* The inputs of every comparison. */
typedef struct {
    xj_graph *g;
    xj_value x, v, i;
} Inputs;

static Inputs new_inputs(void) {
    Inputs in = {new_graph()};
    in.x = xj_input(in.g, "x", XJ_F32, XJ_SHAPE(3, 4));
    in.v = xj_input(in.g, "v", XJ_F32, XJ_SHAPE(4));
    in.i = xj_input(in.g, "i", XJ_I32, XJ_SHAPE(2));
    return in;
}

static Outputs run_values(xj_device *device, xj_values values) {
    xj_graph *g = values.at[0].graph;
    for (int k = 0; k < values.count; k++)
        assert_ok(xj_output(g, phrase_printf("out%d", k).at, values.at[k]));
    return run_program(device, compile_graph(device, g, NULL));
}

static void assert_same(xj_values values, const char *expressions) {
    xj_device *interp = test_device("interp");
    const char *source = arena_printf(
        test_arena(), "def main(x: f32[3, 4], v: f32[4], i: i32[2]):\n    return tree_leaves([%s])\n",
        expressions);
    assert_outputs_match(run_values(interp, values), run_xir(interp, source, NULL), 0);
}

TEST(operators_mean_what_they_do_in_xir) {
    Inputs in = new_inputs();
    xj_value x = in.x, v = in.v, i = in.i, two = xj_int(in.g, 2);
    assert_same(
        XJ_VALUES(xj_add(x, v), xj_sub(x, v), xj_mul(xj_astype(x, XJ_F16), xj_scalar(in.g, 0.1)),
                  xj_div(i, two), xj_floor_div(xj_neg(i), two), xj_mod(x, v), xj_power(x, two),
                  xj_bitwise_and(i, two), xj_bitwise_or(i, two), xj_bitwise_xor(xj_invert(i), two),
                  xj_shl(i, two), xj_shr(i, two), xj_eq(i, two), xj_ne(i, two), xj_lt(x, v), xj_le(i, two),
                  xj_gt(x, v), xj_ge(i, two), xj_arctan2(x, v), xj_where(xj_lt(x, v), xj_gelu(x), two),
                  xj_clip(x, v, two), xj_bitcast(v, XJ_U32)),
        "x + v, x - v, x.astype(f16) * 0.1, i / 2, -i // 2, x % v, x ** 2, i & 2, i | 2, ~i ^ 2, i << 2,"
        "i >> 2, i == 2, i != 2, x < v, i <= 2, x > v, i >= 2, arctan2(x, v), where(x < v, gelu(x), 2),"
        "clip(x, v, 2), bitcast(v, u32)");
}

TEST(functions_of_axes_mean_what_they_do_in_xir) {
    Inputs in = new_inputs();
    xj_value x = in.x, v = in.v, top[2];
    assert_ok(xj_top_k(x, 2, top));
    assert_same(
        XJ_VALUES(xj_sum(x, XJ_ALL_AXES, false), xj_var(x, XJ_AXES(-1), true), xj_argmax(x, 0),
                  xj_softmax(x, 0), xj_sort(x, 1), top[0], top[1], xj_one_hot(in.i, 9),
                  xj_reshape(x, XJ_SHAPE(-1, 2)), xj_transpose(x, XJ_ALL_AXES),
                  xj_broadcast_to(v, XJ_SHAPE(2, 4)), xj_squeeze(xj_expand_dims(x, 1), 1),
                  xj_concatenate(XJ_VALUES(x, x), 1), xj_stack(XJ_VALUES(v, v), -1), xj_matmul(x, v),
                  xj_outer(v, v), xj_einsum("ab,b->ba", XJ_VALUES(x, v)),
                  xj_conv(xj_expand_dims(x, 0), xj_index(x, "None, :, :2"), XJ_SHAPE(2), "SAME")),
        "sum(x), var(x, -1, keepdims=True), argmax(x, 0), softmax(x, 0), sort(x), top_k(x, 2), one_hot(i, 9),"
        "x.reshape(-1, 2), x.T, broadcast_to(v, (2, 4)), x, concatenate([x, x], 1), stack([v, v], -1), x @ v,"
        "outer(v, v), (x * v).T, conv(x[None], x[None, :, :2], (2,), 'SAME')");
}

TEST(indexing_means_what_it_does_in_xir) {
    Inputs in = new_inputs();
    xj_value x = in.x, i = in.i, start = xj_index(i, "0"), one = xj_int(in.g, 1), written;
    assert_ok(xj_call(in.g, "lambda x, i, to: x.at[i, 1:].max(to)", XJ_VALUES(x, i), "to=0.5", &written, 1));
    assert_same(XJ_VALUES(written, xj_index(x, "::-1, 1"), xj_take(x, i, 1), xj_take_along_axis(in.v, i, 0),
                          xj_at_set(x, XJ_VALUES(i, one), one), xj_at_add(x, XJ_VALUES(xj_mod(i, one)), in.v),
                          xj_dynamic_slice(x, XJ_VALUES(one, start), XJ_SHAPE(1, 2)),
                          xj_dynamic_update_slice(in.v, xj_index(in.v, ":2"), XJ_VALUES(start))),
                "x.at[i, 1:].max(0.5), x[::-1, 1], x[:, i], v[i], x.at[i, 1].set(1), x.at[i % 1].add(v),"
                "dynamic_slice(x, (1, i[0]), (1, 2)), dynamic_update_slice(v, v[:2], (i[0],))");
}

TEST(constants_and_draws_are_those_of_xir) {
    xj_graph *g = new_inputs().g;
    xj_value key = xj_random_key(g, UINT64_MAX);
    assert_same(
        XJ_VALUES(xj_constant(g, XJ_I16, XJ_SHAPE(2), (int16_t[]){-3, 7}),
                  xj_zeros(g, XJ_DTYPE_DEFAULT, XJ_SCALAR_SHAPE), xj_ones(g, XJ_U8, XJ_SHAPE(2)),
                  xj_arange(g, XJ_F64, 3), xj_eye(g, XJ_DTYPE_DEFAULT, 2), xj_random_split(key, 3),
                  xj_random_fold_in(key, xj_rank(g)), xj_random_bits(key, XJ_U8, XJ_SHAPE(3)),
                  xj_random_normal(key, XJ_F32, XJ_SHAPE(3)), xj_random_randint(key, XJ_SHAPE(3), -5, 9),
                  xj_random_bernoulli(key, xj_scalar(g, 0.3), XJ_SHAPE(9)), xj_random_permutation(key, 5),
                  xj_all_gather(xj_all_reduce(xj_world_size(g), "max"))),
        "array([-3, 7], i16), 0.0, ones(2, u8), arange(3, dtype=f64), eye(2), [("
        "random.split(k, 3), random.fold_in(k, 0), random.bits(k, (3,), u8), random.normal(k, (3,)),"
        "random.randint(k, (3,), -5, 9), random.bernoulli(k, 0.3, (9,)), random.permutation(k, 5)"
        ") for k in [random.key(-1)]], array([1])");
}

TEST(a_policy_holds_until_it_is_popped) {
    Inputs in = new_inputs();
    assert_ok(xj_push_precision(in.g, XJ_PRECISION_BF16));
    assert_ok(xj_push_math(in.g, XJ_MATH_STRICT));
    assert_ok(xj_push_compute(in.g, XJ_DTYPE_DEFAULT));
    xj_value rough = xj_dot(in.x, in.v);
    for (int depth = 3; depth; depth--) assert_ok(xj_pop_policy(in.g));
    assert_same(XJ_VALUES(rough, xj_dot(in.x, in.v)), "dot(x, v, precision='bf16'), x @ v");
    assert_error(xj_pop_policy(in.g), XJ_INVALID_ARGUMENT, "no policy's scope is open");
}

TEST(derivatives_need_no_callback) {
    Inputs in = new_inputs();
    xj_value hidden = xj_matmul(in.x, in.v), y = xj_tanh(hidden), loss = xj_sum(y, XJ_ALL_AXES, false), d[6];
    assert_ok(xj_grad(loss, XJ_VALUES(in.x, in.v), d));
    assert_ok(xj_grad(loss, XJ_VALUES(hidden), d + 2));
    assert_ok(xj_vjp(XJ_VALUES(y), XJ_VALUES(hidden), XJ_VALUES(in.v), d + 3));
    assert_ok(xj_jvp(XJ_VALUES(y), XJ_VALUES(in.v), XJ_VALUES(in.v), d + 4));
    assert_ok(xj_grad(xj_index(d[2], "0"), XJ_VALUES(hidden), d + 5));
    assert_same((xj_values){d, 6},
                "grad(lambda x, v: sum(tanh(x @ v)), (0, 1))(x, v), vmap(grad(tanh))(x @ v),"
                "vjp(lambda v: tanh(x @ v), v)[1](x @ v), jvp(lambda v: tanh(x @ v), (v,), (v,))[1],"
                "grad(lambda h: vmap(grad(tanh))(h)[0])(x @ v)");
}

TEST(equal_constants_have_gradients_of_their_own) {
    xj_graph *g = new_graph();
    xj_value a = xj_full(g, XJ_F32, XJ_SCALAR_SHAPE, 3), b = xj_full(g, XJ_F32, XJ_SCALAR_SHAPE, 3), d[2];
    assert_ok(xj_grad(xj_add(xj_mul(a, xj_scalar(g, 3)), b), XJ_VALUES(a, b), d));
    Outputs got = run_values(test_device("interp"), (xj_values){d, 2});
    assert_true(output_at(&got.at[0], 0) == 3 && output_at(&got.at[1], 0) == 1);
}

/* Each of these takes the outer value `v` as its user pointer. */
static void scale(const xj_value *args, xj_value *results, void *v) {
    results[0] = xj_mul(args[0], *(xj_value *)v);
}
static void shift(const xj_value *args, xj_value *results, void *v) {
    results[0] = xj_add(args[0], *(xj_value *)v);
}
static void is_small(const xj_value *args, xj_value *results, void *v) {
    results[0] = xj_all(xj_lt(args[0], xj_exp(*(xj_value *)v)), XJ_ALL_AXES, false);
}
static void descend(const xj_value *args, xj_value *results, void *v) {
    xj_value loss = xj_dot(xj_square(args[1]), *(xj_value *)v), slope;
    xj_grad(loss, XJ_VALUES(args[1]), &slope);
    results[0] = xj_sub(args[1], xj_mul(slope, args[0]));
}
static void accumulate(const xj_value *args, xj_value *results, void *v) {
    results[0] = xj_add(args[0], xj_dot(args[1], *(xj_value *)v));
    results[1] = args[0];
}

TEST(callbacks_may_use_outer_values) {
    Inputs in = new_inputs();
    xj_value r[6], zero = xj_int(in.g, 0);
    assert_ok(xj_vmap(scale, &in.v, XJ_VALUES(in.x), r, 1));
    assert_ok(xj_cond(xj_index(in.i, "0"), scale, shift, &in.v, XJ_VALUES(in.x), r + 1, 1));
    assert_ok(xj_while_loop(is_small, shift, &in.v, XJ_VALUES(in.x), r + 2));
    assert_ok(xj_fori_loop(zero, xj_int(in.g, 3), descend, &in.v, XJ_VALUES(in.v), r + 3));
    assert_ok(xj_scan(accumulate, &in.v, XJ_VALUES(zero), XJ_VALUES(in.x), 3, r + 4, 2));
    assert_same((xj_values){r, 6},
                "x * v, where(i[0], x * v, x + v), while_loop(lambda a: all(a < exp(v)), lambda a: a + v, x),"
                "fori_loop(0, 3, lambda t, a: a - grad(lambda a: square(a) @ v)(a) * t, v),"
                "scan(lambda c, row: (c + row @ v, c), 0, x)");
}

static int add_and_count(const void *const *operands, void *const *results, void *calls) {
    const float *pair = operands[0];
    *(float *)results[0] = pair[0] + pair[1];
    *(int32_t *)results[1] = ++*(int *)calls;
    return 0;
}

TEST_ON_DEVICES(a_custom_call_runs_between_kernels) {
    xj_graph *g = new_graph();
    int calls = 0;
    xj_value r[2], pair = xj_square(xj_constant(g, XJ_F32, XJ_SHAPE(2), (float[]){3, 4}));
    assert_ok(xj_custom_call(g, "add", add_and_count, &calls, XJ_VALUES(pair), (xj_dtype[]){XJ_F32, XJ_I32},
                             (xj_shape[]){XJ_SCALAR_SHAPE, XJ_SCALAR_SHAPE}, r, 2));
    Outputs got = run_values(device, XJ_VALUES(xj_sqrt(r[0]), r[1]));
    assert_true(output_at(&got.at[0], 0) == 5 && output_at(&got.at[1], 0) == 1);
}

TEST(compiling_reports_the_first_failure_with_its_operands) {
    Inputs in = new_inputs();
    xj_value bad = xj_tanh(xj_add(in.x, in.i));
    xj_sum(in.x, XJ_AXES(7), false);
    assert_int_equal(xj_value_dtype(bad), XJ_DTYPE_DEFAULT);
    assert_int_equal(xj_value_shape(in.x).dims[1], 4);
    assert_int_equal(xj_output(in.g, "y", bad), XJ_INVALID_PROGRAM);
    xj_program *program;
    assert_error(xj_compile(in.g, test_device("interp"), NULL, &program), XJ_INVALID_PROGRAM,
                 "add(f32[3, 4], i32[2]): cannot broadcast");
}

static void leak(const xj_value *args, xj_value *results, void *kept) {
    *(xj_value *)kept = results[0] = args[0];
}
static void forget(const xj_value *args, xj_value *results, void *kept) {
    *(xj_value *)kept = results ? args[0] : args[1];
}

#define assert_refused(statement, message_part)             \
    do {                                                    \
        Inputs in = new_inputs();                           \
        statement;                                          \
        assert_int_not_equal(xj_graph_status(in.g), XJ_OK); \
        assert_contains(xj_last_error(), message_part);     \
    } while (0)

TEST(misuse_is_an_error_and_never_a_crash) {
    xj_value r[2];
    assert_refused(xj_add(in.x, new_inputs().x), "another graph");
    assert_refused(xj_add(in.x, (xj_value){0}), "never set");
    assert_refused(xj_add((xj_value){0}, in.x), "never set");
    assert_refused(xj_input(in.g, "x", XJ_F32, XJ_SHAPE(1)), "two inputs are named x");
    assert_refused(xj_input(in.g, NULL, XJ_F32, XJ_SHAPE(1)), "name must be a string");
    assert_refused(xj_input(in.g, "y", XJ_F32, XJ_SHAPE(-1)), "negative extent");
    assert_refused(xj_zeros(in.g, XJ_F32, (xj_shape){.rank = 99}), "limit of 16");
    assert_refused(xj_constant(in.g, XJ_F32, XJ_SHAPE(1), NULL), "NULL");
    assert_refused(xj_call(in.g, "var", XJ_VALUES(in.x), "axis=", r, 1), "var(f32[3, 4])");
    assert_refused(xj_call(in.g, "top_k", XJ_VALUES(in.x), "2", r, 1), "2 results, not 1");
    assert_refused(xj_grad(in.v, XJ_VALUES(in.v), r), "needs a float scalar, not f32[4]");
    assert_refused(xj_call(in.g, "sin", ((xj_values){&in.x, -1}), NULL, r, 1), "out of range");
    assert_refused(xj_vmap(NULL, NULL, XJ_VALUES(in.x), r, 1), "function is NULL");
    assert_refused(xj_vmap(forget, r + 1, XJ_VALUES(in.x), r, 1), "did not set results[0]");
    assert_refused(xj_vmap(scale, &in.i, XJ_VALUES(in.x), r, 1), "mul(f32[4], i32[2])");
    assert_refused((xj_vmap(leak, r + 1, XJ_VALUES(in.x), r, 1), xj_exp(r[1])), "that has ended");
    assert_error(xj_output(NULL, "y", xj_exp(xj_scalar(NULL, 1))), XJ_INVALID_ARGUMENT, "NULL");
}

TEST(any_allocation_may_fail_while_building) {
    long successes = 0;
    for (bool failed = true; failed; successes++) {
        heap_fail_after(successes);
        xj_graph *g = xj_graph_new();
        xj_value v = xj_input(g, "v", XJ_F32, XJ_SHAPE(4)), y;
        xj_fori_loop(xj_int(g, 0), xj_int(g, 3), descend, &v, XJ_VALUES(xj_index(v, "::-1")), &y);
        xj_status status = xj_output(g, "y", y);
        failed = heap_stop_failing();
        if (g) assert_int_equal(status, failed ? XJ_OUT_OF_MEMORY : XJ_OK);
        xj_graph_free(g);
    }
    assert_true(successes > 3);
}

TEST(a_newer_header_fails_the_graph) {
    xj_graph *g = xj_graph_new_versioned(XJ_VERSION + 100);
    arena_defer(test_arena(), free_graph, g);
    assert_error(xj_output(g, "y", xj_scalar(g, 1)), XJ_VERSION_MISMATCH, "update");
}

TEST(the_macros_are_clean_cxx17) {
    static const char source[] =
        "#include <xjit.h>\n"
        "int main() {\n"
        "    xj_graph *g = xj_graph_new();\n"
        "    xj_value x = xj_input(g, \"x\", XJ_F32, XJ_SHAPE(2, sizeof g)), y;\n"
        "    auto total = [](const xj_value *a, xj_value *r, void *) { *r = xj_sum(*a, XJ_ALL_AXES, false); "
        "};\n"
        "    xj_vmap(total, nullptr, XJ_VALUES(xj_stack(XJ_VALUES(x, x), 1)), &y, 1);\n"
        "    xj_call(g, \"ones\", XJ_NO_VALUES, \"3\", &x, 1);\n"
        "    return xj_value_shape(xj_max(xj_outer(x, y), XJ_AXES(0), false)).dims[0];\n"
        "}\n";
    if (IS_SANITIZED) skip_because("a plain program cannot load a sanitized library");
    temp_file("user.cpp", source, strlen(source));
    CommandResult result = run_command("command -v c++ || exit 77; build='%s'; c++ -std=c++17 -pedantic "
                                       "-Wall -Wextra -Werror -I'%s' user.cpp "
                                       "-L\"$build\" -lxjit -Wl,-rpath,\"$build\" && ./a.out",
                                       built_path(""), project_path("include"));
    if (result.status == 77) skip_because("there is no C++ compiler");
    assert_string_equal(result.err, "");
    assert_int_equal(result.status, 2);
}

TEST(the_small_examples_run) {
    assert_string_equal(run_command("XJIT_DEVICE=cpu '%s'", built_path("examples/fit_line")).out,
                        "y = 2.000 x + 1.000\n");
    assert_contains(run_command("xjit run -d cpu '%s'", project_path("examples/slogdet.xir")).out,
                    "logdet: f32 = 4.00177");
    assert_contains(run_command("xjit run -d cpu '%s'", project_path("examples/einsum.xir")).out,
                    "[[[72.176");
}
