/* What xjit uses of MPI, in both of its ABIs. Open MPI's handles are the addresses of its objects. Those of
 * MPICH (and Intel MPI, MVAPICH and Cray's) are ints, which x86-64 passes in the same way, and which fill the
 * low half of a handle that was NULL. Functions return 0 on success. */
#pragma once

#include <xjit.h>

typedef struct ompi_communicator_t *MpiWorld;
typedef struct ompi_datatype_t *MpiType;
typedef struct ompi_op_t *MpiOp;
typedef void MpiCombine(void *in, void *in_and_out, int *count, MpiType *type);
typedef int MpiCopyHook(MpiWorld, int key, void *user, void *from, void *to, int *copied);
typedef int MpiDeleteHook(MpiWorld, int key, void *value, void *user);

enum { MPI_SERIALIZED = 2 };
#define OPEN_MPI_SAME_BUFFER ((void *)1)
#define MPICH_SAME_BUFFER ((void *)-1)

// clang-format off
#define MPI_FUNCTIONS(X)                                                                                     \
    X(MPI_Initialized, (int *))                                                                              \
    X(MPI_Finalized, (int *))                                                                                \
    X(MPI_Init_thread, (int *argc, char ***argv, int wanted, int *given))                                    \
    X(MPI_Finalize, (void))                                                                                  \
    X(MPI_Abort, (MpiWorld, int exit_status))                                                                \
    X(MPI_Comm_rank, (MpiWorld, int *))                                                                      \
    X(MPI_Comm_size, (MpiWorld, int *))                                                                      \
    X(MPI_Comm_dup, (MpiWorld, MpiWorld *))                                                                  \
    X(MPI_Comm_create_keyval, (MpiCopyHook *, MpiDeleteHook *, int *key, void *user))                        \
    X(MPI_Comm_set_attr, (MpiWorld, int key, void *value))                                                   \
    X(MPI_Op_create, (MpiCombine *, int commutes, MpiOp *))                                                  \
    X(MPI_Allreduce, (const void *from, void *to, int count, MpiType, MpiOp, MpiWorld))                      \
    X(MPI_Allgather, (const void *from, int count, MpiType, void *to, int each, MpiType, MpiWorld))

/* X(our name, mpi.h's, Open MPI's symbol, MPICH's value) */
#define MPI_OBJECTS(X)                                                                                       \
    X(world, MPI_COMM_WORLD, ompi_mpi_comm_world, 0x44000000)                                                \
    X(self, MPI_COMM_SELF, ompi_mpi_comm_self, 0x44000001)                                                   \
    X(sum, MPI_SUM, ompi_mpi_op_sum, 0x58000003)                                                             \
    X(f32, MPI_FLOAT, ompi_mpi_float, 0x4c00040a)                                                            \
    X(f64, MPI_DOUBLE, ompi_mpi_double, 0x4c00080b)                                                          \
    X(u8, MPI_UINT8_T, ompi_mpi_uint8_t, 0x4c00013b)                                                         \
    X(u16, MPI_UINT16_T, ompi_mpi_uint16_t, 0x4c00023c)                                                      \
    X(u32, MPI_UINT32_T, ompi_mpi_uint32_t, 0x4c00043d)                                                      \
    X(u64, MPI_UINT64_T, ompi_mpi_uint64_t, 0x4c00083e)                                                      \
    X(copy_nothing, MPI_COMM_NULL_COPY_FN, OMPI_C_MPI_COMM_NULL_COPY_FN, 0)
// clang-format on

#define MPI_FUNCTION_FIELD(name, parameters) int(*name) parameters;
#define MPI_OBJECT_FIELD(name, ...) void *name;
typedef struct {
    MPI_FUNCTIONS(MPI_FUNCTION_FIELD)
    MPI_OBJECTS(MPI_OBJECT_FIELD)
    void *same_buffer;
} Mpi;

/* Fills in `mpi`. These functions are for one thread at a time. */
xj_status mpi_open(bool open_mpi_first);
extern Mpi mpi;

bool mpi_has_started(void); /* whoever started it; needs no mpi_open */
void mpi_start(void);       /* and ends it at exit */
