/* Builds a graph from parsed StableHLO: functions are inlined, and each operation has a translation. */
#pragma once

#include "frontend/stablehlo/module.h"

/* What reading an export for one of its platforms shows. */
typedef struct {
    int count;     /* of the platforms, as far as its branches tell */
    bool cpu, gpu; /* whether this one is JAX's "cpu", or its "cuda" */
} Platform;

/* One run of a routine. */
typedef struct {
    Load *load;
    const Module *module;
    const Func *routine;
    Arena *arena;
    Object *values;
    int *steps;         /* taken so far, by all runs */
    Map *rows;          /* the translation of each name that they have met */
    Platform *platform; /* NULL unless the module is an export for several */
    int scope;          /* of its call */
} Run;

/* `results` has room for all that it returns. */
void run_routine(Run run, const Func *routine, const Id *arguments, int count, Id *results);

/* Likewise for the main routine of an export for several platforms. It supplies the first argument. */
void run_for_each_device(Run run, const Func *main, const Id *arguments, Id *results);
void platform_note_call(Platform *platform, const char *target); /* of a custom call */

/* An operation in hand. */
typedef struct {
    const Run *run;
    const Operation *op;
    GraphBuilder *b;
    Graph *g;
    Arena *arena; /* lasts as long as the run */
    Id *in, *out;
    int in_count, out_count;
    const struct Translation *row;
} Site;

/* Returns the first result, and sets any others in `out`. `variant` lets one function serve several rows. */
typedef struct Translation {
    const char *names; /* as for word_is */
    int least_operands;
    Id (*translate)(Site *s);
    int variant;
    const char *function; /* of the library, for an operation that is composed of others */
} Translation;

/* Each ends with an empty row. A custom call's row is named by its target, as "@getrf". */
extern const Translation stablehlo_elementwise[], stablehlo_shapes[], stablehlo_indexed[],
    stablehlo_reductions[], stablehlo_sorts[], stablehlo_linalg[];

static inline Type site_result(const Site *s) { return s->op->types.at[0]; }
static inline int site_rank(const Site *s, int operand) { return shape_of(s->g, s->in[operand])->rank; }

/* An attribute that lists axes of an array of this rank. */
static inline Shape site_axes(const Site *s, const char *names, int rank) {
    return checked_axes(attribute_list(s->op, names), rank);
}

/* Fails unless the operation has so many operands and results. */
void site_expect(const Site *s, int operands, int results);

/* A region, or if the operation has none its first called computation, as a closed graph of scalars. */
Graph *site_scalar_body(Site *s, int region, int inputs, int outputs);

/* Applies a graph of scalars to arrays of one shape. */
void apply_to_elements(Graph *g, const Graph *body, const Id *inputs, Id *outputs);

/* As ir_broadcast, but the axes may come in any order, and those of extent 1 may grow. */
Id broadcast_along(Graph *g, Id x, Shape result, Shape axes);

/* For floats, integers in the order -NaN, -inf, ..., -0, 0, ..., inf, NaN. */
Id total_order_key(Graph *g, Id x);

/* Whether this call of `routine` computes JAX's generator, for which translate_threefry then stands. */
bool calls_threefry(const Site *s, Func *routine);
Id translate_threefry(Site *s);
Id translate_random_bits(Site *s);

/* Whether the node is `op` of x and y, in either order. */
bool node_joins(const Node *node, Op op, Id x, Id y);

/* How `body` joins its inputs `output` and `output + outputs.count`, or COMBINE_NONE. */
Combine body_combine(const Graph *body, int output);
