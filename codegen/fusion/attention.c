/* Finding dot, softmax, dot. The scores and the weights are first marked to be stored, which has the fuser
 * make three kernels of known form. Then the three become one group, and neither array exists after all. */
#include "codegen/fusion/attention.h"

#include <math.h>

#include "codegen/dot/methods.h"
#include "ir/build.h"

static int64_t row_length(const Graph *g, Id id) {
    const Shape *shape = shape_of(g, id);
    return shape->rank ? shape->dims[shape->rank - 1] : 1;
}

/* The node under any reshapes and changes of float type. */
static Id beneath(const Graph *g, Id id) {
    for (const Node *n = node_at(g, id);; n = node_at(g, id = n->args[0]))
        if (n->op != OP_RESHAPE && !(n->op == OP_CONVERT && is_float(dtype_of(g, n->args[0])))) return id;
}

/* Whether a broadcast only repeats each element where it is. */
static bool repeats_in_place(const Graph *g, const Node *n) {
    const Shape *operand = shape_of(g, n->args[0]);
    int end = 0;
    for (int i = 0; i < operand->rank; i++)
        if (operand->dims[i] > 1) end = (int)n->attrs->axes.dims[i] + 1;
    Shape leading = shape_range(n->shape, 0, end);
    return shape_size(&leading) == shape_size(operand);
}

static bool is_minus_infinity(const Graph *g, Id id) {
    Bits bits;
    return ir_is_splat(g, id, &bits) && bits_as_real(dtype_of(g, id), bits) == -INFINITY;
}

/* Whether each element of `id` joins its own row of `x`, where rows have `length` elements. */
static bool is_row_reduction(const Graph *g, Id id, Combine combine, Id x, int64_t length) {
    const Node *n = node_at(g, beneath(g, id));
    for (;;) {
        if (n->op == OP_MAX && is_minus_infinity(g, n->args[0]))
            id = n->args[1];
        else if (n->op == OP_MAX ? is_minus_infinity(g, n->args[1])
                                 : n->op == OP_BROADCAST && repeats_in_place(g, n))
            id = n->args[0];
        else
            break;
        n = node_at(g, beneath(g, id));
    }
    if (n->op != OP_REDUCE || n->attrs->combine != combine || beneath(g, n->args[0]) != x) return false;
    return n->attrs->axes.dims[0] == shape_of(g, n->args[0])->rank - 1 && row_length(g, n->args[0]) == length;
}

/* If `weights` is exp(x - max(x)) / sum(exp(x - max(x))) along its rows, x; else 0. */
static Id softmax_operand(const Graph *g, Id weights, int64_t length) {
    const Node *quotient = node_at(g, beneath(g, weights));
    if (quotient->op != OP_DIV) return 0;
    Id power = beneath(g, quotient->args[0]);
    if (node_at(g, power)->op != OP_EXP ||
        !is_row_reduction(g, quotient->args[1], COMBINE_SUM, power, length))
        return 0;
    const Node *difference = node_at(g, beneath(g, node_at(g, power)->args[0]));
    if (difference->op != OP_SUB) return 0;
    Id x = beneath(g, difference->args[0]);
    if (!is_row_reduction(g, difference->args[1], COMBINE_MAX, x, length)) return 0;
    return difference->args[0]; /* with its conversions, which may round */
}

static Dot outline(const Graph *g, Id id, int epilogue_cost) {
    const Node *n = node_at(g, id);
    int64_t rows = n->shape->dims[n->shape->rank - 2], columns = row_length(g, id);
    return (Dot){.batch = shape_size(n->shape) / (rows * columns),
                 .m = rows,
                 .n = columns,
                 .k = row_length(g, n->args[0]),
                 .operand = dtype_of(g, n->args[0]),
                 .accumulator = accumulator_dtype(n->dtype),
                 .precision = n->policy.precision,
                 .epilogue_cost = epilogue_cost};
}

Attentions attention_mark(Fuser *f) {
    const Graph *g = f->graph;
    Attentions found = {0};
    if (f->level != XJ_FUSION_FULL && f->level != XJ_FUSION_DEFAULT) return found;
    FOR_NODES(id, g) {
        if (!is_tiled_dot(f, id)) continue;
        Dot second = outline(g, id, 0);
        Id weights = under_reshapes(g, node_at(g, id)->args[0]);
        Id scores = softmax_operand(g, weights, second.k);
        if (scores) scores = under_reshapes(g, scores);
        if (!scores || f->facts[weights].uses > 1 || !f->facts[scores].anchor ||
            !is_tiled_dot(f, f->facts[scores].anchor))
            continue;

        Dot first = outline(g, f->facts[scores].anchor, f->facts[scores].cost);
        if (first.m != second.m || first.n != second.k || !attention_streams(f->target, &first, &second))
            continue;
        f->facts[scores].needed = f->facts[weights].needed = true;
        PUSH(f->arena, found, (Attention){scores, weights});
    }
    return found;
}

/* ---- Merging ---- */

/* Who touches a stored node. */
typedef struct {
    Group *writer, *reader;
    int readers;
    bool streamed;
} Traffic;

/* Whether an index runs through [batch, m, `last`] in order. */
static bool is_dense(const Kernel *k, Index index, int last) {
    int64_t size = 1;
    for (int i = 0, axes[] = {last, DOT_M, DOT_BATCH}; i < COUNT_OF(axes); size *= k->extents[axes[i++]])
        if (k->extents[axes[i]] > 1 && index_factor(k, index, axes[i]) != size) return false;
    return index_enumerates(k, index, size);
}

static bool only_stores_scores(const Group *group) {
    return group && group->kind == GROUP_KERNEL && !group->scores && group->writes.count == 1 &&
           kernel_find(group->kernel, VALUE_DOT) &&
           is_dense(group->kernel, group->kernel->stores.at[0].index, DOT_N);
}

static bool multiplies_weights(const Group *group, Id weights) {
    const Kernel *k = group->kernel;
    Ref dot = group->kind == GROUP_KERNEL ? kernel_find(k, VALUE_DOT) : 0;
    if (!dot) return false;
    const Value *left = value_at(k, value_at(k, dot)->args[LHS]);
    return left->kind == VALUE_LOAD && left->buffer == (BufferId)weights && is_dense(k, left->args[0], DOT_K);
}

static void merge(Arena *arena, Group *first, Group *softmax, Group *second, Id weights) {
    Ids reads = first->reads, nodes = first->nodes;
    FOR_EACH(id, second->reads) {
        bool known = *id == weights;
        FOR_EACH(other, first->reads) known |= *other == *id;
        if (!known) PUSH(arena, reads, *id);
    }
    FOR_EACH(id, softmax->nodes) PUSH(arena, nodes, *id);
    FOR_EACH(id, second->nodes) PUSH(arena, nodes, *id);
    second->reads = reads;
    second->nodes = nodes;
    second->scores = first->kernel;
    first->node = softmax->node = 0;
}

void attention_merge(const Fuser *f, Arena *arena, Attentions found, Fusion *fusion) {
    if (!found.count) return;
    Traffic *traffic = NEW(f->arena, Traffic, f->graph->nodes.count);
    FOR_EACH(output, f->graph->outputs) traffic[output->id].readers++;
    FOR_EACH(group, fusion->groups) {
        FOR_EACH(id, group->writes) traffic[*id].writer = group;
        FOR_EACH(id, group->reads) {
            traffic[*id].readers += traffic[*id].reader != group;
            traffic[*id].reader = group;
        }
    }
    FOR_EACH(a, found) {
        Traffic *scores = &traffic[a->scores], *weights = &traffic[a->weights];
        Group *softmax = weights->writer;
        if (scores->readers != 1 || weights->readers != 1 || scores->reader != softmax ||
            softmax->writes.count != 1)
            continue;
        if (!only_stores_scores(scores->writer) || !multiplies_weights(weights->reader, a->weights)) continue;
        merge(arena, scores->writer, softmax, weights->reader, a->weights);
        scores->streamed = weights->streamed = true;
    }

    Fusion kept = {0};
    FOR_EACH(group, fusion->groups)
        if (group->node) PUSH(arena, kept.groups, *group);
    FOR_EACH(cut, fusion->cuts)
        if (!traffic[cut->node].streamed) PUSH(arena, kept.cuts, *cut);
    *fusion = kept;
}
