/* Finds the launcher's MPI or the caller's, tells its ABI, and starts and ends it. */
#include "runtime/ranks/mpi.h"
#include "runtime/shared_library.h"

#include <stdlib.h>
#include <unistd.h>

Mpi mpi;
static void *mpich_mark;
static pid_t started_in;

#define FUNCTION(name, parameters) {#name, (void *)&mpi.name, false},
#define OBJECT(ours, theirs, symbol, value) {#symbol, (void *)&mpi.ours, true},
static const LibrarySymbol symbols[] = {{"MPIR_Dup_fn", (void *)&mpich_mark, true},
                                        MPI_FUNCTIONS(FUNCTION) MPI_OBJECTS(OBJECT){0}};
static SharedLibrary library = {.title = "MPI", .variable = "XJIT_MPI", .symbols = symbols, .global = true};

xj_status mpi_open(bool open_mpi_first) {
    static const char *const files[] = {"libmpi.so.40",      "libmpi.so.12", "libmpich.so.12",
                                        "libmpi_cray.so.12", "libmpi.so.40", NULL};
    xj_status status = shared_library_open(&library, &files[!open_mpi_first],
                                           "install the launcher's (on Debian, openmpi-bin or mpich)");
    if (status || mpi.same_buffer) return status;
    if (!mpich_mark && !mpi.world)
        return set_error(XJ_UNSUPPORTED,
                         "this MPI has neither Open MPI's ABI nor MPICH's: set XJIT_MPI to one that has");
#define MPICH_OBJECT(ours, theirs, symbol, value) mpi.ours = (void *)(value);
    if (mpich_mark) {
        MPI_OBJECTS(MPICH_OBJECT)
    }
    mpi.same_buffer = mpich_mark ? MPICH_SAME_BUFFER : OPEN_MPI_SAME_BUFFER;
    return XJ_OK;
}

/* A rank that fails does not finalise, so that mpirun ends the others at once. srun may have to be told to.
 */
static void finalize_at_exit(int exit_status, void *user) {
    (void)user;
    int finalized = 0;
    if (getpid() != started_in || mpi.MPI_Finalized(&finalized) || finalized) return;
    if (exit_status == 0)
        mpi.MPI_Finalize();
    else if (getenv("SLURM_STEP_NUM_TASKS") && getenv("PMI_FD"))
        mpi.MPI_Abort(mpi.world, exit_status);
}

__attribute__((weak)) int MPI_Initialized(int *started); /* NULL unless the caller links an MPI */

bool mpi_has_started(void) {
    int (*initialized)(int *) = mpi.MPI_Initialized ?: MPI_Initialized, started = 0;
    return initialized && !initialized(&started) && started;
}

void mpi_start(void) {
    mpi.MPI_Init_thread(NULL, NULL, MPI_SERIALIZED, &(int){0});
    started_in = getpid();
    on_exit(finalize_at_exit, NULL);
}
