/* What the readers of .xir and StableHLO share: the source, the offers, and the place to blame. */
#pragma once

#include "frontend/library.h"
#include "frontend/source.h"

enum { MAX_ORIGIN_FRAMES = 8 };

/* Where an operation of StableHLO was traced from. */
typedef struct {
    const char *stack;                     /* of JAX's names, such as "jit(f)/layer3/dot_general" */
    const char *frames[MAX_ORIGIN_FRAMES]; /* the user's, innermost first: "model.py:12:8", "model.py:30" */
    int frame_count;
    const char *file; /* of the first; NULL if that is not known */
    Location at;
    const char *quote;
    int listed; /* its line in the graph's listing, or 0 */
} Provenance;

typedef struct {
    GraphBuilder *builder;
    Arena *scratch; /* lasts until the graph is built */
    Source source;
    VEC(Source) imports;       /* a place in one has its number as its `scope`, counted from 1 */
    Text bytecode;             /* if that is what the source was printed from */
    const Provenance *origins; /* one for each line, if it has locations */
    xj_load_options options;
    const char *stack_floor; /* recursion must stop above this */

    Location at; /* where a failure is reported */
    struct {
        const char *caller;
        Location at;
    } trail[MAX_CALL_DEPTH];
    int depth;

    Map offer_places; /* one more than the position of the offer that holds each name */
    bool *offer_taken;
} Load;

/* Sets the place of failures and, for a user's source, of new nodes. What an imported file builds is put down
 * to the program's call. */
static inline void load_point(Load *load, Location at) {
    load->at = at;
    if (at.scope) return;
    bool quoted = load->origins && load->options.quote;
    if (quoted && !load->origins[at.line].listed) return;
    if (quoted) at = (Location){load->origins[at.line].listed, load->origins[at.line].at.column};
    at.scope = load->builder->ir->at.scope;
    if (load->source.text) load->builder->ir->at = at;
}

/* Notes a call made by `caller` at the current place. Returns the scope to go back to. */
int load_push_call(Load *load, const char *caller);
void load_pop_call(Load *load, Location site, int scope);

/* The path of a module's file in the program's folder, or NULL if there is none; and its source. */
const char *load_path_beside(Load *load, const char *module, const char *suffix);
const Source *load_import(Load *load, const char *path);

/* Fails before the stack runs out. */
void load_check_room(const Load *load);

/* Bounds what tracing a text may add to the builder's arena, over and above the text's own constants. */
void load_limit_memory(GraphBuilder *b, size_t source_bytes);

/* The offer for an array parameter, or NULL. */
const xj_offer *load_take_offer(Load *load, const char *parameter);

_Noreturn void load_refuse_offer(const xj_offer *offer); /* one that has no type */

/* Adds an input, named after its offer if it has one, which must agree in shape. */
Object load_input(Load *load, const char *parameter, Type type, const xj_offer *offer);

/* Fails if an offer that is not loose was not taken. */
void load_check_offers(Load *load, const char *const *parameters, int count);

/* Each adds the program's inputs, nodes and outputs to the builder. */
void xir_read(Load *load);
void stablehlo_read(Load *load);

/* Whether a file that begins so is StableHLO's bytecode, or a JAX export that holds some. */
bool is_bytecode(const char *start, size_t length);

/* Makes the source's text from the bytecode. */
void bytecode_print(Load *load);

/* The axes of main's parameters that are annotated with a dimension, as "ids[1] mask[1] ". */
const char *xir_declared_axes(Arena *arena, const char *text, size_t length, const xj_load_options *options,
                              const char *dimension);

/* A loose offer from this archive is no member of a dict. */
#define NO_ARCHIVE "<none>"

/* Evaluates what stands between the brackets of a .xir call, such as "1, axis=-1". */
Arguments xir_arguments(GraphBuilder *b, const char *text);
