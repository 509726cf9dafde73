/* Checks a sample on a device against the reference, and shrinks one that fails. */
#include "ir/interpret.h"
#include "ir/transform.h"
#include "jit/compile.h"
#include "runtime/device.h"
#include "tests/support/random_graph.h"

#include <inttypes.h>
#include <math.h>

static void *new_array(Arena *arena, Type type) {
    return arena_alloc(arena, shape_size(&type.shape), dtype_bytes(type.dtype));
}

static void check(xj_status status) {
    if (status) fail_again(status);
}

void **interpret_sample(Arena *arena, Sample sample) {
    const Graph *g = sample.graph;
    void **outputs = NEW(arena, void *, g->outputs.count);
    for (int i = 0; i < g->outputs.count; i++) outputs[i] = new_array(arena, type_of(g, g->outputs.at[i].id));
    check(interpret(g, sample.inputs, outputs, NULL));
    return outputs;
}

const char *first_difference(Arena *arena, Type type, const void *got, const void *expected) {
    for (int64_t i = 0, count = shape_size(&type.shape); i < count; i++) {
        Bits a = bits_load(type.dtype, got, i), b = bits_load(type.dtype, expected, i);
        if (a == b) continue;
        double x = bits_as_real(type.dtype, a), y = bits_as_real(type.dtype, b);
        if (!isnan(x) || !isnan(y))
            return arena_printf(arena, "element %" PRId64 " of %s is %.17g, not %.17g", i,
                                type_text(type.dtype, &type.shape).at, x, y);
    }
    return NULL;
}

static void free_array(void *slot) { xj_array_free(*(xj_array **)slot); }
static void free_program(void *program) { xj_program_free(program); }

void **run_sample(Arena *arena, Sample sample, xj_device *device, xj_fusion fusion) {
    const Graph *g = sample.graph;
    xj_compile_options options = {.size = sizeof options, .fusion = fusion, .no_cache = true};
    xj_program *program = NULL;
    check(program_compile(g, device, &options, &program));
    arena_defer(arena, free_program, program);
    xj_array **inputs = NEW(arena, xj_array *, g->inputs.count + g->outputs.count),
             **outputs = inputs + g->inputs.count;
    for (int i = 0; i < g->inputs.count + g->outputs.count; i++) arena_defer(arena, free_array, &inputs[i]);
    for (int i = 0; i < g->inputs.count; i++) {
        Type type = type_of(g, g->inputs.at[i].id);
        check(xj_array_from_host(device, type.dtype, type.shape, new_array(arena, type), &inputs[i]));
    }
    /* With every fusion, outputs are written over the inputs that they fit. */
    xj_array **targets = NEW(arena, xj_array *, g->outputs.count);
    for (int i = 0, next = 0; i < g->outputs.count; i++) {
        Type type = type_of(g, g->outputs.at[i].id);
        for (int k = next; fusion == XJ_FUSION_FULL && !targets[i] && k < g->inputs.count; k++) {
            if (!type_equal(type, type_of(g, g->inputs.at[k].id))) continue;
            targets[i] = inputs[k];
            next = k + 1;
        }
        if (targets[i]) continue;
        check(xj_array_new(device, type.dtype, type.shape, &outputs[i]));
        targets[i] = outputs[i];
    }
    /* A second run is recorded. The first is on zeros, so as to leave no right answers in the scratch. */
    if (device->backend->record) check(xj_run(program, inputs, g->inputs.count, targets, g->outputs.count));
    for (int i = 0; i < g->inputs.count; i++)
        check(xj_array_write(inputs[i], sample.inputs[i], xj_array_bytes(inputs[i])));
    check(xj_run(program, inputs, g->inputs.count, targets, g->outputs.count));
    void **results = NEW(arena, void *, g->outputs.count);
    for (int i = 0; i < g->outputs.count; i++) {
        results[i] = new_array(arena, type_of(g, g->outputs.at[i].id));
        check(xj_array_to_host(targets[i], results[i], xj_array_bytes(targets[i])));
    }
    return results;
}

const char *sample_fault(Arena *arena, Sample sample, xj_device *device, xj_fusion fusion) {
    const Graph *g = sample.graph;
    Arena *scratch = arena_new(arena);
    const char *volatile fault = NULL;
    xj_status status;
    TRY(status) {
        void **expected = interpret_sample(scratch, sample),
             **got = run_sample(scratch, sample, device, fusion);
        for (int i = 0; !fault && i < g->outputs.count; i++) {
            const char *difference =
                first_difference(arena, type_of(g, g->outputs.at[i].id), got[i], expected[i]);
            if (difference) fault = arena_printf(arena, "%s: %s", g->outputs.at[i].name, difference);
        }
    }
    if (status) fault = arena_printf(arena, "%s", xj_last_error());
    arena_free(scratch);
    return fault;
}

/* ---- Shrinking. No change alters a value that is left, so sums stay exact. ---- */

/* The sample with other outputs, with node `cut` (if not 0) as an input that holds `value`, and with nothing
 * dead. */
static Sample edited(Arena *arena, Sample sample, Ids outputs, Id cut, const void *value) {
    const Graph *g = sample.graph;
    Graph *to = graph_new(arena);
    VEC(const void *) inputs = {0};
    bool *live = NEW(arena, bool, g->nodes.count);
    FOR_EACH(output, outputs) live[*output] = true;
    for (Id id = g->nodes.count - 1; id > 0; id--)
        for (int i = 0; live[id] && id != cut && i < node_at(g, id)->arg_count; i++)
            live[node_at(g, id)->args[i]] = true;
    Id *made = NEW(arena, Id, g->nodes.count);
    FOR_NODES(id, g) {
        const Node *node = node_at(g, id);
        if (!live[id]) continue;
        if (id == cut || node->op == OP_INPUT) {
            made[id] = graph_input(to, arena_printf(arena, "x%d", inputs.count), type_of(g, id));
            PUSH(arena, inputs, id == cut ? value : sample.inputs[node->attrs->index]);
            continue;
        }
        Id *args = NEW(arena, Id, node->arg_count);
        for (int i = 0; i < node->arg_count; i++) args[i] = made[node->args[i]];
        adopt_origin(to, node);
        made[id] = copy_node(to, g, id, args);
    }
    FOR_EACH(output, outputs) graph_output(to, arena_printf(arena, "y%d", to->outputs.count), made[*output]);
    return (Sample){to, inputs.at};
}

/* The outputs, with the one at `index` (if not -1) replaced by `with`, or dropped if that is 0. */
static Ids outputs_but(Arena *arena, const Graph *g, int index, Id with) {
    Ids outputs = {0};
    for (int i = 0; i < g->outputs.count; i++)
        if (i != index || with) PUSH(arena, outputs, i == index ? with : g->outputs.at[i].id);
    return outputs;
}

static bool is_array(const Graph *g, Id id) { return !has_several_results(node_at(g, id)->op); }

/* Tries fewer outputs, then earlier ones. Returns whether the sample shrank. */
static bool shrink_outputs(Arena *arena, Sample *sample, bool (*fails)(Sample, void *), void *context) {
    const Graph *g = sample->graph;
    for (int i = 0; i < g->outputs.count; i++) {
        const Node *node = node_at(g, g->outputs.at[i].id);
        for (int k = g->outputs.count > 1 ? -1 : 0; k < node->arg_count; k++) {
            if (k >= 0 && !is_array(g, node->args[k])) continue;
            Sample smaller =
                edited(arena, *sample, outputs_but(arena, g, i, k < 0 ? 0 : node->args[k]), 0, NULL);
            if (!fails(smaller, context)) continue;
            *sample = smaller;
            return true;
        }
    }
    return false;
}

Sample shrink_sample(Arena *arena, Sample sample, bool (*fails)(Sample, void *), void *context) {
    while (shrink_outputs(arena, &sample, fails, context)) continue;
    /* From the last node back, counted from the end, since a cut removes only earlier ones. */
    for (int back = 1; back < sample.graph->nodes.count; back++) {
        const Graph *g = sample.graph;
        Id cut = g->nodes.count - back;
        if (!is_array(g, cut) || node_at(g, cut)->arg_count == 0) continue;
        void *value = interpret_sample(arena, edited(arena, sample, (Ids){&cut, 1, 1}, 0, NULL))[0];
        Sample smaller = edited(arena, sample, outputs_but(arena, g, -1, 0), cut, value);
        if (fails(smaller, context)) sample = smaller;
    }
    while (shrink_outputs(arena, &sample, fails, context)) continue;
    return sample;
}
