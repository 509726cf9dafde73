/* A callable from inside. Whoever makes one says where its programs come from. */
#pragma once

#include "runtime/pack.h"
#include "runtime/program.h"

#include <pthread.h>

/* An array of a call, as its program takes it: padded, or else perhaps a view of the memory that it spans. */
typedef struct {
    const char *name;
    Type type;
    bool is_view;
    Shape strides;
} Argument;

typedef struct {
    VEC(Argument) arguments;
    const int64_t *sizes; /* each dimension's bucket */
} Signature;

/* The program for one signature. */
typedef struct Entry {
    struct Entry *next; /* less lately used */
    Digest key;
    int users;
    bool is_ready;
    Arena *arena;
    xj_program *program;
    Trims trims;
    int *sources;      /* by input: an argument's place; or for a true size, -1 less its dimension's */
    xj_array **shared; /* by input: or else this */
} Entry;

struct xj_callable {
    Arena *arena;
    xj_device *device; /* may be NULL, if it is only to be saved */
    xj_callable_options options;
    Dimensions dimensions;

    void (*make)(xj_callable *, const Signature *, Entry *);    /* sets the program and the trims, or fails */
    bool (*can_view)(const Shape *shape, const Shape *strides); /* NULL for a saved program */
    void *maker;

    pthread_mutex_t lock; /* for the rest, and the arena */
    pthread_cond_t changed;
    Entry *entries;
    int64_t compiles;
    Map shared; /* arrays, by name and type */
    VEC(const char *) output_names;
};

/* It owns the arena, and holds the device. */
xj_callable *callable_new(Arena *arena, xj_device *device, const xj_callable_options *options);
void callable_name_outputs(xj_callable *f, const Plan *plan);

/* The type with each of its axes that has buckets set to one of `sizes`. */
Type padded_type(const xj_callable *f, const char *input, Type type, const int64_t *sizes);

static inline Phrase true_size_name(const Dimension *dimension) {
    return phrase_printf("true_%s", dimension->name);
}
