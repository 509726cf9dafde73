/* Which rank this process is, and how the ranks stay in step. The rank and the size are MPI's once that has
 * started. Until then they are the launcher's, so that a program without collectives needs no MPI. */
#include "runtime/ranks/world.h"

#include <pthread.h>
#include <string.h>

static struct {
    pthread_mutex_t lock;
    Launcher launcher;
    int rank, size; /* MPI's; 0 until it has been asked */
    Intent *intents;
    Phrase ending; /* why there can be no more collectives; or empty */
} world = {PTHREAD_MUTEX_INITIALIZER};

MpiWorld world_ranks;

/* Every rank sees the same intents, so all of them end together. */
static xj_status compare_intents(const Intent *own) {
    if (!world.ending.at[0]) {
        mpi.MPI_Allgather(own, sizeof *own, mpi.u8, world.intents, sizeof *own, mpi.u8, world_ranks);
        for (int rank = world.size - 1; rank > 0; rank--)
            if (memcmp(&world.intents[rank].digest, &world.intents[0].digest, sizeof own->digest) != 0)
                world.ending = phrase_printf("rank 0 came to %s, but rank %d to %s", world.intents[0].text,
                                             rank, world.intents[rank].text);
    }
    if (!world.ending.at[0]) return XJ_OK;
    return set_error(XJ_DEVICE_ERROR, "%s: every rank must make the same collectives, in the same order",
                     world.ending.at);
}

/* MPI_Finalize calls this first, whoever calls that. It frees the ranks that are waiting for this one. */
static int say_goodbye(MpiWorld self, int key, void *value, void *user) {
    (void)self, (void)key, (void)value, (void)user;
    if (!compare_intents(&(Intent){.text = "its end"}))
        world.ending = phrase_printf("MPI has been finalised");
    return 0;
}

/* Every rank must do this, as it is a collective itself. */
static xj_status open_meetings(void) {
    int key = 0;
    world.intents = heap_alloc(world.size * sizeof *world.intents);
    if (!world.intents) return XJ_OUT_OF_MEMORY;
    mpi.MPI_Comm_dup(mpi.world, &world_ranks);
    mpi.MPI_Comm_create_keyval(mpi.copy_nothing, say_goodbye, &key, NULL);
    mpi.MPI_Comm_set_attr(mpi.self, key, NULL);
    return XJ_OK;
}

static xj_status ask_mpi(const Launcher *launcher, bool needs_meetings) {
    xj_status status = mpi_open(launcher->suits_open_mpi);
    if (status) return status;
    int finalized = 0;
    mpi.MPI_Finalized(&finalized);
    if (finalized && !needs_meetings && launcher->size) return XJ_OK;
    if (finalized)
        return set_error(XJ_UNAVAILABLE,
                         "MPI has been finalised: call MPI_Finalize after the last collective");
    bool starts = !mpi_has_started();
    if (starts) mpi_start();
    mpi.MPI_Comm_rank(mpi.world, &world.rank);
    mpi.MPI_Comm_size(mpi.world, &world.size);
    return starts || needs_meetings ? open_meetings() : XJ_OK;
}

/* An MPI that does not speak its launcher's protocol makes each task a world of one. */
static xj_status check_world(const Launcher *launcher) {
    if (world.size > 1 || (launcher->size <= 1 && !launcher->rank)) return XJ_OK;
    return set_error(XJ_UNAVAILABLE,
                     "%s says that this is one of several tasks, but MPI finds it alone: use that MPI's own "
                     "mpirun, or srun --mpi=pmix or pmi2; or set XJIT_MPI to the launcher's MPI",
                     launcher->variable);
}

static bool is_mpis_to_tell(const Launcher *launcher) {
    if (!launcher->size || mpi_has_started()) return true;
    return launcher->size > 1 && launcher->awaits_mpi && mpi_open(launcher->suits_open_mpi) == XJ_OK;
}

typedef enum { ASK_AFRESH, ASK_AGAIN, ASK_TO_MEET } Asking;

static xj_status find_world(Asking asking) {
    const Launcher *launcher = &world.launcher;
    if (asking == ASK_AFRESH || !(launcher->size || launcher->variable)) world.launcher = find_launcher();
    if (launcher->rank < 0 || launcher->size < 0 || (launcher->size && launcher->rank >= launcher->size))
        return set_error(XJ_INVALID_ARGUMENT,
                         "there is no rank %d in a world of %d: leave %s and its kin to the launcher",
                         launcher->rank, launcher->size, launcher->variable);
    bool asks = asking == ASK_TO_MEET || (!world.size && is_mpis_to_tell(launcher));
    xj_status status = asks ? ask_mpi(launcher, asking == ASK_TO_MEET) : XJ_OK;
    return status || !world.size ? status : check_world(launcher);
}

static xj_status tell_world(Asking asking, int *rank, int *size) {
    pthread_mutex_lock(&world.lock);
    xj_status status = find_world(asking);
    if (rank) *rank = world.size ? world.rank : world.launcher.rank;
    if (size) *size = world.size ?: world.launcher.size;
    pthread_mutex_unlock(&world.lock);
    return status;
}

xj_status xj_world(int *rank, int *size) { return tell_world(ASK_AFRESH, rank, size); }
xj_status world_place(int *rank, int *size) { return tell_world(ASK_AGAIN, rank, size); }

xj_status world_meet(const Intent *own) {
    xj_status status = world_ranks ? XJ_OK : tell_world(ASK_TO_MEET, NULL, NULL);
    return status ? status : compare_intents(own);
}
