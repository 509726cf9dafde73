/* The state of the stand-in CUDA driver, which it exports as `standin`. Each setting starts from the variable
 * STANDIN_<name>, as in STANDIN_sm=61. */
#pragma once

/* X(name, default) */
// clang-format off
#define STANDIN_SETTINGS(X)                                                             \
    X(version, 13000)                                                                   \
    X(gpus, 1)                                                                          \
    X(sm, 90)                                                                           \
    X(free_mib, 8192)    /* before any context or allocation */                         \
    X(full_gpus, 0)      /* how many of the first GPUs have no room for a context */    \
    X(every_result, 0)   /* what every call returns: the toolkit's stub, or a fault */  \
    X(init_result, 0)                                                                   \
    X(jit_result, 0)     /* for any PTX */                                              \
    X(kernel_result, 0)  /* for the PTX of a real kernel */                             \
    X(launch_result, 0)                                                                 \
    X(fail_after, -1)    /* calls that succeed before one fails, those that free aside */
// clang-format on

#define STANDIN_FIELD(name, value) long name;

typedef struct {
    STANDIN_SETTINGS(STANDIN_FIELD)

    long objects; /* that are live: contexts, memory, streams, events, modules, linkers and graphs */
    long bytes;
    long allocations, links, launches, replays, waits; /* so far */
    long ptx, ptx_sm;                                  /* of the latest PTX, both times ten */
    char order[64]; /* the latest calls: 'l' a launch; 'r' and 'w' record and await an event, in capitals on
                       a stream that the driver did not make */
} Standin;

enum { STANDIN_CONTEXT_MIB = 500, STANDIN_TOTAL_MIB = 16384 };
