/* The graphs that a study runs: with a policy for each site, and perhaps everything else in f64. */
#include "ir/transform.h"
#include "lab/study.h"

typedef struct {
    const Sites *sites;
    bool exact_elsewhere;
} Assignment;

static Graph *variant_of(Arena *arena, const Graph *from, const Assignment *assignment, bool keeps_ports);

/* Narrower floats are held as f32, which a compute type of f64 then widens. */
static DType held(const Assignment *assignment, DType dtype) {
    return assignment->exact_elsewhere && is_narrow(dtype) ? XJ_F32 : dtype;
}

static Id hold(const Assignment *assignment, Graph *g, Id x) {
    return dtype_of(g, x) ? ir_convert(g, x, held(assignment, dtype_of(g, x))) : x;
}

static Id assign(Graph *to, const Graph *from, Id id, const Id *args, void *context) {
    const Assignment *assignment = context;
    const Node *node = node_at(from, id);
    const Site *site = assignment->sites ? site_of(assignment->sites, node) : NULL;
    Policy own = node->policy;
    bool is_exact = assignment->exact_elsewhere && (!site || site->is_exact);
    /* A node that insists on f32, as a random draw does, keeps it. */
    if (is_exact)
        to->policy = (Policy){.compute = own.compute == XJ_F32 ? XJ_F32 : 0};
    else if (site)
        to->policy = policy_inherit(own, site->policy);

    Attrs attrs = *node->attrs;
    const Graph **inner[] = {&attrs.body, &attrs.test, &attrs.otherwise};
    for (int i = 0; i < COUNT_OF(inner); i++)
        if (*inner[i]) *inner[i] = variant_of(to->arena, *inner[i], assignment, false);
    bool needs_bits = node->op == OP_BITCAST || node->op == OP_REINTERPRET || node->op == OP_CONSTANT ||
                      op_class(node->op) == CLASS_CALL;
    bool keeps_types = needs_bits || (site && !is_exact);
    Id *operands = NEW(to->arena, Id, node->arg_count);
    for (int i = 0; i < node->arg_count; i++)
        operands[i] = keeps_types ? ir_convert(to, args[i], dtype_of(from, node->args[i])) : args[i];
    if (!keeps_types && attrs.dtype) attrs.dtype = held(assignment, attrs.dtype);
    return hold(assignment, to, graph_add(to, node->op, operands, node->arg_count, &attrs));
}

static Graph *variant_of(Arena *arena, const Graph *from, const Assignment *assignment, bool keeps_ports) {
    Graph *to = graph_new(arena);
    Id *inputs = NEW(arena, Id, from->inputs.count), *outputs = NEW(arena, Id, from->outputs.count);
    for (int i = 0; i < from->inputs.count; i++) {
        Type type = type_of(from, from->inputs.at[i].id);
        if (!keeps_ports) type.dtype = held(assignment, type.dtype);
        inputs[i] = hold(assignment, to, graph_input(to, from->inputs.at[i].name, type));
    }
    replay(to, from, inputs, outputs, assign, (void *)assignment);
    for (int i = 0; i < from->outputs.count; i++) {
        Port port = from->outputs.at[i];
        to->at = node_at(from, port.id)->at;
        graph_output(to, port.name,
                     keeps_ports ? ir_convert(to, outputs[i], dtype_of(from, port.id)) : outputs[i]);
    }
    return to;
}

const Graph *sites_apply(const Study *study, Arena *arena, const Sites *sites, bool exact_elsewhere) {
    return variant_of(arena, study->graph, &(Assignment){sites, exact_elsewhere}, true);
}
