/* Derivatives that the user defines, from C; and what a checkpoint saves. JAX's forms are in test_modules.py.
 */
#include "tests/harness/programs.h"

#include <math.h>

static int exponential(const void *const *operands, void *const *results, void *unused) {
    (void)unused;
    *(float *)results[0] = expf(*(const float *)operands[0]);
    return 0;
}

static void call_exp(const xj_value *args, xj_value *results, void *unused) {
    xj_custom_call(args[0].graph, "exp", exponential, unused, (xj_values){args, 1}, &(xj_dtype){XJ_F32},
                   &XJ_SCALAR_SHAPE, results, 1);
}

/* Takes the result, the change and x. It is twice what it should be, to show that it is used. */
static void twice_the_result(const xj_value *args, xj_value *results, void *unused) {
    (void)unused;
    results[0] = xj_mul(xj_add(args[0], args[0]), args[1]);
}

static void with_jvp(const xj_value *args, xj_value *results, void *unused) {
    xj_custom_jvp(call_exp, twice_the_result, unused, (xj_values){args, 1}, results, 1);
}

static void with_vjp(const xj_value *args, xj_value *results, void *unused) {
    xj_custom_vjp(call_exp, twice_the_result, unused, (xj_values){args, 1}, results, 1);
}

TEST_ON_DEVICES(a_c_function_takes_its_rule_to_any_order) {
    for (int reverse = 0; reverse < 2; reverse++) {
        xj_graph *g = xj_graph_new();
        xj_value x = xj_input(g, "x", XJ_F32, XJ_SHAPE(2)), y;
        xj_vmap(reverse ? with_vjp : with_jvp, NULL, (xj_values){&x, 1}, &y, 1);
        for (int order = 0; order < 3; order++)
            xj_grad(xj_sum(y, XJ_ALL_AXES, false), (xj_values){&x, 1}, &y);
        xj_output(g, "third", y);
        Outputs got = run_with(device, compile_graph(device, g, NULL), (const void *[]){(float[]){0, 1}});
        check_values(got, (double[]){8, 8 * M_E}, 2, 1e-6, __FILE__, __LINE__);
        xj_graph_free(g);
    }
}

static double scratch_bytes(const char *wrapper) {
    xj_graph *g =
        load_xir(arena_printf(test_arena(),
                              "def block(x, w):\n"
                              "    for _ in range(8): x = tanh(x @ w)\n"
                              "    return x\n"
                              "def loss(w, x):\n"
                              "    for _ in range(8): x = %s(block)(x, w)\n"
                              "    return x.sum()\n"
                              "def main(w: f32[64, 64], x: f32[4096, 64]): return grad(loss)(w, x)\n",
                              wrapper));
    xj_report *report = NULL;
    assert_ok(xj_explain_for_target(g, "host", NULL, &report));
    double bytes = xj_report_number(report, "scratch_bytes");
    xj_report_free(report);
    return bytes;
}

TEST(a_checkpoint_keeps_only_its_inputs_for_the_way_back) {
    assert_true(scratch_bytes("checkpoint") < 0.4 * scratch_bytes("jit"));
}
