/* The values of the language, as the .xir tracer and the C API share them. All live in the
 * builder's arena. */
#pragma once

#include "ir/build.h"

#include <inttypes.h>
#include <stdarg.h>

/* A fault in the user's program. */
#define FAIL(...) fail(XJ_INVALID_PROGRAM, __VA_ARGS__)

#define MAX_NESTING 200

typedef struct xj_graph GraphBuilder;
typedef struct Object Object;
typedef struct Callable Callable;
typedef struct Dict Dict;
typedef struct Items Items;

/* Wide enough for every i64 and every u64. */
typedef __int128 Integer;

typedef enum {
    KIND_NONE,
    KIND_BOOL,    /* integer: 0 or 1 */
    KIND_INT,     /* integer */
    KIND_FLOAT,   /* real */
    KIND_COMPLEX, /* complex_number */
    KIND_STRING,  /* string */
    KIND_TUPLE,   /* items */
    KIND_LIST,    /* items */
    KIND_DICT,    /* dict */
    KIND_SLICE,   /* items: start, stop and step, any of them None */
    KIND_ELLIPSIS,
    KIND_DTYPE,    /* dtype */
    KIND_ARRAY,    /* graph, id, weak */
    KIND_FUNCTION, /* function */
    KIND_MODULE,   /* string: the prefix of its functions, such as "random" */
    KIND_AT,       /* items: the array of `x.at`, and then the index of `x.at[index]` */
    KIND_POLICY,   /* policy: what a `with` statement takes */
    KIND_SCOPE,    /* string: a name, which it takes too */
    KIND_OPAQUE,   /* opaque: the tracer's own */
} Kind;

/* None when zeroed. */
struct Object {
    Kind kind;
    bool weak; /* an array that takes the type of what it meets, as a Python number does */
    union {
        Integer integer;
        double real;
        double _Complex complex_number;
        const char *string;
        Items *items;
        Dict *dict;
        DType dtype;
        const Callable *function;
        Policy policy;
        void *opaque;
        struct {
            const Graph *graph; /* may enclose the graph being built: see array_id */
            Id id;
        };
    };
};

struct Items {
    Object *at;
    int count, capacity;
    const char *const *fields; /* of a named tuple; else NULL */
};

/* In the order of insertion. Keys are None, numbers, strings, dtypes, or tuples of them. */
struct Dict {
    Items keys, values;
    Map places; /* one more than each key's position */
};

/* The first `count` values are positional; one more follows for each keyword. */
typedef struct {
    const Object *at;
    int count, keyword_count;
    const char *const *keywords;
} Arguments;

/* Anything that can be called. A closure embeds one as its first member, or uses `data`. */
struct Callable {
    const char *name;
    Object (*call)(GraphBuilder *b, const Callable *self, Arguments arguments);
    const void *data;
};

#define NONE ((Object){.kind = KIND_NONE})
static inline Object object_bool(bool truth) { return (Object){.kind = KIND_BOOL, .integer = truth}; }
static inline Object object_int(Integer n) { return (Object){.kind = KIND_INT, .integer = n}; }
static inline Object object_float(double x) { return (Object){.kind = KIND_FLOAT, .real = x}; }
static inline Object object_complex(double _Complex z) {
    return (Object){.kind = KIND_COMPLEX, .complex_number = z};
}
static inline Object object_string(const char *s) { return (Object){.kind = KIND_STRING, .string = s}; }
static inline Object object_dtype(DType dtype) { return (Object){.kind = KIND_DTYPE, .dtype = dtype}; }
static inline Object object_function(const Callable *f) {
    return (Object){.kind = KIND_FUNCTION, .function = f};
}

static inline bool is_none(Object x) { return x.kind == KIND_NONE; }
static inline bool is_array(Object x) { return x.kind == KIND_ARRAY; }
static inline bool is_whole(Object x) { return x.kind == KIND_BOOL || x.kind == KIND_INT; }
static inline bool is_real_number(Object x) { return is_whole(x) || x.kind == KIND_FLOAT; }
static inline bool is_number(Object x) { return is_real_number(x) || x.kind == KIND_COMPLEX; }
static inline bool is_sequence(Object x) { return x.kind == KIND_TUPLE || x.kind == KIND_LIST; }

/* A tuple, list or slice that holds a copy of `at`; or, if that is NULL, so many Nones. */
Object object_items(GraphBuilder *b, Kind kind, const Object *at, int count);
Object object_shape(GraphBuilder *b, Shape shape); /* a tuple of ints */

#define OBJECTS(...) (Object[]){__VA_ARGS__}, COUNT_OF(((Object[]){__VA_ARGS__}))
#define TUPLE(b, ...) object_items(b, KIND_TUPLE, OBJECTS(__VA_ARGS__))

Object dict_new(GraphBuilder *b);
Object *dict_find(GraphBuilder *b, const Dict *dict, Object key); /* NULL if absent; fails for a bad key */
void dict_set(GraphBuilder *b, Dict *dict, Object key, Object value);

/* For messages: "f32[4, 8]", "the int 3", "a tuple of 2". */
Phrase object_text(Object x);

/* "; did you mean 'x'?", or nothing. */
Phrase suggestion(const char *name, const char *const *candidates, int count);

/* "`what` must be `wanted`, not `x`". */
_Noreturn void fail_argument(Object x, const char *what, const char *wanted);

/* For a scalar or a vector that is made of constants alone, its number or a list of them. Otherwise `x`. */
Object static_if_known(Object x);

/* Each fails for an object of another kind, naming it as `what`. */
int64_t as_int(Object x, const char *what);
double as_real(Object x, const char *what);
double _Complex as_complex(Object x, const char *what);
DType as_dtype(Object x,
               const char *what); /* also takes a type's name, and the functions int, float and complex */
Shape as_shape(Object x, const char *what); /* an int, or a sequence of them; any sign */

/* What a slice picks from so many things. */
typedef struct {
    int64_t start, count, step;
} Span;

Span slice_span(const Object bounds[3], int64_t extent);

/* By its short name or NumPy's; XJ_DTYPE_DEFAULT if there is none. */
DType dtype_named(const char *name);

/* A dtype argument that may be None. */
static inline DType dtype_or(Object x, DType fallback) { return is_none(x) ? fallback : x.dtype; }

Object object_call(GraphBuilder *b, Object function, Arguments arguments);

/* A tree is a leaf, or a tuple, list or dict of trees. None has no leaves, and a dict's are in the order
 * of its sorted keys. */
Items tree_leaves(GraphBuilder *b, Object tree);
Object tree_rebuild(GraphBuilder *b, Object like, const Object *leaves);
Object tree_copy(GraphBuilder *b, Object tree); /* that later changes to its lists and dicts leave alone */

/* The parts of `tree` that stand where `like` has its leaves. Fails if it has no such parts. */
Items tree_match(GraphBuilder *b, Object like, Object tree, const char *what);

/* For each leaf of `tree`, the leaf or None that stands at or above it in `prefix`. */
Items tree_spread(GraphBuilder *b, Object prefix, Object tree, const char *what);
