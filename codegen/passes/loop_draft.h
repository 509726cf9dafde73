/* What the passes over loops share: a loop under construction. It starts with the ports of the old one, and
 * more may be added in any order. */
#pragma once

#include "codegen/passes/passes.h"

typedef enum { PORT_CARRY, PORT_ROW, PORT_CONSTANT, PORT_KINDS } PortKind;

typedef struct {
    Id outside, inside;
    Id next; /* of a carry */
} LoopPort;

typedef struct {
    Arena *scratch;
    const Graph *from; /* that holds the old loop */
    const Node *loop;  /* the old one, whose sub-graphs have been through the pass */
    const Graph *old;  /* its body */
    const int *uses;   /* by node of `old` */
    const Id *args;    /* its operands, in `g` */

    Id *made;    /* by node of `old`: the pass sets what stands for it in `body`. Inputs are set already */
    Id *results; /* what stands for each of the old loop's. Closing sets them, and the pass may change them */
    Id *replaced; /* by node of `from`: it may set what stands for later nodes too */

    Graph *g, *body;
    VEC(LoopPort) ports[PORT_KINDS];
    Ids stacked;
    Id test; /* of a while; in the body too */
    bool reverse;
    Id node; /* once closed */
} LoopDraft;

/* Calls `rebuild` for each scan and while that has no effects, the innermost first. A loop whose draft it
 * does not close stays as it was. Unused ports are left to `prune`, so a pass may add them freely. */
const Graph *rebuild_loops(Arena *arena, const Graph *g, void (*rebuild)(LoopDraft *));

static inline PortKind port_kind(const Attrs *attrs, int operand) {
    return operand < attrs->carries                    ? PORT_CARRY
           : operand < attrs->carries + attrs->scanned ? PORT_ROW
                                                       : PORT_CONSTANT;
}

/* Adds an operand, and returns what the body sees of it. */
Id draft_input(LoopDraft *l, PortKind kind, Id outside);

/* Adds a row of ys, and returns its number. */
int draft_stack(LoopDraft *l, Id inside);

/* Adds the loop to `g`, with the outputs of the old one as `made` has them. */
void draft_close(LoopDraft *l);

static inline Id draft_carried(const LoopDraft *l, int carry) { return ir_result(l->g, l->node, carry); }
static inline Id draft_stacked(const LoopDraft *l, int stack) {
    return draft_carried(l, l->ports[PORT_CARRY].count + stack);
}

/* Copies a node, with made[operand] for each operand. */
Id copy_through(Graph *to, const Graph *from, Id id, const Id *made);

/* ---- totals.c: the two spellings of a sum over a scan's iterations ---- */

/* If the old loop's carry starts at 0, is only added to, and has no other use: what the body adds. Else 0. */
Id term_of_total(const LoopDraft *l, int carry);

/* A node that sums a stack of ys over its rows, perhaps through transposes and conversions, and is its only
 * user. */
typedef struct {
    Id reduce;      /* in `from`; 0 if there is none */
    Shape order;    /* of the stack's axes, as the reduce sees them */
    DType rounding; /* the narrowest type on the way */
} StackSum;

StackSum *find_stack_sums(const LoopDraft *l); /* by result of the old loop */
void replace_stack_sum(const LoopDraft *l, StackSum sum, Id total);
