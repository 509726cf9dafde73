/* The compiler's pipeline, from a traced graph to a plan. */
#include <stdlib.h>

#include "codegen/pipeline/pipeline.h"

#include "codegen/dot/methods.h"
#include "codegen/fusion/fuse.h"
#include "codegen/linalg/small.h"
#include "codegen/loops/loops.h"
#include "codegen/ordered/ordered.h"
#include "codegen/passes/passes.h"
#include "codegen/pipeline/control.h"
#include "ir/transform.h"

static const Graph *verified(const Graph *g) {
#ifndef NDEBUG
    graph_verify(g);
#endif
    return g;
}

const Graph *plan_optimize(Arena *arena, const Graph *g, const xj_compile_options *options,
                           const Target *target) {
    g = verified(bind_platform(arena, g, target));
    g = verified(apply_policies(arena, g, (Policy){options->precision, options->math, options->compute}));
    g = verified(lower_linalg(arena, g, target));
    g = verified(lower_precision(arena, g));
    g = verified(simplify(arena, g));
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

static void plan_node(Planner *p, const Graph *g, Id id, BufferId *buffers) {
    const Node *node = node_at(g, id);
    BufferId *operands = NEW(p->arena, BufferId, node->arg_count);
    for (int i = 0; i < node->arg_count; i++) operands[i] = stored_buffer(p, g, buffers, node->args[i]);

    buffers[id] = new_results(p, g, id);
    BufferId *results = NEW(p->arena, BufferId, result_count(g, id));
    bool empty = true;
    for (int i = 0; i < result_count(g, id); i++) {
        results[i] = buffers[id] + i;
        empty &= !result_bytes(g, id, i);
    }

    Stored stored = {g, id, operands, results};
    OpClass class = op_class(node->op);
    if (class == CLASS_CONTROL) plan_control(p, &stored);
    if (class == CLASS_CALL) plan_call(p, &stored);
    if (class == CLASS_ORDERED && !empty) plan_ordered(p, &stored);
    if (class == CLASS_LINALG && !empty) plan_linalg(p, &stored);
}

static int compare_ints(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

static Step origin_of(Arena *arena, const Graph *g, const Group *group) {
    Step origin = {.graph = g, .node = group->node, .nodes = group->nodes};
    if (!origin.nodes.count) PUSH(arena, origin.nodes, group->node);

    int count = origin.nodes.count;
    int *lines = origin.lines.at = NEW(arena, int, count);
    for (int i = 0; i < count; i++) lines[i] = node_at(g, origin.nodes.at[i])->at.line;
    qsort(lines, count, sizeof *lines, compare_ints);
    for (int i = 0, previous = 0; i < count; i++)
        if (lines[i] != previous) previous = lines[origin.lines.count++] = lines[i];
    return origin;
}

static Kernel *with_buffers(Arena *arena, const Kernel *k, const BufferId *buffers) {
    Copier c = copier_new(k, kernel_new(arena));
    c.buffers = buffers;
    copier_keep_axes(&c);
    return copy_kernel(&c);
}

/* `buffers` is indexed by node, and holds one for each that is read or written. */
static void plan_fused(Planner *p, const Group *group, const BufferId *buffers) {
    Arena *arena = arena_new(p->arena);
    Kernel *k = with_buffers(arena, group->kernel, buffers);
    if (group->scores)
        plan_attention(p, with_buffers(arena, group->scores, buffers), k);
    else if (kernel_find(k, VALUE_DOT))
        plan_dot(p, k);
    else
        plan_loops(p, k);
    arena_free(arena);
}

static void plan_group(Planner *p, const Graph *g, const Group *group, BufferId *buffers) {
    p->origin = origin_of(p->arena, g, group);
    FOR_EACH(read, group->reads) stored_buffer(p, g, buffers, *read);
    switch (group->kind) {
    case GROUP_ALIAS: buffers[group->node] = buffers[group->reads.at[0]]; break;
    case GROUP_NODE: plan_node(p, g, group->node, buffers); break;
    case GROUP_KERNEL:
        FOR_EACH(write, group->writes) buffers[*write] = new_results(p, g, *write);
        plan_fused(p, group, buffers);
    }
}

typedef struct {
    const Group *group;
    int lateness;
} Scheduled;

static int compare_scheduled(const void *left, const void *right) {
    const Scheduled *a = left;
    const Scheduled *b = right;
    return a->lateness != b->lateness ? a->lateness - b->lateness : (int)(a->group - b->group);
}

/* A carry needs no copy if its next value comes after the last use of the present one. So the kernels that
 * only give next values go last, and among them those that read the fewest carries, such as counters. */
static Scheduled *schedule(Arena *arena, const Graph *g, const Fusion *fusion, int carries) {
    enum { PRESENT = 1, NEXT = 2, READ = 4 };
    int *roles = NEW(arena, int, g->nodes.count);
    for (int i = 0; i < carries; i++) {
        roles[g->inputs.at[i].id] |= PRESENT;
        roles[g->outputs.at[i].id] |= NEXT;
    }
    Scheduled *order = NEW(arena, Scheduled, fusion->groups.count);
    for (int i = fusion->groups.count - 1; i >= 0; i--) {
        const Group *group = &fusion->groups.at[i];
        int written = 0;
        int lateness = carries + 1;
        FOR_EACH(write, group->writes) written |= roles[*write];
        FOR_EACH(read, group->reads) {
            lateness -= roles[*read] & PRESENT;
            roles[*read] |= READ;
        }
        order[i] = (Scheduled){group, group->kind == GROUP_KERNEL && written == NEXT ? lateness : 0};
    }
    qsort(order, fusion->groups.count, sizeof *order, compare_scheduled);
    return order;
}

void plan_graph(Planner *p, const Graph *g, int carries, const BufferId *inputs, BufferId *outputs) {
    Step outer = p->origin;
    BufferId *buffers = NEW(p->arena, BufferId, g->nodes.count);
    for (int i = 0; i < g->inputs.count; i++) buffers[g->inputs.at[i].id] = inputs[i];

    Fusion fusion = fuse(p->arena, g, p->fusion, p->target);
    FOR_EACH(cut, fusion.cuts) PUSH(p->arena, p->plan->cuts, (PlanCut){g, *cut});
    const Scheduled *order = schedule(p->arena, g, &fusion, carries);
    for (int i = 0; i < fusion.groups.count; i++) plan_group(p, g, order[i].group, buffers);

    for (int i = 0; i < g->outputs.count; i++) outputs[i] = stored_buffer(p, g, buffers, g->outputs.at[i].id);
    p->origin = outer;
}

Plan *plan_of_ports(Arena *arena, const Graph *g) {
    Plan *plan = NEW(arena, Plan, 1);
    FOR_EACH(port, g->inputs) PUSH(arena, plan->inputs, (PlanPort){port->name, type_of(g, port->id), 0});
    FOR_EACH(port, g->outputs) PUSH(arena, plan->outputs, (PlanPort){port->name, type_of(g, port->id), 0});
    return plan;
}

Plan *plan_make(Arena *arena, const Graph *g, xj_fusion fusion, const Target *target) {
    Planner p = {.arena = arena,
                 .target = target,
                 .fusion = fusion ? fusion : XJ_FUSION_FULL,
                 .plan = plan_of_ports(arena, g),
                 .constants.arena = arena};
    PUSH(arena, p.values, (Lifetime){0});

    BufferId *inputs = NEW(arena, BufferId, g->inputs.count);
    BufferId *outputs = NEW(arena, BufferId, g->outputs.count);
    for (int i = 0; i < g->inputs.count; i++)
        inputs[i] = plan_buffer(&p, (Buffer){HOME_INPUT, i, result_bytes(g, g->inputs.at[i].id, 0)});
    plan_graph(&p, g, 0, inputs, outputs);
    for (int i = 0; i < g->outputs.count; i++) {
        Buffer port = {HOME_OUTPUT, i, result_bytes(g, g->outputs.at[i].id, 0)};
        plan_copy(&p, plan_buffer(&p, port), outputs[i]);
    }
    plan_lay_out(&p);
    p.plan->constants = (Bytes){p.constants.at, p.constants.length};
    return p.plan;
}
