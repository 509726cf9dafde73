/* StableHLO text, parsed to operations that look alike whether they were in the short or the generic form. */
#pragma once

#include "frontend/load.h"

/* Every word in an operation's head, at any depth of brackets: `LT`, or `dims` in `dims = [0, 1]`. */
typedef struct {
    const char *start;
    int length;
    const char *value; /* the text after its `=`, or NULL */
} Word;

/* A value is known by its number in its function. */
typedef VEC(int) Values;

typedef struct {
    Values parameters, returned;
    VEC(Type) types; /* of the parameters */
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
    VEC(Type) types; /* of the results, which are numbered from `first_result` */
    int first_result;
} Operation;

typedef struct {
    const char *name;
    Location at;
    Region body;
    int value_count;
    const char *start, *end; /* its text */
} Func;

typedef struct {
    VEC(Func) routines;
    Map places; /* one more than each routine's position */
} Module;

Module stablehlo_parse(Load *load);

/* ---- Attributes. `names` lists an attribute's spellings, as in "dims|broadcast_dimensions". ---- */

const Word *find_word(const Operation *op, const char *names);                    /* or NULL */
const char *attribute_text(const Operation *op, const char *names);               /* fails if there is none */
int64_t attribute_int(const Operation *op, const char *names, int64_t absent);    /* also true and false */
const char *attribute_name(Arena *arena, const Operation *op, const char *names); /* a @symbol or a string */

/* Reads the numbers of the list at `*text`, nested or not, and moves past it. Returns how many. */
int read_numbers(const char **text, int64_t *numbers, int most);

Shape attribute_list(const Operation *op, const char *names); /* empty if there is none */

/* Has `count` entries: each is `absent` if there is no such attribute. */
Shape attribute_each(const Operation *op, const char *names, int count, int64_t absent);
void attribute_padding(const Operation *op, int count, Window *window);

/* Fails unless they are distinct axes below `rank`. */
Shape checked_axes(Shape axes, int rank);

/* The value of a `constant`. */
Id attribute_dense(Graph *g, const Operation *op, Type type);
