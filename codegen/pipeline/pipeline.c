/* The compiler's pipeline, from a traced graph to a plan. */
#include "codegen/pipeline/pipeline.h"

#include "codegen/dot/methods.h"
#include "codegen/fft/fft.h"
#include "codegen/fusion/attention.h"
#include "codegen/fusion/fuse.h"
#include "codegen/linalg/small.h"
#include "codegen/linalg/tiny.h"
#include "codegen/loops/loops.h"
#include "codegen/ordered/ordered.h"
#include "codegen/passes/passes.h"
#include "codegen/plan/draft.h"

static const Graph *verified(const Graph *g) {
#ifndef NDEBUG
    graph_verify(g);
#endif
    return g;
}

/* A gradient's forward loop may stack an invariant, which its backward loop can hoist only once that is
 * known. */
static const Graph *optimize_loops(Arena *arena, const Graph *g) {
    g = verified(hoist_invariants(arena, simplify(arena, g)));
    g = verified(find_rows(arena, g));
    g = verified(hoist_invariants(arena, g));
    g = verified(batch_products(arena, g));
    return verified(carry_totals(arena, g));
}

const Graph *plan_optimize(Arena *arena, const Graph *g, const xj_compile_options *options,
                           const Target *target) {
    g = verified(bind_platform(arena, g, target));
    g = verified(lower_convolutions(arena, g));
    g = verified(lower_complex(arena, g));
    g = verified(apply_policies(arena, g, (Policy){options->precision, options->math, options->compute}));
    g = verified(lower_formats(arena, g, options->rounding_seed));
    g = verified(lower_f8(arena, g, target));
    if (graph_has(g, is_loop)) g = optimize_loops(arena, g);
    g = verified(lower_linalg(arena, g, target));
    g = verified(lower_fft(arena, g));
    g = verified(lower_complex(arena, g)); /* again, for what the passes since have made */
    g = verified(lower_precision(arena, g));
    if (target) g = verified(lower_scatters(arena, g));
    g = verified(simplify(arena, g));
    if (graph_has(g, is_loop)) g = verified(hoist_invariants(arena, g));
    return verified(merge_collectives(arena, g));
}

static int64_t result_bytes(const Graph *g, Id id, int index) {
    Type type = result_type(g, id, index);
    return type_bytes(type.dtype, &type.shape);
}

/* Gives buffers to a node's results, and returns the first. The others follow it. */
static BufferId new_results(Planner *p, const Graph *g, Id id) {
    BufferId first = p->values.count;
    for (int i = 0; i < result_count(g, id); i++) plan_temporary(p, result_bytes(g, id, i));
    return first;
}

/* Where a stored node is. Those that no group writes get their buffers here. */
static BufferId stored_buffer(Planner *p, const Graph *g, BufferId *buffers, Id id) {
    if (buffers[id]) return buffers[id];
    const Node *node = node_at(g, id);
    int64_t bytes = result_bytes(g, id, 0);
    if (!bytes) return buffers[id] = plan_temporary(p, 0);
    if (node->op == OP_CONSTANT) return buffers[id] = plan_constant(p, node->attrs->data, bytes);
    REQUIRE(node->op == OP_RESULT && buffers[node->args[0]]);
    return buffers[id] = buffers[node->args[0]] + node->attrs->index;
}

/* `id` is an argsort, or the gather that puts its operand in order. */
static void plan_sorting(Planner *p, const Graph *g, Id id, const BufferId *buffers) {
    bool gathers = node_at(g, id)->op == OP_GATHER;
    const Node *argsort = node_at(g, gathers ? node_at(g, id)->args[1] : id),
               *x = node_at(g, argsort->args[0]);
    int64_t length = x->shape->dims[x->shape->rank - 1];
    plan_sort(p, &(Sort){buffers[argsort->args[0]], gathers ? 0 : buffers[id], gathers ? buffers[id] : 0,
                         x->dtype, shape_size(x->shape) / length, length, argsort->attrs->length,
                         argsort->attrs->reverse});
}

static void plan_ordered(Planner *p, const Graph *g, const Group *group, const BufferId *buffers) {
    const Node *node = node_at(g, group->node);
    Kernel *k = group->kernel ? kernel_with_buffers(p->arena, group->kernel, buffers) : NULL;
    if (node->op == OP_SCATTER)
        plan_scatter(p, g, group->node, k, buffers[node->args[0]], buffers[node->args[3]]);
    else if (streams_scores(node->op))
        plan_attention(p, k, node->op == OP_ATTENTION);
    else if (node->op == OP_CUMULATIVE)
        plan_cumulative(p, node->attrs, k);
    else
        plan_sorting(p, g, group->node, buffers);
}

static void plan_node(Planner *p, const Graph *g, Id id, const BufferId *buffers) {
    const Node *node = node_at(g, id);
    BufferId *operands = NEW(p->arena, BufferId, node->arg_count);
    BufferId *results = NEW(p->arena, BufferId, result_count(g, id));
    for (int i = 0; i < node->arg_count; i++) operands[i] = buffers[node->args[i]];
    for (int i = 0; i < result_count(g, id); i++) results[i] = buffers[id] + i;

    Stored stored = {g, id, operands, results};
    OpClass class = op_class(node->op);
    if (class == CLASS_CONTROL) plan_control(p, &stored);
    if (class == CLASS_CALL) plan_call(p, &stored);
    if (node->op == OP_FFT) plan_fft(p, &stored);
    if (class == CLASS_LINALG) (p->collects ? collect_tiny_linalg : plan_linalg)(p, &stored);
}

static void set_origin(Planner *p, const Graph *g, const Group *group) {
    p->origin = (Origin){g, group->node, group->nodes, .scope = node_at(g, group->node)->at.scope};
    if (!group->nodes.count) PUSH(p->arena, p->origin.nodes, group->node);
    FOR_EACH(id, p->origin.nodes) {
        const Node *node = node_at(g, *id);
        if (node->op == OP_DOT) p->origin.scope = node->at.scope;
        plan_note_line(p, node->at.line);
    }
}

/* `buffers` is indexed by node, and holds one for each that is read or written. */
static void plan_fused(Planner *p, const Graph *g, const Group *group, const BufferId *buffers) {
    FOR_EACH(write, group->writes)
        if (node_at(g, *write)->op == OP_SCATTER)
            plan_copy(p, buffers[*write], buffers[node_at(g, *write)->args[0]]);
    if (p->collects) {
        plan_collect(p, kernel_with_buffers(p->arena, group->kernel, buffers));
        return;
    }
    Arena *arena = arena_new(p->arena);
    Kernel *k = kernel_with_buffers(arena, group->kernel, buffers);
    if (kernel_find(k, VALUE_DOT))
        plan_dot(p, k);
    else
        plan_loops(p, k);
    arena_free(arena);
}

static void plan_group(Planner *p, const Graph *g, const Group *group, BufferId *buffers) {
    set_origin(p, g, group);
    FOR_EACH(read, group->reads) stored_buffer(p, g, buffers, *read);
    FOR_EACH(write, group->writes) buffers[*write] = new_results(p, g, *write);
    switch (group->kind) {
    case GROUP_ALIAS: buffers[group->node] = buffers[group->reads.at[0]]; break;
    case GROUP_NODE: plan_node(p, g, group->node, buffers); break;
    case GROUP_ORDERED: plan_ordered(p, g, group, buffers); break;
    case GROUP_KERNEL: plan_fused(p, g, group, buffers); break;
    }
}

static bool is_collectable(const Graph *g, const Group *group) {
    if (node_at(g, group->node)->op == OP_REINTERPRET) return false; /* a team keeps an array by elements */
    if (group->kind != GROUP_NODE) return group->kind != GROUP_ORDERED;
    return op_class(node_at(g, group->node)->op) == CLASS_CONTROL || is_tiny_linalg(g, group->node);
}

void plan_graph(Planner *p, const Graph *g, int carries, const BufferId *inputs, BufferId *outputs) {
    Origin outer = p->origin;
    if (p->fusion >= XJ_FUSION_FULL) g = stream_attention(p->arena, g, p->target);
    BufferId *buffers = NEW(p->arena, BufferId, g->nodes.count);
    for (int i = 0; i < g->inputs.count; i++) buffers[g->inputs.at[i].id] = inputs[i];

    Fusion fusion = fuse(p->arena, g, p->fusion, p->target, plan_is_in_loop(p));
    FOR_EACH(cut, fusion.cuts) PUSH(p->arena, p->plan->cuts, (PlanCut){g, *cut});
    if (plan_is_in_loop(p)) schedule_for_updates(p->arena, g, &fusion, carries);
    FOR_EACH(group, fusion.groups) p->met_other_work |= p->collects && !is_collectable(g, group);
    if (p->met_other_work) fusion.groups.count = 0;
    FOR_EACH(group, fusion.groups) plan_group(p, g, group, buffers);

    for (int i = 0; i < g->outputs.count; i++) {
        Id id = g->outputs.at[i].id;
        outputs[i] =
            p->met_other_work ? plan_temporary(p, result_bytes(g, id, 0)) : stored_buffer(p, g, buffers, id);
    }
    p->origin = outer;
}

Plan *plan_of_ports(Arena *arena, const Graph *g) {
    Plan *plan = NEW(arena, Plan, 1);
    FOR_EACH(port, g->inputs) PUSH(arena, plan->inputs, (PlanPort){port->name, type_of(g, port->id), 0});
    FOR_EACH(port, g->outputs) PUSH(arena, plan->outputs, (PlanPort){port->name, type_of(g, port->id), 0});
    return plan;
}

Plan *plan_make(Arena *arena, const Graph *g, xj_fusion fusion, const Target *target) {
    Planner *p = planner_new(arena, plan_of_ports(arena, g), target, fusion ? fusion : XJ_FUSION_FULL);
    BufferId *inputs = NEW(arena, BufferId, g->inputs.count);
    BufferId *outputs = NEW(arena, BufferId, g->outputs.count);
    for (int i = 0; i < g->inputs.count; i++)
        inputs[i] = plan_buffer(p, (Buffer){HOME_INPUT, i, result_bytes(g, g->inputs.at[i].id, 0)});
    plan_graph(p, g, 0, inputs, outputs);
    for (int i = 0; i < g->outputs.count; i++) {
        Buffer port = {HOME_OUTPUT, i, result_bytes(g, g->outputs.at[i].id, 0)};
        plan_copy(p, plan_buffer(p, port), outputs[i]);
    }
    plan_merge_launches(p);
    plan_lay_out(p);
    p->plan->constants = (Bytes){p->constants.at, p->constants.length};
    return p->plan;
}
