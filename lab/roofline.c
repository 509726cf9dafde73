/* Measuring a device's limits, each with a small program that is bound by nothing else. */
#include "ir/build.h"
#include "lab/trial.h"

#include <math.h>

/* The stream is larger than any cache. There are enough independent chains to hide an fma's latency. */
enum { STREAM_ELEMENTS = 1 << 26, CHAINS = 12, CHAIN_LENGTH = 48 };
enum { CPU_CHAIN_ELEMENTS = 1 << 19, GPU_CHAIN_ELEMENTS = 1 << 24 };
enum { CPU_PRODUCT_SIZE = 1536, GPU_PRODUCT_SIZE = 4096 };
static const double seconds_for_each = 0.1;

static double least_seconds(Graph *g, Id result, xj_device *device) {
    graph_output(g, "y", result);
    Arena *scratch = arena_new(g->arena);
    Trial trial = trial_compile(scratch, g, device, NULL);
    trial_bind(&trial, NULL);
    double ms = trial_time(&trial, seconds_for_each).least_ms;
    arena_free(scratch);
    return ms / 1000;
}

static double stream_rate(Graph *g, xj_device *device) {
    Id x = graph_input(g, "x", (Type){XJ_F32, XJ_SHAPE(STREAM_ELEMENTS)});
    return 2.0 * STREAM_ELEMENTS * sizeof(float) / least_seconds(g, ir_op(g, OP_NEG, x), device);
}

static double multiply_add_rate(Graph *g, xj_device *device) {
    int64_t count = device->target.gpu ? GPU_CHAIN_ELEMENTS : CPU_CHAIN_ELEMENTS;
    Id x = graph_input(g, "x", (Type){XJ_F32, XJ_SHAPE(count)}), chains[CHAINS];
    for (int i = 0; i < CHAINS; i++) chains[i] = ir_full_like(g, x, i + 2);
    for (int step = 0; step < CHAIN_LENGTH; step++)
        for (int i = 0; i < CHAINS; i++) chains[i] = ir_op(g, OP_FMA, chains[i], x, x);
    Id sum = chains[0];
    for (int i = 1; i < CHAINS; i++) sum = ir_op(g, OP_ADD, sum, chains[i]);
    return 2.0 * CHAINS * CHAIN_LENGTH * (double)count / least_seconds(g, sum, device);
}

static double product_rate(Graph *g, xj_device *device, DType dtype) {
    int64_t size = device->target.gpu ? GPU_PRODUCT_SIZE : CPU_PRODUCT_SIZE;
    Type matrix = {dtype, XJ_SHAPE(size, size)};
    Id a = graph_input(g, "a", matrix), b = graph_input(g, "b", matrix);
    return 2.0 * (double)(size * size * size) / least_seconds(g, ir_dot(g, a, b), device);
}

Limits measure_limits(Arena *arena, xj_device *device) {
    Limits limits = {stream_rate(graph_new(arena), device)};
    limits.flops = multiply_add_rate(graph_new(arena), device);
    if (!device->target.gpu)
        limits.flops = fmax(limits.flops, product_rate(graph_new(arena), device, XJ_F32));
    if (device->target.gpu && !policy_is_emulated(&device->target, (Policy){XJ_PRECISION_BF16}))
        limits.tensor_flops = product_rate(graph_new(arena), device, XJ_BF16);
    return limits;
}
