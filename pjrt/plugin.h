/* A PJRT plug-in, through which JAX runs on xjit. It uses the public API alone. */
#pragma once

#include "pjrt/api.h"

#include <xjit.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

/* A client has one device, with one memory, and stands for those and the device's description too. */
struct Client {
    const void *memory_methods; /* NULL: a memory begins with this */
    Client *self;               /* a list of one */
    xj_device *device;
    xj_device_info info;
    bool on_host;
    char version[32], description[64];
    xj_compile_options policies;

    /* Options of these names give their addresses; either may be NULL. The first runs one of JAX's callbacks,
     * and sets why it failed, or NULL. The second tells whether SIGINT would now raise KeyboardInterrupt. */
    void (*call_python)(const xj_host_call *call, const char **reason);
    bool (*interruptible)(void);
};

extern xj_policy *policy_file; /* XJIT_POLICY's, or NULL */

/* Each file sets the functions that it serves. */
#define SERVE(place, function) (api->functions[place] = (Function)(function))
void serve_errors(Api *api);
void serve_clients(Api *api);
void serve_buffers(Api *api);
void serve_executables(Api *api);

/* Defines a function that answers a query by running `statement`, in which `self` has that type. */
#define ANSWER(name, type, statement)         \
    static Error *name(Query *query) {        \
        __typeof__(type) *self = query->self; \
        (void)self;                           \
        statement;                            \
        return NULL;                          \
    }

/* ---- Errors and events ---- */

Error *error_new(ErrorCode code, const char *message);
Error *error_of(xj_status status); /* with xj_last_error(); NULL for XJ_OK */
Error *no_memory(void);
Error *do_nothing(void *arguments);

/* Every event has already happened. This one takes the error, which may be NULL. */
Event *event_of(Error *error);

/* ---- Buffers ---- */

struct Buffer {
    Client *client;
    xj_array *array; /* NULL once it is freed, or if the run that was to make it was interrupted */
    int type;        /* PJRT's. The array of one that xjit lacks holds its bytes. */
    xj_shape shape;
    int holds; /* by runs, and by NumPy's views: while there are any, the array lasts */
    bool deleted;
};

/* With no array yet. NULL without memory. */
Buffer *buffer_new(Client *client, xj_dtype dtype, xj_shape shape);

/* Fails if the buffer has no array to be held. */
Error *buffer_hold(Buffer *buffer);
void buffer_release(Buffer *buffer);

/* Marks a buffer that the caller holds as deleted. Returns its array, unless that has another holder. */
xj_array *buffer_donate(Buffer *buffer);

/* ---- Ctrl-C ---- */

/* Runs a program so that Ctrl-C ends it, if this is the main thread. */
xj_status run_interruptibly(const Client *client, xj_program *program, xj_array *const *inputs,
                            xj_array **outputs);
