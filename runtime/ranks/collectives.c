/* Collectives in host memory, through MPI. A world of one needs no library. An error inside MPI ends the job
 * with MPI's own message. */
#include "runtime/ranks/world.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* An op of our own, and what it does now. */
static struct {
    MpiOp handle;
    DType dtype;
    Op op;
} combiner;

static void combine_elements(void *in, void *in_and_out, int *count, MpiType *type) {
    (void)type;
    for (int i = 0; i < *count; i++) {
        Bits pair[] = {bits_load(combiner.dtype, in, i), bits_load(combiner.dtype, in_and_out, i)};
        bits_store(combiner.dtype, in_and_out, i,
                   evaluate(combiner.op, combiner.dtype, combiner.dtype, pair));
    }
}

static Intent intent_of(const Call *call, const char *where) {
    Phrase text = phrase_printf("%s%s", op_info[call->op].name, where);
    if (call->op == OP_ALL_REDUCE)
        text = phrase_printf("%s (%s)", text.at, combine_name(call->attrs->combine));
    Intent intent = {.digest = digest(text.at, strlen(text.at))};
    for (int i = 0; i < call->operand_count; i++) {
        Phrase type = type_text(call->operands[i].dtype, &call->operands[i].shape);
        intent.digest =
            digest((Digest[]){intent.digest, digest(type.at, strlen(type.at))}, 2 * sizeof(Digest));
        text = phrase_printf("%s%s %s", text.at, i ? "," : " of", type.at);
    }
    memcpy(intent.text, text.at, MIN(strlen(text.at), sizeof intent.text - 1));
    return intent;
}

static xj_status meet(const Call *call, const char *where) {
    int size = 1;
    xj_status status = world_place(NULL, &size);
    if (!status && call->op == OP_ALL_GATHER && call->attrs->length != size)
        return set_error(XJ_INVALID_PROGRAM, "this all_gather was built for %lld ranks, but there are %d",
                         (long long)call->attrs->length, size);
    if (status || size == 1) return status;
    Intent own = intent_of(call, where);
    return world_meet(&own);
}

static bool is_alone(void) {
    int size = 0;
    return world_place(NULL, &size) == XJ_OK && size == 1;
}

static xj_status gather(const void *mine, void *all, int64_t bytes) {
    if (is_alone())
        memcpy(all, mine, bytes);
    else if (bytes > INT32_MAX)
        return set_error(XJ_LIMIT_EXCEEDED,
                         "all_gather takes under 2 GiB from each rank, not %s: split the array",
                         bytes_text(bytes).at);
    else
        mpi.MPI_Allgather(mine, (int)bytes, mpi.u8, all, (int)bytes, mpi.u8, world_ranks);
    return XJ_OK;
}

/* MPI's own ops know neither halves nor NaN, so they serve only the common sums. */
static void reduce_in_place(char *data, int64_t bytes, DType dtype, Combine combine) {
    MpiType by_width[] = {mpi.u8, mpi.u16, mpi.u32, mpi.u64};
    int width = dtype_bytes(dtype);
    MpiType type = by_width[__builtin_ctz(width)];
    bool native = combine == COMBINE_SUM && (dtype == XJ_F32 || dtype == XJ_F64);
    if (native) type = dtype == XJ_F32 ? mpi.f32 : mpi.f64;
    if (!combiner.handle) mpi.MPI_Op_create(combine_elements, true, &combiner.handle);
    combiner.dtype = dtype;
    combiner.op = combine_op(combine);
    for (int64_t done = 0, most = INT64_C(1) << 30; done < bytes; done += most)
        mpi.MPI_Allreduce(mpi.same_buffer, data + done, (int)(MIN(most, bytes - done) / width), type,
                          native ? mpi.sum : combiner.handle, world_ranks);
}

/* Copies the arrays of one type (by default, all) and returns their bytes. `packed` stands in for a NULL
 * list; with two such, nothing is copied. */
static int64_t pack(const Call *call, DType dtype, char *packed, const void *const *from, void *const *to) {
    int64_t offset = 0;
    for (int i = 0; i < call->operand_count; i++) {
        int64_t bytes = type_bytes(call->operands[i].dtype, &call->operands[i].shape);
        if (!bytes || (dtype && call->operands[i].dtype != dtype)) continue;
        if (from || to) memcpy(to ? to[i] : packed + offset, from ? from[i] : packed + offset, bytes);
        offset += bytes;
    }
    return offset;
}

/* The operands of each type travel as one message. */
static xj_status all_reduce(const Call *call, const void *const *operands, void *const *results) {
    if (is_alone()) {
        pack(call, XJ_DTYPE_DEFAULT, NULL, operands, results);
        return XJ_OK;
    }
    char *packed = heap_alloc_aligned(pack(call, XJ_DTYPE_DEFAULT, NULL, NULL, NULL) + 1);
    xj_status status = packed ? meet(call, "") : XJ_OUT_OF_MEMORY;
    FOR_DTYPES(dtype) {
        if (status) break;
        int64_t bytes = pack(call, dtype, packed, operands, NULL);
        if (bytes) reduce_in_place(packed, bytes, dtype, call->attrs->combine);
        pack(call, dtype, packed, NULL, results);
    }
    free(packed);
    return status;
}

static xj_status all_gather(const Call *call, const void *operand, void *result) {
    int64_t bytes = type_bytes(call->operands[0].dtype, &call->operands[0].shape);
    xj_status status = meet(call, "");
    return status || !bytes ? status : gather(operand, result, bytes);
}

static xj_status unlocking(xj_status status) {
    pthread_mutex_unlock(&lock);
    return status;
}

xj_status meet_for_gpu(const Call *call) {
    pthread_mutex_lock(&lock);
    return unlocking(meet(call, " on a GPU"));
}

xj_status gather_on_host(const void *mine, void *all, int64_t bytes) {
    pthread_mutex_lock(&lock);
    return unlocking(gather(mine, all, bytes));
}

xj_status ranks_on_host(const Call *call, const void *const *operands, void *const *results) {
    if (call->op == OP_RANK) return world_place(results[0], NULL);
    pthread_mutex_lock(&lock);
    return unlocking(call->op == OP_ALL_REDUCE ? all_reduce(call, operands, results)
                                               : all_gather(call, operands[0], results[0]));
}
