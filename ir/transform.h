/* Graph-to-graph passes and transforms. Each is a loop over the nodes; only sub-graphs recurse. */
#pragma once

#include "ir/build.h"

/* Builds in `to` what stands for node `id` of `from`, whose operands are now `args`. */
typedef Id (*Rule)(Graph *to, const Graph *from, Id id, const Id *args, void *context);

/* Rebuilds in `to` the nodes of `from` that its outputs or effects need, with `inputs` for its inputs, and
 * sets `outputs`. New nodes take the policy and location of the node in hand. A NULL rule copies. */
void replay(Graph *to, const Graph *from, const Id *inputs, Id *outputs, Rule rule, void *context);

/* A new graph in `arena`, with the same ports, made by `replay`. Sub-graphs are rewritten likewise: the
 * rule meets a control node whose attributes already hold the new ones. */
Graph *rewrite(Arena *arena, const Graph *g, Rule rule, void *context);

/* What a rule returns for a node that it leaves alone. */
Id copy_node(Graph *to, const Graph *from, Id id, const Id *args);

/* Stamps the nodes that `to` makes next with the policy and location of this one. */
void adopt_origin(Graph *to, const Node *node);

/* Adds to `to` an input for each of `like`'s, and returns them. */
Id *copy_inputs(Graph *to, const Graph *like);

/* A copy without what no output or effect needs: nodes, and the results and operands of control nodes. */
Graph *prune(Arena *arena, const Graph *g);

/* Folds, merges views, and drops dead nodes and stop_gradient. Every value keeps its bits. */
Graph *simplify(Arena *arena, const Graph *g);

/* The transforms apply a closed graph `f` to values of `g`, one for each input. A tangent or cotangent
 * of 0 is zero, both given and returned. */
void ir_jvp(Graph *g, const Graph *f, const Id *inputs, const Id *tangents, Id *outputs, Id *output_tangents);

/* ir_vjp sets the cotangents of the inputs that are `wanted`. ir_primal gives the outputs that go with them,
 * and the two share their nodes. */
void ir_primal(Graph *g, const Graph *f, const Id *inputs, const bool *wanted, Id *outputs);
void ir_vjp(Graph *g, const Graph *f, const Id *inputs, const bool *wanted, const Id *output_cotangents,
            Id *cotangents);

/* Inputs that are `mapped` have a leading axis of `size`; so have the outputs that it marks. */
void ir_vmap(Graph *g, const Graph *f, int64_t size, const Id *inputs, const bool *mapped, Id *outputs,
             bool *outputs_mapped);
