/* Knows the launchers of jobs by their variables. */
#include "runtime/ranks/world.h"

#include <stdlib.h>

/* One launcher may run inside another, as mpirun does under Slurm, so the inner ones come first. A batch
 * script has SLURM_NTASKS and SLURM_PROCID too, but is alone: only srun's tasks have SLURM_STEP_NUM_TASKS. */
enum { OPEN_MPI };
static const struct {
    const char *rank, *size, *local_rank;
} launchers[] = {
    [OPEN_MPI] = {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"},
    {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_LOCAL_RANK"}, /* MVAPICH's mpirun_rsh */
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"}, /* MPICH's and Intel's mpirun, srun --mpi=pmi2, Flux */
    {"PMI_ID", NULL, "MPI_LOCALRANKID"},         /* MPICH's mpirun -pmi-port */
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"},
    {"PALS_RANKID", NULL, "PALS_LOCAL_RANKID"}, /* Cray's mpiexec */
    {"PMIX_RANK"},
};

static bool is_set(const char *variable) { return variable && getenv(variable); }

static int number_in(const char *variable) {
    const char *text = variable ? getenv(variable) : NULL;
    return text ? (int)strtol(text, NULL, 10) : 0;
}

/* The variable that shows a launcher to be at work, or NULL. A rank above 0 always does. */
static const char *mark_of(int row) {
    const char *rank = launchers[row].rank, *usual = launchers[row].size ?: rank;
    return is_set(usual) ? usual : number_in(rank) ? rank : NULL;
}

static int innermost_row(void) {
    int row = 0;
    while (row < COUNT_OF(launchers) && !mark_of(row)) row++;
    return row;
}

Launcher find_launcher(void) {
    int row = innermost_row();
    if (row == COUNT_OF(launchers)) return (Launcher){.size = 1};
    bool pmi = is_set("PMI_FD") || is_set("PMI_PORT");
    return (Launcher){.variable = mark_of(row),
                      .rank = number_in(launchers[row].rank),
                      .size = number_in(launchers[row].size),
                      .suits_open_mpi =
                          row == OPEN_MPI || (is_set("PMIX_RANK") && !pmi && !is_set("PALS_RANKID")),
                      .awaits_mpi = row != OPEN_MPI && (pmi || is_set("PMIX_RANK"))};
}

/* srun --mpi=pmi2 sets PMI's rank and size, but only its own local rank. */
int ranks_local_index(void) {
    int row = innermost_row();
    while (row < COUNT_OF(launchers) && !is_set(launchers[row].local_rank)) row++;
    return row < COUNT_OF(launchers) ? MAX(number_in(launchers[row].local_rank), 0) : 0;
}
