/* What bears on how and where a program runs: policies, barriers and ranks. */
#include "frontend/library.h"

#include <string.h>

static Object policy_object(xj_status parsed, Policy policy) {
    if (parsed) fail_again(XJ_INVALID_PROGRAM);
    return (Object){.kind = KIND_POLICY, .policy = policy};
}

static BODY(precision) {
    Policy policy = {0};
    xj_status parsed = xj_precision_parse(args[0].string, &policy.precision);
    return policy_object(parsed, policy);
}

static BODY(math) {
    Policy policy = {0};
    xj_status parsed = xj_math_parse(args[0].string, &policy.math);
    return policy_object(parsed, policy);
}

static BODY(compute) {
    Policy policy = {0};
    const char *name =
        args[0].kind == KIND_STRING ? args[0].string : xj_dtype_name(as_dtype(args[0], "a compute type"));
    xj_status parsed = xj_compute_parse(name, &policy.compute);
    return policy_object(parsed, policy);
}

static BODY(fusion) {
    Policy policy = {0};
    xj_status parsed = xj_fusion_parse(args[0].string, &policy.fusion);
    return policy_object(parsed, policy);
}

static BODY(named_scope) { return (Object){.kind = KIND_SCOPE, .string = args[0].string}; }

/* Applies an op of one operand to each leaf of a tree. */
static Object mark(GraphBuilder *b, const Object *args, int op) {
    Items leaves = tree_leaves(b, args[0]);
    FOR_EACH(leaf, leaves) *leaf = array_view(b, *leaf, ir_op(b->ir, op, array_id(b, *leaf)));
    return tree_rebuild(b, args[0], leaves.at);
}

/* All the leaves of a tree travel in one call. */
static BODY(all_reduce) {
    Combine combine = combine_named(args[1].string);
    if (combine != COMBINE_SUM && combine != COMBINE_PROD && combine != COMBINE_MIN && combine != COMBINE_MAX)
        fail_argument(args[1], "all_reduce's op", "sum, prod, min or max");
    Items leaves = tree_leaves(b, args[0]);
    if (!leaves.count) return args[0];
    Id call =
        graph_add(b->ir, OP_ALL_REDUCE, array_ids(b, leaves).at, leaves.count, &(Attrs){.combine = combine});
    for (int i = 0; i < leaves.count; i++)
        leaves.at[i] = array_view(b, leaves.at[i], ir_result(b->ir, call, i));
    return tree_rebuild(b, args[0], leaves.at);
}

static BODY(all_gather) {
    Items leaves = tree_leaves(b, args[0]);
    Attrs attrs = {.length = builder_world_size(b)};
    FOR_EACH(leaf, leaves)
        *leaf = array_view(b, *leaf, graph_add(b->ir, OP_ALL_GATHER, (Id[]){array_id(b, *leaf)}, 1, &attrs));
    return tree_rebuild(b, args[0], leaves.at);
}

static BODY(rank) { return array_typed(b, graph_add(b->ir, OP_RANK, NULL, 0, NULL), true); }
static BODY(world_size) { return object_int(builder_world_size(b)); }

const Function scope_functions[] = {
    {"precision", "name: str", precision, 0},
    {"math", "name: str", math, 0},
    {"compute", "dtype", compute, 0},
    {"fusion", "level: str", fusion, 0},
    {"named_scope", "name: str", named_scope, 0},
    {"barrier", "x", mark, OP_BARRIER},
    {"stop_gradient", "x", mark, OP_STOP_GRADIENT},
    {"all_reduce", "x, op: str='sum'", all_reduce, 0},
    {"all_gather", "x", all_gather, 0},
    {"rank", "", rank, 0},
    {"world_size", "", world_size, 0},
    {0},
};
