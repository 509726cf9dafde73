/* StableHLO text, parsed to operations that look alike whether they were in the short or the generic form. */
#pragma once

#include "frontend/load.h"

/* A word of an operation's own: `LT`, or `dims` in `dims = [0, 1]`. Those inside the value of an attribute
 * that StableHLO does not define are left out. */
typedef struct {
    const char *start;
    int length;
    const char *value; /* the text after its `=`, or NULL */
    int depth;         /* how many dictionaries it lies in */
    const char *end;   /* of a dictionary entry's value, and the blanks after it */
} Word;

/* A value is known by its number in its function. A token is a bool[0], as JAX passes it. A tuple is its
 * leaves, wherever it stands; so get_tuple_element has only those of its element as operands. */
typedef VEC(int) Values;
typedef VEC(Type) Types;

typedef struct {
    Values parameters, returned;
    Types types;                 /* of the parameters */
    VEC(const char *) locations; /* of the parameters, as text; NULL where there is none */
    VEC(struct Operation *) operations;
} Region;

typedef struct Operation {
    const char *name; /* without its dialect, if that is stablehlo or func */
    Location at;
    const char *head; /* the text that follows the name */
    VEC(Word) words;
    const char *symbol; /* the first @name */
    Values operands;
    VEC(Region) regions;
    Types types; /* of the results, which are numbered from `first_result` */
    int first_result;
    bool takes_platform; /* of a func: its first parameter is the platform index of a JAX export */
} Operation;

typedef struct {
    const char *name;
    Location at;
    Region body;
    int value_count;
    bool takes_platform;
    enum { UNEXAMINED, THREEFRY, NOT_THREEFRY } identity; /* the reader's finding */
} Func;

typedef struct {
    VEC(Func) routines;
    Map places;    /* one more than each routine's position */
    Map resources; /* the address of the string that holds each one's bytes */
    Map aliases;   /* the address of each location's text */
    bool has_several_devices;
} Module;

Module stablehlo_parse(Load *load);

/* Counts a level of nesting, which the caller undoes. */
static inline void nest(int *depth) {
    if ((*depth)++ == MAX_NESTING)
        fail(XJ_LIMIT_EXCEEDED, "nesting is deeper than the limit of %d", MAX_NESTING);
}

/* ---- Locations ---- */

/* `location` is at its "(", or NULL. */
Provenance origin_in_text(const Load *load, const Module *module, const char *location);

/* Enters the scopes that an operation was traced in. */
void enter_origin(GraphBuilder *b, const Provenance *origin);

/* Has the graph's reports quote the lines that the module was traced from. */
void list_origins(Load *load, Provenance *origins, int count);

/* ---- Attributes. `names` lists an attribute's spellings, as in "dims|broadcast_dimensions". ---- */

bool word_is(Word word, const char *names);
bool name_is(const char *name, const char *names);
bool has_keyword(const Operation *op, const char *names); /* a word that is given no value, such as LT */

const Word *find_word(const Operation *op, const char *names);                    /* or NULL */
const char *attribute_text(const Operation *op, const char *names);               /* fails if there is none */
int64_t attribute_int(const Operation *op, const char *names, int64_t absent);    /* also true and false */
const char *attribute_name(Arena *arena, const Operation *op, const char *names); /* a @symbol or a string */

/* Appends the value of a dictionary's entry: a string's bytes, or anything else as it is written. */
void attribute_bytes(Word entry, Text *bytes);

/* Reads the numbers of the list at `*text`, nested or not, and moves past it. Returns how many. */
int read_numbers(const char **text, int64_t *numbers, int max_count);

Shape attribute_list(const Operation *op, const char *names); /* empty if there is none */

/* Has `count` entries: each is `absent` if there is no such attribute. */
Shape attribute_each(const Operation *op, const char *names, int count, int64_t absent);
Window attribute_window(const Operation *op, int rank); /* of a pool or a convolution */

/* Fails unless they are distinct axes below `rank`. */
Shape checked_axes(Shape axes, int rank);

/* The value of a `constant`. */
Id attribute_dense(Graph *g, const Module *module, const Operation *op, Type type);
