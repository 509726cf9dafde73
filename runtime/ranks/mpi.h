/* What xjit uses of Open MPI, whose handles are the addresses of its objects. Functions return 0
 * on success. */
#pragma once

typedef struct ompi_communicator_t *MpiWorld;
typedef struct ompi_datatype_t *MpiType;
typedef struct ompi_op_t *MpiOp;
typedef void MpiCombine(void *in, void *in_and_out, int *count, MpiType *type);
typedef int MpiCopyHook(MpiWorld, int key, void *user, void *from, void *to, int *copied);
typedef int MpiDeleteHook(MpiWorld, int key, void *value, void *user);

enum { MPI_SERIALIZED = 2 };
#define MPI_SAME_BUFFER ((void *)1)

// clang-format off
#define MPI_FUNCTIONS(X)                                                                                     \
    X(MPI_Initialized, (int *))                                                                              \
    X(MPI_Finalized, (int *))                                                                                \
    X(MPI_Init_thread, (int *argc, char ***argv, int wanted, int *given))                                    \
    X(MPI_Finalize, (void))                                                                                  \
    X(MPI_Comm_dup, (MpiWorld, MpiWorld *))                                                                  \
    X(MPI_Comm_create_keyval, (MpiCopyHook *, MpiDeleteHook *, int *key, void *user))                        \
    X(MPI_Comm_set_attr, (MpiWorld, int key, void *value))                                                   \
    X(MPI_Op_create, (MpiCombine *, int commutes, MpiOp *))                                                  \
    X(MPI_Allreduce, (const void *from, void *to, int count, MpiType, MpiOp, MpiWorld))                      \
    X(MPI_Allgather, (const void *from, int count, MpiType, void *to, int each, MpiType, MpiWorld))

#define MPI_OBJECTS(X)                                                                                       \
    X(ompi_mpi_comm_world) X(ompi_mpi_comm_self) X(ompi_mpi_op_sum) X(ompi_mpi_float) X(ompi_mpi_double)     \
    X(ompi_mpi_uint8_t) X(ompi_mpi_uint16_t) X(ompi_mpi_uint32_t) X(ompi_mpi_uint64_t) X(OMPI_C_MPI_COMM_NULL_COPY_FN)
// clang-format on
