/* Fits a line to four points by gradient descent: builds one step, compiles it, and runs it in place. */
#include <stdio.h>
#include <xjit.h>

enum { POINTS = 4, STEPS = 500 };

static xj_graph *build_step(void) {
    static const float xs[POINTS] = {0, 1, 2, 3}, ys[POINTS] = {1, 3, 5, 7};
    xj_graph *g = xj_graph_new();
    xj_value line = xj_input(g, "line", XJ_F32, XJ_SHAPE(2));
    xj_value x = xj_constant(g, XJ_F32, XJ_SHAPE(POINTS), xs),
             y = xj_constant(g, XJ_F32, XJ_SHAPE(POINTS), ys);

    xj_value guess = xj_add(xj_mul(xj_index(line, "0"), x), xj_index(line, "1"));
    xj_value loss = xj_mean(xj_square(xj_sub(guess, y)), XJ_ALL_AXES, false), gradient;
    xj_grad(loss, XJ_VALUES(line), &gradient);
    xj_output(g, "next", xj_sub(line, xj_mul(gradient, xj_scalar(g, 0.1))));
    return g; /* xj_compile reports any mistake above */
}

int main(void) {
    xj_graph *g = build_step();
    xj_device *device = NULL;
    xj_program *program = NULL;
    xj_array *line = NULL;
    float fitted[2];

    bool failed = xj_device_open(NULL, &device) || xj_compile(g, device, NULL, &program) ||
                  xj_array_new(device, XJ_F32, XJ_SHAPE(2), &line);
    for (int step = 0; step < STEPS && !failed; step++) failed = xj_run(program, &line, 1, &line, 1);
    failed = failed || xj_array_to_host(line, fitted, sizeof fitted);
    if (failed)
        fprintf(stderr, "%s\n", xj_last_error());
    else
        printf("y = %.3f x + %.3f\n", fitted[0], fitted[1]);

    xj_array_free(line);
    xj_program_free(program);
    xj_device_close(device);
    xj_graph_free(g);
    return failed;
}
