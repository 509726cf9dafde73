/* Arrays whose values are known while tracing, as NumPy's and JAX's eager ones are: np.cumsum(sizes). */
#include "frontend/object.h"
#include "ir/interpret.h"

/* Bound the work, and the depth of the recursion. */
enum { MAX_KNOWN_NODES = 200, MAX_KNOWN_ELEMENTS = 1 << 12 };

/* The node's elements; NULL if they come of an input, or of too much work. */
static const void *compute(Arena *arena, const Graph *g, Id id, Map *known) {
    const Node *node = node_at(g, id);
    const void *found = *(const void **)map_slot(arena, known, &id, sizeof id);
    bool is_plain = is_fusible_op(node->op) || op_class(node->op) == CLASS_ORDERED;
    if (found || !is_plain || node->op == OP_INPUT || node->op == OP_ON_GPU || involves_complex(g, node) ||
        known->count > MAX_KNOWN_NODES || shape_size(node->shape) > MAX_KNOWN_ELEMENTS)
        return found;
    const void **operands = NEW(arena, const void *, node->arg_count);
    for (int i = 0; i < node->arg_count; i++)
        if (!(operands[i] = compute(arena, g, node->args[i], known))) return NULL;
    void *result = NEW(arena, Bits, shape_size(node->shape) + 1);
    interpret_node(arena, g, id, operands, result);
    return *(const void **)map_slot(arena, known, &id, sizeof id) = result;
}

static Object element(DType dtype, const void *elements, int64_t index) {
    Bits bits = bits_load(dtype, elements, index);
    if (is_float(dtype)) return object_float(bits_as_real(dtype, bits));
    return dtype == XJ_BOOL ? object_bool(bits)
                            : object_int(is_signed(dtype) ? (Integer)bits_as_int(dtype, bits) : bits);
}

Object static_if_known(Object x) {
    if (!is_array(x) || shape_of(x.graph, x.id)->rank > 1) return x;
    Arena *arena = x.graph->arena;
    Type type = type_of(x.graph, x.id);
    const void *elements = compute(arena, x.graph, x.id, &(Map){0});
    if (!elements || !type.shape.rank) return elements ? element(type.dtype, elements, 0) : x;
    Items *items = NEW(arena, Items, 1);
    for (int64_t i = 0; i < type.shape.dims[0]; i++) PUSH(arena, *items, element(type.dtype, elements, i));
    return (Object){.kind = KIND_LIST, .items = items};
}
