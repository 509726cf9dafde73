/* The steps of a recording that may run at once. That none runs too soon is for random_graphs.c to find. */
#include "tests/harness/programs.h"
#include "tests/support/emulator.h"

static int forks_in(const char *result) {
    xj_device *device = test_device("emulated");
    const char *source = arena_printf(
        test_arena(), "def main(x: f32[64, 64], u: f32[64, 64], v: f32[64, 64]):\n    return %s\n", result);
    xj_program *program = compile_graph(device, load_xir(source), NULL);
    xj_array *inputs[3] = {0}, *output = NULL;
    assert_ok(xj_inputs_bind(NULL, program, inputs, 3));
    int before = emulator_forks();
    for (int run = 0; run < 2; run++) assert_ok(xj_run(program, inputs, 3, &output, 1));
    for (int i = 0; i < 3; i++) xj_array_free(inputs[i]);
    xj_array_free(output);
    return emulator_forks() - before;
}

TEST(independent_products_are_recorded_side_by_side) {
    assert_true(forks_in("(x @ x @ u @ u) @ (x @ x @ v @ v)") > 0);
    assert_int_equal(forks_in("cumsum(sort(cumsum(x, 0), 1), 0)"), 0);
}
