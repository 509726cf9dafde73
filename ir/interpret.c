/* Runs a graph node by node, freeing each array after its last use. */
#include "ir/interpret.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    Arena *arena;
    const Outside *outside;
    Map frames; /* by graph */
} Interpreter;

/* A graph's arrays. A sub-graph keeps its frame from one iteration to the next. */
typedef struct {
    const Graph *g;
    Id *last_use;          /* 0 for a dead node; past the end for an output */
    int *first_array;      /* each node's place in `arrays`, where it has one for each result */
    void **arrays;         /* on the heap, or NULL; but inputs and constants are borrowed */
    const void **operands; /* of the node in hand */
} Activation;

static bool is_borrowed(const Node *node) { return node->op == OP_INPUT || node->op == OP_CONSTANT; }
static int64_t bytes_of(Type type) { return type_bytes(type.dtype, &type.shape); }

static void copy_bytes(void *to, const void *from, int64_t bytes) {
    if (bytes) memmove(to, from, bytes);
}

static void release_node(Activation *frame, Id id) {
    for (int i = frame->first_array[id]; i < frame->first_array[id + 1]; i++) {
        if (!is_borrowed(node_at(frame->g, id))) free(frame->arrays[i]);
        frame->arrays[i] = NULL;
    }
}

static void release_frame(void *frame) {
    FOR_NODES(id, ((Activation *)frame)->g) release_node(frame, id);
}

static Activation *frame_for(Interpreter *in, const Graph *g) {
    void **slot = (void **)map_slot(in->arena, &in->frames, &g, sizeof(Subgraph));
    if (*slot) return *slot;
    Activation *frame = *slot = NEW(in->arena, Activation, 1);
    const bool *live = graph_live(in->arena, g);
    int max_operands = 0;
    frame->g = g;
    frame->last_use = NEW(in->arena, Id, g->nodes.count);
    frame->first_array = NEW(in->arena, int, g->nodes.count + 1);
    FOR_NODES(id, g) {
        const Node *node = node_at(g, id);
        frame->first_array[id + 1] = frame->first_array[id] + result_count(g, id);
        if (!live[id]) continue;
        frame->last_use[id] = id;
        for (int i = 0; i < node->arg_count; i++) frame->last_use[node->args[i]] = id;
        max_operands = MAX(max_operands, node->arg_count);
    }
    FOR_EACH(output, g->outputs) frame->last_use[output->id] = g->nodes.count;
    frame->arrays = NEW(in->arena, void *, frame->first_array[g->nodes.count]);
    frame->operands = NEW(in->arena, const void *, max_operands);
    arena_defer(in->arena, release_frame, frame);
    return frame;
}

static void run_graph(Interpreter *in, const Graph *g, const void *const *inputs, void *const *outputs);

/* The carries live in the node's results. */
static void run_loop(Interpreter *in, const Activation *frame, Id id, void *const *results) {
    const Node *node = node_at(frame->g, id);
    const Attrs *attrs = node->attrs;
    const Graph *body = attrs->body;
    Arena *scratch = arena_new(in->arena);
    const void **inputs = NEW(scratch, const void *, node->arg_count);
    void **outputs = NEW(scratch, void *, body->outputs.count);
    for (int i = 0; i < node->arg_count; i++) inputs[i] = frame->operands[i];
    for (int i = 0; i < attrs->carries; i++) {
        copy_bytes(results[i], inputs[i], bytes_of(type_of(frame->g, node->args[i])));
        inputs[i] = outputs[i] = results[i];
    }
    for (int64_t iteration = 0;; iteration++) {
        bool again = iteration < attrs->length;
        if (attrs->test) run_graph(in, attrs->test, inputs, (void *[]){&again});
        if (!again) break;
        int64_t row = attrs->reverse ? attrs->length - 1 - iteration : iteration;
        for (int i = attrs->carries; i < attrs->carries + attrs->scanned; i++)
            inputs[i] =
                (const char *)frame->operands[i] + row * bytes_of(type_of(body, body->inputs.at[i].id));
        for (int i = attrs->carries; i < body->outputs.count; i++)
            outputs[i] = (char *)results[i] + row * bytes_of(type_of(body, body->outputs.at[i].id));
        run_graph(in, body, inputs, outputs);
    }
    arena_free(scratch);
}

static void run_call(Interpreter *in, const Activation *frame, Id id, void *const *results) {
    const Graph *g = frame->g;
    const Node *node = node_at(g, id);
    if (!in->outside || !in->outside->call)
        fail(XJ_UNSUPPORTED, "%s needs a device to run on", op_info[node->op].name);
    Arena *scratch = arena_new(in->arena);
    int count = result_count(g, id);
    Type *types = NEW(scratch, Type, node->arg_count + count);
    for (int i = 0; i < node->arg_count; i++) types[i] = type_of(g, node->args[i]);
    for (int i = 0; i < count; i++) types[node->arg_count + i] = result_type(g, id, i);
    Call call = {node->op, node->attrs, node->arg_count, count, types, types + node->arg_count};
    fail_unless_ok(in->outside->call(in->outside->user, &call, frame->operands, results));
    arena_free(scratch);
}

static void run_node(Interpreter *in, Activation *frame, Id id) {
    const Graph *g = frame->g;
    const Node *node = node_at(g, id);
    void **results = &frame->arrays[frame->first_array[id]];
    for (int i = 0; i < node->arg_count; i++)
        frame->operands[i] = frame->arrays[frame->first_array[node->args[i]] +
                                           (node->op == OP_RESULT ? node->attrs->index : 0)];
    for (int i = 0; i < result_count(g, id); i++) {
        results[i] = heap_alloc_aligned(MAX(bytes_of(result_type(g, id, i)), 1));
        if (!results[i]) fail_again(XJ_OUT_OF_MEMORY);
    }
    switch (op_class(node->op)) {
    case CLASS_MARK: copy_bytes(results[0], frame->operands[0], bytes_of(type_of(g, id))); break;
    case CLASS_LINALG:
    case CLASS_CALL: run_call(in, frame, id, results); break;
    case CLASS_CONTROL:
        if (node->op != OP_COND)
            run_loop(in, frame, id, results);
        else
            run_graph(in, *(const bool *)frame->operands[0] ? node->attrs->body : node->attrs->otherwise,
                      frame->operands + 1, results);
        break;
    default: interpret_node(in->arena, g, id, frame->operands, results[0]);
    }
}

static void check_interrupt(const Outside *outside) {
    if (outside && outside->interrupted && outside->interrupted(outside->user))
        fail(XJ_INTERRUPTED, "the run was interrupted");
}

/* An input that is also an output is set aside first, as another output may be written over it. */
static void write_outputs(Interpreter *in, Activation *frame, void *const *outputs) {
    const Graph *g = frame->g;
    Arena *scratch = NULL;
    FOR_EACH(input, g->inputs) {
        int64_t bytes = bytes_of(type_of(g, input->id));
        if (frame->last_use[input->id] != (Id)g->nodes.count || !bytes) continue;
        if (!scratch) scratch = arena_new(in->arena);
        void **array = &frame->arrays[frame->first_array[input->id]];
        *array = arena_copy(scratch, *array, bytes);
    }
    for (int i = 0; i < g->outputs.count; i++) {
        Id id = g->outputs.at[i].id;
        copy_bytes(outputs[i], frame->arrays[frame->first_array[id]], bytes_of(type_of(g, id)));
    }
    FOR_EACH(output, g->outputs) release_node(frame, output->id);
    arena_free(scratch);
}

static void run_graph(Interpreter *in, const Graph *g, const void *const *inputs, void *const *outputs) {
    Activation *frame = frame_for(in, g);
    check_interrupt(in->outside);
    FOR_NODES(id, g) {
        const Node *node = node_at(g, id);
        if (!frame->last_use[id]) continue;
        if (is_borrowed(node)) {
            const void *array = node->op == OP_INPUT ? inputs[node->attrs->index] : node->attrs->data;
            frame->arrays[frame->first_array[id]] = (void *)array;
            continue;
        }
        check_interrupt(in->outside);
        run_node(in, frame, id);
        for (int i = 0; i < node->arg_count; i++)
            if (frame->last_use[node->args[i]] == id) release_node(frame, node->args[i]);
        if (frame->last_use[id] == id) release_node(frame, id);
    }
    write_outputs(in, frame, outputs);
}

xj_status interpret(const Graph *g, const void *const *inputs, void *const *outputs, const Outside *outside) {
    xj_status status;
    TRY_IN_ARENA(status, arena)
        run_graph(&(Interpreter){.arena = arena, .outside = outside}, g, inputs, outputs);
    return status;
}
