/* The passes from graph to graph, in the order in which plan_optimize runs them. */
#pragma once

#include "ir/transform.h"
#include "runtime/target.h"

static inline bool is_loop(const Node *node) { return node->op == OP_SCAN || node->op == OP_WHILE; }

static inline bool is_all_zeros(const Graph *g, Id x) {
    Bits bits;
    return ir_is_splat(g, x, &bits) && !bits;
}

/* Makes a constant of each OP_ON_GPU. `target` is NULL for the interpreter. */
const Graph *bind_platform(Arena *arena, const Graph *g, const Target *target);

/* Makes products of convolutions. */
const Graph *lower_convolutions(Arena *arena, const Graph *g);

/* Computes with pairs of real arrays in place of complex ones. Only ports, transforms, linear algebra and
 * calls keep complex types, and they meet the rest through OP_REINTERPRET. */
const Graph *lower_complex(Arena *arena, const Graph *g);

/* Gives the program's policies to each node that inherits them, and retypes the f32 ops under a `compute`
 * type. Ports keep their types. */
Graph *apply_policies(Arena *arena, const Graph *g, Policy program);

bool takes_compute_type(const Node *node);
bool divides_by_count(const Graph *g, const Node *node); /* it is a mean, or its derivative */

/* Rounds to the formats that are no element type, and scales the operands of quantized dots. */
const Graph *lower_formats(Arena *arena, const Graph *g, uint64_t seed);

/* Leaves floats of eight bits only where they are converted or moved; or multiplied, if a policy allows the
 * target's tensor cores. */
const Graph *lower_f8(Arena *arena, const Graph *g, const Target *target);

/* The passes over loops. Each takes a simplified graph, and gives one. */
const Graph *find_rows(Arena *arena, const Graph *g);
const Graph *hoist_invariants(Arena *arena, const Graph *g);
const Graph *batch_products(Arena *arena, const Graph *g);
const Graph *carry_totals(Arena *arena, const Graph *g);

/* Leaves only such linear algebra as a generated kernel or a library routine does. `target` is NULL for the
 * interpreter, which takes library routines at every size. */
const Graph *lower_linalg(Arena *arena, const Graph *g, const Target *target);

/* Leaves only transforms whose lengths have small factors. */
const Graph *lower_fft(Arena *arena, const Graph *g);

/* Rounds the operands of each dot as its precision says, in ordinary nodes. What is left of the policy on a
 * dot only tells the GEMM generator which methods it may take: plain multiply-adds in the accumulator's type
 * are always right. */
Graph *lower_precision(Arena *arena, const Graph *g);

/* Reshapes each scatter of several windows to the form that its kernels take. */
const Graph *lower_scatters(Arena *arena, const Graph *g);

/* Makes one node, and so one message, of independent all_reduce nodes that combine alike. */
const Graph *merge_collectives(Arena *arena, const Graph *g);
