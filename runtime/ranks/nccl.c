/* Collectives between GPUs, through NCCL. What it cannot do is left to the host, by every rank alike. */
#include "runtime/ranks/nccl.h"
#include "runtime/ranks/world.h"
#include "runtime/shared_library.h"

#include <stdlib.h>

#define FUNCTION(result, name, parameters) result(*name) parameters;
static struct {
    NCCL_FUNCTIONS(FUNCTION, NcclId)
} nccl;

#define SYMBOL(result, name, parameters) {#name, (void *)&nccl.name, false},
static const LibrarySymbol symbols[] = {NCCL_FUNCTIONS(SYMBOL, NcclId){0}};
static SharedLibrary library = {.title = "NCCL", .variable = "XJIT_NCCL", .symbols = symbols};

/* What each rank tells the others as NCCL starts. */
typedef struct {
    NcclId id;
    Phrase problem; /* or empty */
} Report;

struct GpuRanks {
    NcclWorld world;
    Report own, all[];
};

static xj_status check(unsigned code, const char *name) {
    if (!code) return XJ_OK;
    return set_error(XJ_DEVICE_ERROR,
                     "%s failed (%s): give each rank its own GPU; NCCL_DEBUG=WARN tells more", name,
                     nccl.ncclGetErrorString(code));
}

/* Whether every rank has succeeded so far. If not, each is left with the problem of the first that
 * has not. */
static bool all_succeeded(GpuRanks *ranks, xj_status status, int size) {
    if (status) ranks->own.problem = phrase_printf("%s", xj_last_error());
    gather_on_host(&ranks->own, ranks->all, sizeof ranks->own);
    for (int rank = size - 1; rank >= 0; rank--)
        if (ranks->all[rank].problem.at[0])
            ranks->own.problem = phrase_printf("on rank %d, %s", rank, ranks->all[rank].problem.at);
    return !ranks->own.problem.at[0];
}

static void start_nccl(GpuRanks *ranks, const xj_device *gpu, int rank, int size) {
    Phrase remedy = phrase_printf("install it (libnccl2, or pip's nvidia-nccl-cu%d)", cuda_release_for(gpu));
    xj_status status = shared_library_open(&library, (const char *[]){"libnccl.so.2", NULL}, remedy.at);
    if (!status && rank == 0) status = check(nccl.ncclGetUniqueId(&ranks->own.id), "ncclGetUniqueId");
    if (!all_succeeded(ranks, status, size)) return;
    status = check(nccl.ncclCommInitRank(&ranks->world, size, ranks->all[0].id, rank), "ncclCommInitRank");
    if (status) ranks->world = NULL;
    all_succeeded(ranks, status, size);
}

void ranks_close(GpuRanks *ranks) {
    if (ranks && ranks->world) nccl.ncclCommAbort(ranks->world);
    free(ranks);
}

/* NCCL has no 16-bit integers, and its min and max drop a NaN. */
static bool nccl_can_do(const Call *call) {
    bool arithmetic = call->attrs->combine == COMBINE_SUM || call->attrs->combine == COMBINE_PROD;
    bool ordering = call->attrs->combine == COMBINE_MIN || call->attrs->combine == COMBINE_MAX;
    for (int i = 0; call->op == OP_ALL_REDUCE && i < call->operand_count; i++) {
        DType dtype = call->operands[i].dtype;
        if (dtype != XJ_I16 && dtype != XJ_U16 && (arithmetic || (ordering && !is_float(dtype)))) continue;
        set_error(XJ_UNSUPPORTED, "NCCL has no exact %s of %s", combine_name(call->attrs->combine),
                  xj_dtype_name(dtype));
        return false;
    }
    return true;
}

static xj_status all_reduce(NcclWorld world, Queue queue, const Call *call, const void *const *operands,
                            void *const *results) {
    static const unsigned types[] = {
        [XJ_BOOL] = NCCL_U8,   [XJ_I8] = NCCL_I8,   [XJ_U8] = NCCL_U8,   [XJ_I32] = NCCL_I32,
        [XJ_U32] = NCCL_U32,   [XJ_I64] = NCCL_I64, [XJ_U64] = NCCL_U64, [XJ_F16] = NCCL_F16,
        [XJ_BF16] = NCCL_BF16, [XJ_F32] = NCCL_F32, [XJ_F64] = NCCL_F64};
    static const unsigned ops[] = {[COMBINE_SUM] = NCCL_SUM,
                                   [COMBINE_PROD] = NCCL_PROD,
                                   [COMBINE_MIN] = NCCL_MIN,
                                   [COMBINE_MAX] = NCCL_MAX};
    unsigned code = nccl.ncclGroupStart();
    for (int i = 0; i < call->operand_count && !code; i++) {
        const Type *type = &call->operands[i];
        code = nccl.ncclAllReduce(operands[i], results[i], shape_size(&type->shape), types[type->dtype],
                                  ops[call->attrs->combine], world, queue.stream);
    }
    unsigned ended = nccl.ncclGroupEnd();
    return check(code ? code : ended, "ncclAllReduce");
}

static int64_t operand_bytes(const Call *call, int i) {
    return type_bytes(call->operands[i].dtype, &call->operands[i].shape);
}

xj_status ranks_on_gpu(GpuRanks **ranks, Queue queue, const Call *call, const void *const *operands,
                       void *const *results, bool *declined) {
    int rank = 0, size = 1;
    xj_status status = world_place(&rank, &size);
    if (status) return status;
    if (call->op == OP_RANK) return queue_copy(queue, results[0], &rank, sizeof rank, TO_DEVICE);
    status = meet_for_gpu(call);
    bool alone = size == 1 && !getenv("OMPI_COMM_WORLD_SIZE"); /* `mpirun -n 1` tries NCCL on one GPU */
    if (status || alone) {
        for (int i = 0; i < call->operand_count && !status; i++)
            status = queue_copy(queue, results[i], operands[i], operand_bytes(call, i), ON_DEVICE);
        return status;
    }
    if (!*ranks) {
        *ranks = heap_alloc(sizeof **ranks + size * sizeof(Report));
        if (!*ranks) return XJ_OUT_OF_MEMORY;
        start_nccl(*ranks, queue.device, rank, size);
    }
    const char *problem = (*ranks)->own.problem.at;
    if (*problem) set_error(XJ_UNAVAILABLE, "%s", problem);
    *declined = *problem || !nccl_can_do(call);
    if (*declined) return XJ_OK;
    if (call->op == OP_ALL_REDUCE) return all_reduce((*ranks)->world, queue, call, operands, results);
    return check(nccl.ncclAllGather(operands[0], results[0], operand_bytes(call, 0), NCCL_U8, (*ranks)->world,
                                    queue.stream),
                 "ncclAllGather");
}
