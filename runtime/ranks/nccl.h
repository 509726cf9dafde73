/* What xjit uses of NCCL. Functions return 0 on success. */
#pragma once

#include <stddef.h>

typedef struct CUstream_st *NcclStream;
typedef struct ncclComm *NcclWorld;
typedef struct {
    char bytes[128];
} NcclId;

enum { NCCL_I8, NCCL_U8, NCCL_I32, NCCL_U32, NCCL_I64, NCCL_U64, NCCL_F16, NCCL_F32, NCCL_F64, NCCL_BF16 };
enum { NCCL_SUM, NCCL_PROD, NCCL_MAX, NCCL_MIN };

// clang-format off
/* X(result, name, parameters) */
#define NCCL_FUNCTIONS(X, Id)                                                                                \
    X(const char *, ncclGetErrorString, (unsigned code))                                                     \
    X(unsigned, ncclGetUniqueId, (Id *))                                                                     \
    X(unsigned, ncclCommInitRank, (NcclWorld *, int size, Id, int rank))                                     \
    X(unsigned, ncclCommAbort, (NcclWorld))                                                                  \
    X(unsigned, ncclGroupStart, (void))                                                                      \
    X(unsigned, ncclGroupEnd, (void))                                                                        \
    X(unsigned, ncclAllReduce, (const void *from, void *to, size_t count, unsigned type, unsigned op,        \
                                NcclWorld, NcclStream))                                                      \
    X(unsigned, ncclAllGather, (const void *from, void *to, size_t count, unsigned type, NcclWorld,          \
                                NcclStream))
// clang-format on
