/* A stand-in for NCCL that works in host memory, through the Open MPI that xjit has started. It sums f32
 * only. With STANDIN_NCCL_FAILS=R, rank R cannot join. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/ranks/mpi.h"
#include "runtime/ranks/nccl.h"

enum { INVALID_USAGE = 5 };
static const NcclId the_id = {"made by rank 0"};

#define DECLARE(name, parameters) typedef int name parameters; // NOLINT(bugprone-macro-parentheses)
MPI_FUNCTIONS(DECLARE)
#define MPI(name) dlsym(RTLD_DEFAULT, #name)

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters)
const char *ncclGetErrorString(unsigned code) { return "invalid usage"; }
unsigned ncclGroupStart(void) { return 0; }
unsigned ncclGroupEnd(void) { return 0; }
unsigned ncclCommAbort(NcclWorld world) { return 0; }

unsigned ncclGetUniqueId(NcclId *id) {
    *id = the_id;
    return 0;
}

unsigned ncclCommInitRank(NcclWorld *world, int size, NcclId id, int rank) {
    const char *failing = getenv("STANDIN_NCCL_FAILS");
    *world = MPI(ompi_mpi_comm_world);
    return memcmp(&id, &the_id, sizeof id) != 0 || (failing && strtol(failing, NULL, 10) == rank)
               ? INVALID_USAGE
               : 0;
}

unsigned ncclAllReduce(const void *from, void *to, size_t count, unsigned type, unsigned op, NcclWorld world,
                       NcclStream stream) {
    if (type != NCCL_F32 || op != NCCL_SUM) return INVALID_USAGE;
    return ((MPI_Allreduce *)MPI(MPI_Allreduce))(from, to, (int)count, MPI(ompi_mpi_float),
                                                 MPI(ompi_mpi_op_sum), (void *)world);
}

unsigned ncclAllGather(const void *from, void *to, size_t count, unsigned type, NcclWorld world,
                       NcclStream stream) {
    if (type != NCCL_U8) return INVALID_USAGE;
    MpiType bytes = MPI(ompi_mpi_uint8_t);
    return ((MPI_Allgather *)MPI(MPI_Allgather))(from, (int)count, bytes, to, (int)count, bytes,
                                                 (void *)world);
}
// NOLINTEND(misc-unused-parameters)
