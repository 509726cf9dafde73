/* Starting several ranks on this machine, which talk through shared memory and loopback alone. */
#pragma once

#include "tests/harness/harness.h"

/* A command's start, to be followed by "-n 2 program". Skips the test where there is no mpirun. Open MPI does
 * not free all that it allocates. */
static inline const char *mpirun_command(void) {
    if (run_command("command -v mpirun.openmpi || mpirun --version | grep Open").status != 0)
        skip_because("Open MPI is not installed");
    return "ASAN_OPTIONS=detect_leaks=0 TSAN_OPTIONS=report_bugs=0 XJIT_THREADS=1 timeout 120 $(command -v "
           "mpirun.openmpi || echo mpirun) "
           "--allow-run-as-root --oversubscribe "
           "--bind-to none --mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo --mca "
           "odls_base_sigkill_timeout 0";
}

/* Likewise for MPICH. */
static inline const char *mpich_command(void) {
    if (run_command("command -v mpirun.mpich").status != 0) skip_because("Debian's mpich is not installed");
    return "ASAN_OPTIONS=detect_leaks=0 XJIT_THREADS=1 UCX_TLS=self,sm timeout 120 mpirun.mpich -iface lo";
}
