/* The few declarations of the CUDA driver that xjit uses, so that building needs no toolkit. A test holds
 * them to cuda.h where that is installed. All are in CUDA 11.0, but for those marked newer. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef unsigned CudaResult;
typedef unsigned long long CudaAddress;
typedef struct CUctx_st *CudaContext;
typedef struct CUstream_st *CudaStream;
typedef struct CUevent_st *CudaEvent;
typedef struct CUmod_st *CudaModule;
typedef struct CUfunc_st *CudaFunction;
typedef struct CUlinkState_st *CudaLinker;
typedef struct CUgraph_st *CudaGraph;
typedef struct CUgraphExec_st *CudaReplay;
typedef struct CUgraphNode_st *CudaNode;
typedef uint64_t CudaCondition;
struct CUtensorMap_st;
struct CUgraphEdgeData_st;
struct CUgraphNodeParams_st;

/* A CUgraphNodeParams, of type NODE_CONDITIONAL. */
typedef struct {
    unsigned type, reserved[3];
    CudaCondition condition;
    unsigned kind, body_count;
    CudaGraph *bodies; /* the driver sets it */
    CudaContext context;
    long long zeros[26];
} ConditionalNode;

/* X(name, suffix of its symbol, parameters). Without the suffix, dlsym would find an older ABI. */
// clang-format off
#define DRIVER_FUNCTIONS(X)                                                                                  \
    X(cuDriverGetVersion, , (int *version))                                                                  \
    X(cuInit, , (unsigned flags))                                                                            \
    X(cuGetErrorName, , (CudaResult result, const char **name))                                              \
    X(cuDeviceGetCount, , (int *count))                                                                      \
    X(cuDeviceGet, , (int *device, int ordinal))                                                             \
    X(cuDeviceGetName, , (char *name, int size, int device))                                                 \
    X(cuDeviceGetPCIBusId, , (char *id, int size, int device))                                               \
    X(cuDeviceGetAttribute, , (int *value, unsigned attribute, int device))                                  \
    X(cuDeviceTotalMem, _v2, (size_t *bytes, int device))                                                    \
    X(cuDevicePrimaryCtxRetain, , (CudaContext *context, int device))                                        \
    X(cuDevicePrimaryCtxRelease, _v2, (int device))                                                          \
    X(cuCtxPushCurrent, _v2, (CudaContext context))                                                          \
    X(cuCtxPopCurrent, _v2, (CudaContext *context))                                                          \
    X(cuMemGetInfo, _v2, (size_t *available, size_t *total))                                                 \
    X(cuMemAlloc, _v2, (CudaAddress *address, size_t bytes))                                                 \
    X(cuMemFree, _v2, (CudaAddress address))                                                                 \
    X(cuPointerGetAttribute, , (void *value, unsigned attribute, CudaAddress address))                       \
    X(cuMemcpyHtoDAsync, _v2, (CudaAddress to, const void *from, size_t bytes, CudaStream stream))           \
    X(cuMemcpyDtoHAsync, _v2, (void *to, CudaAddress from, size_t bytes, CudaStream stream))                 \
    X(cuMemcpyDtoDAsync, _v2, (CudaAddress to, CudaAddress from, size_t bytes, CudaStream stream))           \
    X(cuMemsetD8Async, , (CudaAddress to, unsigned char value, size_t bytes, CudaStream stream))             \
    X(cuStreamCreate, , (CudaStream *stream, unsigned flags))                                                \
    X(cuStreamDestroy, _v2, (CudaStream stream))                                                             \
    X(cuStreamSynchronize, , (CudaStream stream))                                                            \
    X(cuStreamQuery, , (CudaStream stream))                                                                  \
    X(cuStreamWaitEvent, , (CudaStream stream, CudaEvent event, unsigned flags))                             \
    X(cuEventCreate, , (CudaEvent *event, unsigned flags))                                                   \
    X(cuEventDestroy, _v2, (CudaEvent event))                                                                \
    X(cuEventRecord, , (CudaEvent event, CudaStream stream))                                                 \
    X(cuEventElapsedTime, , (float *ms, CudaEvent start, CudaEvent end))                                     \
    X(cuLinkCreate, _v2, (unsigned count, unsigned *options, void **values, CudaLinker *linker))             \
    X(cuLinkAddData, _v2, (CudaLinker linker, unsigned kind, void *data, size_t bytes, const char *name,     \
                           unsigned count, unsigned *options, void **values))                                \
    X(cuLinkComplete, , (CudaLinker linker, void **image, size_t *bytes))                                    \
    X(cuLinkDestroy, , (CudaLinker linker))                                                                  \
    X(cuModuleLoadData, , (CudaModule *module, const void *image))                                           \
    X(cuModuleUnload, , (CudaModule module))                                                                 \
    X(cuModuleGetFunction, , (CudaFunction *function, CudaModule module, const char *name))                  \
    X(cuFuncSetAttribute, , (CudaFunction function, unsigned attribute, int value))                          \
    X(cuLaunchKernel, , (CudaFunction function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z,     \
                         unsigned threads_x, unsigned threads_y, unsigned threads_z, unsigned shared_bytes,  \
                         CudaStream stream, void **parameters, void **extra))                                \
    X(cuStreamBeginCapture, _v2, (CudaStream stream, unsigned mode))                                         \
    X(cuStreamEndCapture, , (CudaStream stream, CudaGraph *graph))                                           \
    X(cuGraphDestroy, , (CudaGraph graph))                                                                   \
    X(cuGraphLaunch, , (CudaReplay replay, CudaStream stream))                                               \
    X(cuGraphExecDestroy, , (CudaReplay replay))

#define DRIVER_NEWER_FUNCTIONS(X) /* 12.0, and 11.4 */                                                       \
    X(cuTensorMapEncodeTiled, , (struct CUtensorMap_st *map, unsigned type, uint32_t rank, void *address,    \
                                 const uint64_t *extents, const uint64_t *strides, const uint32_t *box,      \
                                 const uint32_t *steps, unsigned interleave, unsigned swizzle,               \
                                 unsigned fetch, unsigned fill))                                             \
    X(cuGraphInstantiateWithFlags, , (CudaReplay *replay, CudaGraph graph, unsigned long long flags))

#define DRIVER_CONDITIONAL_FUNCTIONS(X) /* 12.3 */                                                           \
    X(cuGraphConditionalHandleCreate, , (CudaCondition *condition, CudaGraph graph, CudaContext context,     \
                                         unsigned initial, unsigned flags))                                  \
    X(cuGraphAddNode, _v2, (CudaNode *node, CudaGraph graph, const CudaNode *after,                          \
                            const struct CUgraphEdgeData_st *edges, size_t count,                            \
                            struct CUgraphNodeParams_st *parameters))                                        \
    X(cuStreamGetCaptureInfo, _v3, (CudaStream stream, unsigned *state, uint64_t *id, CudaGraph *graph,      \
                                    const CudaNode **last, const struct CUgraphEdgeData_st **edges,          \
                                    size_t *count))                                                          \
    X(cuStreamUpdateCaptureDependencies, _v2, (CudaStream stream, CudaNode *last,                            \
                                               const struct CUgraphEdgeData_st *edges, size_t count,         \
                                               unsigned flags))                                              \
    X(cuStreamBeginCaptureToGraph, , (CudaStream stream, CudaGraph graph, const CudaNode *after,             \
                                      const struct CUgraphEdgeData_st *edges, size_t count, unsigned mode))

/* X(our name, cuda.h's, value) */
#define DRIVER_CONSTANTS(X)                                                                                  \
    X(DRIVER_INVALID_VALUE, CUDA_ERROR_INVALID_VALUE, 1)                                                     \
    X(DRIVER_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY, 2)                                                     \
    X(DRIVER_NOT_INITIALIZED, CUDA_ERROR_NOT_INITIALIZED, 3)                                                 \
    X(DRIVER_IS_STUB, CUDA_ERROR_STUB_LIBRARY, 34)                                                           \
    X(DRIVER_DEVICE_BUSY, CUDA_ERROR_DEVICE_UNAVAILABLE, 46)                                                 \
    X(DRIVER_NO_DEVICE, CUDA_ERROR_NO_DEVICE, 100)                                                           \
    X(DRIVER_BAD_MEMORY, CUDA_ERROR_ECC_UNCORRECTABLE, 214)                                                  \
    X(DRIVER_INVALID_PTX, CUDA_ERROR_INVALID_PTX, 218)                                                       \
    X(DRIVER_NO_JIT, CUDA_ERROR_JIT_COMPILER_NOT_FOUND, 221)                                                 \
    X(DRIVER_PTX_TOO_NEW, CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222)                                           \
    X(DRIVER_JIT_DISABLED, CUDA_ERROR_JIT_COMPILATION_DISABLED, 223)                                         \
    X(DRIVER_CONTAINED, CUDA_ERROR_CONTAINED, 226)                                                           \
    X(DRIVER_STILL_RUNNING, CUDA_ERROR_NOT_READY, 600)                                                       \
    X(DRIVER_ILLEGAL_ADDRESS, CUDA_ERROR_ILLEGAL_ADDRESS, 700)                                               \
    X(DRIVER_OUT_OF_RESOURCES, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, 701)                                      \
    X(DRIVER_TIMEOUT, CUDA_ERROR_LAUNCH_TIMEOUT, 702)                                                        \
    X(DRIVER_ASSERTION, CUDA_ERROR_ASSERT, 710)                                                              \
    X(DRIVER_FIRST_FAULT, CUDA_ERROR_HARDWARE_STACK_ERROR, 714)                                              \
    X(DRIVER_LAST_FAULT, CUDA_ERROR_LAUNCH_FAILED, 719)                                                      \
    X(DRIVER_TENSOR_MEMORY_LEAK, CUDA_ERROR_TENSOR_MEMORY_LEAK, 721)                                         \
    X(DRIVER_NOT_READY, CUDA_ERROR_SYSTEM_NOT_READY, 802)                                                    \
    X(DRIVER_MISMATCH, CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, 803)                                               \
    X(DRIVER_NO_COMPATIBILITY, CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE, 804)                               \
    X(DRIVER_MPS_TERMINATED, CUDA_ERROR_MPS_CLIENT_TERMINATED, 810)                                          \
    X(DRIVER_EXTERNAL_DEVICE, CUDA_ERROR_EXTERNAL_DEVICE, 911)                                               \
    X(DRIVER_UNKNOWN, CUDA_ERROR_UNKNOWN, 999)                                                               \
    X(DEVICE_MULTIPROCESSORS, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                                  \
    X(DEVICE_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                                        \
    X(DEVICE_MINOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                                        \
    X(DEVICE_SHARED_BYTES, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97)                        \
    X(POINTER_DEVICE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)                                                \
    X(FUNCTION_SHARED_BYTES, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)                             \
    X(STREAM_NON_BLOCKING, CU_STREAM_NON_BLOCKING, 1)                                                        \
    X(EVENT_UNTIMED, CU_EVENT_DISABLE_TIMING, 2)                                                             \
    X(CAPTURE_RELAXED, CU_STREAM_CAPTURE_MODE_RELAXED, 2)                                                    \
    X(CAPTURE_SET_LAST, CU_STREAM_SET_CAPTURE_DEPENDENCIES, 1)                                               \
    X(NODE_CONDITIONAL, CU_GRAPH_NODE_TYPE_CONDITIONAL, 13)                                                  \
    X(CONDITIONAL_IF, CU_GRAPH_COND_TYPE_IF, 0)                                                              \
    X(CONDITIONAL_WHILE, CU_GRAPH_COND_TYPE_WHILE, 1)                                                        \
    X(MAP_OF_U8, CU_TENSOR_MAP_DATA_TYPE_UINT8, 0)                                                           \
    X(MAP_OF_U16, CU_TENSOR_MAP_DATA_TYPE_UINT16, 1)                                                         \
    X(MAP_OF_TF32, CU_TENSOR_MAP_DATA_TYPE_TFLOAT32, 11)                                                     \
    X(MAP_SWIZZLE_128, CU_TENSOR_MAP_SWIZZLE_128B, 3)                                                        \
    X(MAP_FETCHES_128, CU_TENSOR_MAP_L2_PROMOTION_L2_128B, 2)                                                \
    X(JIT_INPUT_PTX, CU_JIT_INPUT_PTX, 1)                                                                    \
    X(JIT_LOG, CU_JIT_ERROR_LOG_BUFFER, 5)                                                                   \
    X(JIT_LOG_BYTES, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6) \
    X(JIT_LEVEL, CU_JIT_OPTIMIZATION_LEVEL, 7)
// clang-format on

#define DRIVER_CONSTANT(ours, theirs, value) ours = (value),
enum { DRIVER_CONSTANTS(DRIVER_CONSTANT) };
#undef DRIVER_CONSTANT
