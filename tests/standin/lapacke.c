/* A stand-in for an OpenBLAS whose configuration is STANDIN_OPENBLAS. Its routines only take some time. At
 * exit it prints the most threads that were in it at once. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "runtime/solvers/lapacke.h"

static atomic_int inside, most;

static int linger(void) {
    for (int now = ++inside, seen = most; now > seen && !atomic_compare_exchange_weak(&most, &seen, now);)
        continue;
    usleep(2000);
    inside--;
    return 0;
}

const char *openblas_get_config(void) { return getenv("STANDIN_OPENBLAS"); }

__attribute__((destructor)) static void report(void) { fprintf(stderr, "%d at once\n", most); }

#pragma GCC diagnostic ignored "-Wunused-parameter"
#define DEFINE(name, parameters) \
    int LAPACKE_##name##_work parameters { return linger(); }
#define REAL(name, parameters) DEFINE(s##name, parameters) DEFINE(d##name, parameters)
#define COMPLEX(name, parameters) DEFINE(c##name, parameters) DEFINE(z##name, parameters)
// NOLINTBEGIN(misc-unused-parameters, readability-non-const-parameter)
LAPACKE_ROUTINES(REAL, void)
LAPACKE_ROUTINES(COMPLEX, void)
LAPACKE_REAL_ROUTINES(REAL, void)
LAPACKE_COMPLEX_ROUTINES(COMPLEX, void, void)
// NOLINTEND(misc-unused-parameters, readability-non-const-parameter)
