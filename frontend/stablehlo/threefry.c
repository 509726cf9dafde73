/* Finds JAX's generator, which it spells out as a loop or as a hundred lines. A function of that name is
 * reduced to what it does to one element, and taken for the primitive only if that is the same expression. */
#include "frontend/stablehlo/reader.h"
#include "ir/transform.h"

#include <string.h>

enum { WORDS = 4, GROUPS = 5 }; /* two of key and two of counter; groups of four rounds */

/* ---- One element of a graph ---- */

/* Whether a broadcast of `base`, less its axes of extent 1, lines it up as NumPy's rule would. */
static bool broadcasts_plainly(const Graph *g, const Node *broadcast, Id base) {
    const Shape *own = shape_of(g, base), *operand = shape_of(g, broadcast->args[0]);
    Shape axes = {0}, extents = {0};
    for (int i = 0; i < own->rank; i++) {
        if (own->dims[i] == 1) continue;
        shape_push(&axes, i + broadcast->shape->rank - own->rank);
        shape_push(&extents, own->dims[i]);
    }
    return shape_equal(&axes, &broadcast->attrs->axes) && shape_equal(&extents, operand);
}

static void unroll(Graph *to, const Graph *from, const Id *inputs, Id *outputs, bool in_loop);

/* The carries that a short loop ends with, or NULL. */
static Id *unroll_loop(Graph *to, const Node *scan, Id *args) {
    if (scan->attrs->length > GROUPS || scan->attrs->scanned ||
        scan->attrs->body->outputs.count != scan->attrs->carries)
        return NULL;
    for (int64_t i = 0; i < scan->attrs->length; i++) unroll(to, scan->attrs->body, args, args, true);
    return args;
}

/* A scalar that stands for each element of a node, a constant table as it is, or 0. */
static Id one_element(Graph *to, const Graph *from, Id id, const Id *args, const Id *made) {
    const Node *node = node_at(from, id);
    bool single = shape_size(node->shape) == 1, scalars = true;
    for (int i = 0; i < node->arg_count; i++) scalars &= !shape_of(to, args[i])->rank;
    if (node->op == OP_CONSTANT || (node->op == OP_SLICE && single && !scalars)) {
        Id copy = copy_node(to, from, id, args);
        return single ? ir_reshape(to, copy, XJ_SCALAR_SHAPE) : copy;
    }
    if (!scalars) return 0;
    if (is_elementwise(node->op)) return copy_node(to, from, id, args);
    if (node->op == OP_RESHAPE && single) return args[0];
    if (node->op != OP_BROADCAST) return 0;
    const Node *operand = node_at(from, node->args[0]);
    Id base = operand->op == OP_RESHAPE ? operand->args[0] : node->args[0];
    return broadcasts_plainly(from, node, base) && !shape_of(to, made[base])->rank ? made[base] : 0;
}

/* What cannot be followed becomes a new input, which equals nothing else. */
static void unroll(Graph *to, const Graph *from, const Id *inputs, Id *outputs, bool in_loop) {
    Id *made = NEW(to->arena, Id, from->nodes.count), **results = NEW(to->arena, Id *, from->nodes.count);
    FOR_NODES(id, from) {
        const Node *node = node_at(from, id);
        Id *args = NEW(to->arena, Id, node->arg_count);
        for (int i = 0; i < node->arg_count; i++) args[i] = made[node->args[i]];
        if (node->op == OP_INPUT)
            made[id] = inputs[node->attrs->index];
        else if (node->op == OP_RESULT && results[node->args[0]])
            made[id] = results[node->args[0]][node->attrs->index];
        else if (node->op == OP_SCAN && !in_loop)
            results[id] = unroll_loop(to, node, args);
        else
            made[id] = one_element(to, from, id, args, made);
        if (!made[id]) made[id] = graph_input(to, NULL, (Type){.dtype = node->dtype ?: XJ_BOOL});
    }
    for (int i = 0; i < from->outputs.count; i++) outputs[i] = made[from->outputs.at[i].id];
}

/* ---- The generator ---- */

/* Threefry-2x32, with its operations in JAX's order. */
static void spell_out(Graph *g, const Id *words, Id x[2]) {
    static const int rotations[2][4] = {{17, 29, 16, 24}, {13, 15, 26, 6}};
    Id parity = ir_op(g, OP_XOR, ir_op(g, OP_XOR, words[0], words[1]), ir_scalar(g, XJ_U32, 0x1BD11BDA));
    Id keys[] = {words[0], words[1], parity};
    for (int i = 0; i < 2; i++) x[i] = ir_op(g, OP_ADD, words[2 + i], keys[i]);
    for (int group = 1; group <= GROUPS; group++) {
        for (int round = 0; round < 4; round++) {
            int by = rotations[group % 2][round];
            Id rotated = ir_op(g, OP_OR, ir_op(g, OP_SHL, x[1], ir_scalar(g, XJ_U32, by)),
                               ir_op(g, OP_SHR, x[1], ir_scalar(g, XJ_U32, 32 - by)));
            x[0] = ir_op(g, OP_ADD, x[0], x[1]);
            x[1] = ir_op(g, OP_XOR, x[0], rotated);
        }
        for (int i = 0; i < 2; i++) x[i] = ir_op(g, OP_ADD, x[i], keys[(group + i) % 3]);
        x[1] = ir_op(g, OP_ADD, x[1], ir_scalar(g, XJ_U32, group));
    }
}

/* Equal expressions are one node, once their constants are folded. */
static bool computes_threefry(Arena *arena, const Graph *routine) {
    Graph *both = graph_new(arena);
    Id words[WORDS], results[4];
    for (int i = 0; i < WORDS; i++) words[i] = graph_input(both, NULL, (Type){.dtype = XJ_U32});
    unroll(both, routine, words, results, false);
    spell_out(both, words, results + 2);
    for (int i = 0; i < COUNT_OF(results); i++) graph_output(both, NULL, results[i]);
    const Port *outputs = simplify(arena, both)->outputs.at;
    return outputs[0].id == outputs[2].id && outputs[1].id == outputs[3].id;
}

bool calls_threefry(const Site *s, Func *routine) {
    static const char name[] = "threefry2x32";
    if (strncmp(routine->name, name, strlen(name)) != 0 || s->in_count != WORDS || s->out_count != 2)
        return false;
    for (int i = 0; i < WORDS; i++)
        if (dtype_of(s->g, s->in[i]) != XJ_U32) return false;
    if (routine->identity) return routine->identity == THREEFRY;

    routine->identity = NOT_THREEFRY;
    Id inputs[WORDS], results[2];
    builder_open(s->b);
    for (int i = 0; i < WORDS; i++) inputs[i] = graph_input(s->b->ir, NULL, type_of(s->g, s->in[i]));
    run_routine(*s->run, routine, inputs, WORDS, results);
    for (int i = 0; i < 2; i++) graph_output(s->b->ir, NULL, results[i]);
    Arena *scratch = arena_new(s->arena);
    if (computes_threefry(scratch, builder_close(s->b).graph)) routine->identity = THREEFRY;
    arena_free(scratch);
    return routine->identity == THREEFRY;
}

Id translate_threefry(Site *s) {
    site_expect(s, WORDS, 2);
    Id words[WORDS];
    for (int i = 0; i < WORDS; i++) words[i] = ir_broadcast_to(s->g, s->in[i], site_result(s).shape);
    s->out[1] = graph_add(s->g, OP_THREEFRY1, words, WORDS, NULL);
    return graph_add(s->g, OP_THREEFRY0, words, WORDS, NULL);
}
