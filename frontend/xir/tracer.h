/* The tracer runs a .xir program's static part, and has the function library build a graph of the rest. */
#pragma once

#include "frontend/load.h"
#include "frontend/xir/syntax.h"

/* One run of a scope. */
typedef struct Variables {
    struct Variables *outer;
    Scope *scope;
    bool captured; /* by a function, so it must outlast the run */
    Object slots[];
} Variables;

typedef struct Tracer {
    Load *load;
    GraphBuilder *builder;
    Arena *arena;
    Variables *variables, *module;
    const char *function; /* the name of the one that is running */
    Dict *dimensions;     /* free ones, once bound */
    Dict *builtins;       /* those looked up so far */
    Dict *settings;       /* each name's text */
    Dict *settings_used;
    Map modules;      /* the Variables of those that have been run */
    bool imports_jax; /* so `sum` and `round` are Python's */
    bool nests;       /* whether a dict parameter is nested at the dots in its members' names */
    bool could_nest;  /* whether that would make a difference */
    Text printed;
    int64_t users_work; /* how many of the user's expressions have been evaluated */
    int64_t work;       /* in sixteenths of a step */
} Tracer;

/* A def or a lambda. */
typedef struct {
    Callable callable;
    Tracer *tracer;
    const Syntax *syntax;
    Variables *outer;
    Object *defaults; /* one for each parameter, or unbound */
} Definition;

/* What `f32[4, 8]` and `prim.port` give, as a KIND_OPAQUE. */
typedef struct {
    Type type;
    const char *port;
} Annotation;

#define UNBOUND ((Object){.kind = KIND_OPAQUE})
static inline bool is_unbound(Object x) { return x.kind == KIND_OPAQUE && !x.opaque; }

static inline void point_at(Tracer *t, const Syntax *node) {
    if (is_users(node)) load_point(t->load, node->at);
}

/* A type hint that says nothing to the tracer, such as jax.Array or list[int]. */
#define HINT ((Object){.kind = KIND_ELLIPSIS})
static inline bool is_hint(Object x) { return x.kind == KIND_ELLIPSIS; }

Tracer *tracer_new(Load *load);

/* ---- expressions.c ---- */

/* Counts against the limit: a step is a statement, a comprehension's iteration, or an element made or
 * visited. */
void tracer_spend(Tracer *t, Integer steps);
Object tracer_evaluate(Tracer *t, Syntax *node);
bool tracer_holds(Tracer *t, Syntax *condition);
Items *tracer_walk(Tracer *t, Syntax *iterable);
Arguments tracer_arguments(Tracer *t, Syntax *list);

/* ---- statements.c ---- */

Variables *tracer_enter(Tracer *t, Scope *scope, Variables *outer); /* returns those that were current */
void tracer_leave(Tracer *t, Variables *previous);
void tracer_assign(Tracer *t, Syntax *target, Object value);
void tracer_run_module(Tracer *t, const Syntax *module);
Object tracer_run_body(Tracer *t, const Syntax *function); /* gives what it returns */
Annotation as_annotation(Object x);
bool is_of_static_type(Object x, const char *type); /* as a hint means it: an int is a float too */

/* ---- functions.c ---- */

Object tracer_define(Tracer *t, const Syntax *function);
const Definition *as_definition(Object x); /* or NULL */

/* A call's arguments by position, with the defaults. Gives them as they are, if `function` is no def. */
Object tracer_bind(Tracer *t, Object function, Arguments arguments);

/* Evaluates `node` where `f` was defined. */
Object tracer_evaluate_beside(const Definition *f, Syntax *node);

/* ---- names.c ---- */

Object *tracer_variable(Tracer *t, Syntax *name); /* NULL if no scope assigns it */
Object tracer_look_up(Tracer *t, Syntax *name);
void tracer_refuse_prefix(Tracer *t, Syntax *attribute); /* fails for jnp.tanh, without its import */

/* The value of a setting, which replaces `old` (None for a free name); or `old`, if there is none. */
Object tracer_setting(Tracer *t, const char *name, Object old);

/* ---- operators.c: Python's meaning, or the library's where an array takes part ---- */

bool static_truth(Object x);
Object static_unary(Tracer *t, TokenKind op, Object x);
Object static_binary(Tracer *t, TokenKind op, Object x, Object y);
Object static_compare(Tracer *t, TokenKind op, Object x, Object y);

/* ---- containers.c ---- */

Object static_new(Tracer *t, Kind kind, Integer count); /* a tuple or list of Nones */
void static_append(Tracer *t, Items *items, Object item);
void static_extend(Tracer *t, Items *items, Object iterable);
void static_merge(Tracer *t, Dict *dict, Object other);
Items *static_walk(Tracer *t, Object iterable); /* a list's own items, so not to be changed */
Object static_index(Tracer *t, Object x, Object index);
void static_store(Tracer *t, Object x, Object index, Object value);

/* ---- print.c ---- */

void static_print(Tracer *t, Text *text, Object x, bool quoted); /* as str, or as repr */

/* ---- helpers.c ---- */

bool helper_find(Tracer *t, const char *name, Object *found);
const char *helper_name(int index); /* NULL past the last */
Object helper_attribute(Tracer *t, Object x, const char *name);

/* ---- modules.c ---- */

const char *module_source(int index, const char **name); /* those of builtin/ come first */
Object module_import(Tracer *t, const Syntax *import);
Object module_attribute(Tracer *t, Object module, const Syntax *attribute);
bool module_defines(Tracer *t, const char *module, const char *name, Object *found);

/* Calls a function of frontend/modules/methods.xir. */
Object module_call_method(Tracer *t, const char *name, const Object *args, int count);
#define METHOD(t, name, ...) module_call_method(t, name, OBJECTS(__VA_ARGS__))

/* ---- inputs.c ---- */

/* Returns main's arguments by name, and sets how many of the graph's inputs are not members of a dict. */
Dict *make_inputs(Tracer *t, const Definition *main, int *declared);
void drop_unused_members(GraphBuilder *b, int declared);

/* ---- primitives.c ---- */

Object primitive_function(Tracer *t, const char *name);
