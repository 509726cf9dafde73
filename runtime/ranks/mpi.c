/* The world of ranks, and collectives in host memory, through Open MPI. A world of one needs no library. An
 * error inside MPI ends the job with MPI's own message. */
#include "runtime/ranks/mpi.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/ranks/world.h"
#include "runtime/shared_library.h"

#define FUNCTION(name, parameters) int(*name) parameters; // NOLINT(bugprone-macro-parentheses)
#define OBJECT(name) void *name;                          // NOLINT(bugprone-macro-parentheses)
static struct {
    MPI_FUNCTIONS(FUNCTION)
    MPI_OBJECTS(OBJECT)
} mpi;

#define SYMBOL(name, ...) {#name, (void *)&mpi.name, false},
static const LibrarySymbol symbols[] = {MPI_FUNCTIONS(SYMBOL) MPI_OBJECTS(SYMBOL){0}};
static SharedLibrary library = {
    .title = "Open MPI", .variable = "XJIT_MPI", .symbols = symbols, .global = true};

/* What a rank is about to do. */
typedef struct {
    Digest digest;
    char text[112];
} Intent;

/* A process is one rank, so this is the process's. */
static struct {
    pthread_mutex_t lock;
    MpiWorld ranks; /* NULL until MPI has started */
    pid_t process;
    Intent *intents;
    Phrase ending; /* why there can be no more collectives; or empty */
    MpiOp combiner;
    DType dtype; /* this and `op` are what the combiner does now */
    Op op;
} world = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* ---- The world ---- */

static int launcher_number(const char *variable, int otherwise) {
    const char *text = getenv(variable);
    return text ? (int)strtol(text, NULL, 10) : otherwise;
}

static int world_size(void) { return launcher_number("OMPI_COMM_WORLD_SIZE", 1); }
bool world_is_launched(void) { return getenv("OMPI_COMM_WORLD_SIZE") != NULL; }
int ranks_local_index(void) { return MAX(launcher_number("OMPI_COMM_WORLD_LOCAL_RANK", 0), 0); }

xj_status xj_world(int *rank, int *size) {
    int own = launcher_number("OMPI_COMM_WORLD_RANK", 0), all = world_size();
    if (rank) *rank = own;
    if (size) *size = all;
    if (own < 0 || own >= all)
        return set_error(XJ_INVALID_ARGUMENT,
                         "there is no rank %d in a world of %d: leave OMPI_COMM_WORLD_RANK and "
                         "OMPI_COMM_WORLD_SIZE to mpirun",
                         own, all);
    if (!world_is_launched() && launcher_number("PMI_SIZE", 1) > 1)
        return set_error(XJ_UNSUPPORTED,
                         "this job was started by another MPI than Open MPI: use Open MPI's mpirun");
    return XJ_OK;
}

/* Every rank sees the same intents, so all of them end together. */
static xj_status compare_intents(const Intent *own) {
    if (!world.ending.at[0]) {
        mpi.MPI_Allgather(own, sizeof *own, mpi.ompi_mpi_uint8_t, world.intents, sizeof *own,
                          mpi.ompi_mpi_uint8_t, world.ranks);
        for (int rank = world_size() - 1; rank > 0; rank--)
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

/* A rank that fails does not finalise, so that mpirun ends the others at once. */
static void finalize_at_exit(int exit_status, void *user) {
    (void)user;
    int finalized = 0;
    if (exit_status != 0 || getpid() != world.process) return;
    mpi.MPI_Finalized(&finalized);
    if (!finalized) mpi.MPI_Finalize();
}

static void combine_elements(void *in, void *in_and_out, int *count,
                             MpiType *type) { // NOLINT(readability-non-const-parameter)
    (void)type;
    for (int i = 0; i < *count; i++) {
        Bits pair[] = {bits_load(world.dtype, in, i), bits_load(world.dtype, in_and_out, i)};
        bits_store(world.dtype, in_and_out, i, evaluate(world.op, world.dtype, world.dtype, pair));
    }
}

static xj_status start_mpi(void) {
    xj_status status = shared_library_open(&library, (const char *[]){"libmpi.so.40", NULL},
                                           "install it (on Debian, openmpi-bin)");
    if (status) return status;
    world.intents = heap_alloc(world_size() * sizeof *world.intents);
    if (!world.intents) return XJ_OUT_OF_MEMORY;
    int started = 0, threading = 0, key = 0;
    mpi.MPI_Initialized(&started);
    if (!started) {
        mpi.MPI_Init_thread(NULL, NULL, MPI_SERIALIZED, &threading);
        world.process = getpid();
        on_exit(finalize_at_exit, NULL);
    }
    mpi.MPI_Comm_dup(mpi.ompi_mpi_comm_world, &world.ranks);
    mpi.MPI_Op_create(combine_elements, true, &world.combiner);
    mpi.MPI_Comm_create_keyval(mpi.OMPI_C_MPI_COMM_NULL_COPY_FN, say_goodbye, &key, NULL);
    mpi.MPI_Comm_set_attr(mpi.ompi_mpi_comm_self, key, NULL);
    return XJ_OK;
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
    xj_status status = xj_world(NULL, &size);
    if (!status && call->op == OP_ALL_GATHER && call->attrs->length != size)
        return set_error(XJ_INVALID_PROGRAM, "this all_gather was built for %lld ranks, but there are %d",
                         (long long)call->attrs->length, size);
    if (status || size == 1) return status;
    if (!world.ranks) status = start_mpi();
    Intent own = intent_of(call, where);
    return status ? status : compare_intents(&own);
}

/* ---- Collectives ---- */

static xj_status gather(const void *mine, void *all, int64_t bytes) {
    if (world_size() == 1)
        memcpy(all, mine, bytes);
    else if (bytes > INT32_MAX)
        return set_error(XJ_LIMIT_EXCEEDED,
                         "all_gather takes under 2 GiB from each rank, not %s: split the array",
                         bytes_text(bytes).at);
    else
        mpi.MPI_Allgather(mine, (int)bytes, mpi.ompi_mpi_uint8_t, all, (int)bytes, mpi.ompi_mpi_uint8_t,
                          world.ranks);
    return XJ_OK;
}

/* MPI's own ops know neither halves nor NaN, so they serve only the common sums. */
static void reduce_in_place(char *data, int64_t bytes, DType dtype, Combine combine) {
    MpiType by_width[] = {mpi.ompi_mpi_uint8_t, mpi.ompi_mpi_uint16_t, mpi.ompi_mpi_uint32_t,
                          mpi.ompi_mpi_uint64_t};
    int width = dtype_bytes(dtype);
    MpiType type = by_width[__builtin_ctz(width)];
    bool native = combine == COMBINE_SUM && (dtype == XJ_F32 || dtype == XJ_F64);
    if (native) type = dtype == XJ_F32 ? mpi.ompi_mpi_float : mpi.ompi_mpi_double;
    world.dtype = dtype;
    world.op = combine_op(combine);
    for (int64_t done = 0, most = INT64_C(1) << 30; done < bytes; done += most)
        mpi.MPI_Allreduce(MPI_SAME_BUFFER, data + done, (int)(MIN(most, bytes - done) / width), type,
                          native ? mpi.ompi_mpi_op_sum : world.combiner, world.ranks);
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
    if (world_size() == 1) {
        pack(call, XJ_DTYPE_DEFAULT, NULL, operands, results);
        return XJ_OK;
    }
    char *packed = heap_alloc_aligned(pack(call, XJ_DTYPE_DEFAULT, NULL, NULL, NULL) + 1);
    xj_status status = packed ? meet(call, "") : XJ_OUT_OF_MEMORY;
    FOR_DTYPES(dtype) {
        if (status) break;
        int64_t bytes = pack(call, dtype, packed, operands, NULL);
        reduce_in_place(packed, bytes, dtype, call->attrs->combine);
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
    pthread_mutex_unlock(&world.lock);
    return status;
}

xj_status world_meet(const Call *call) {
    pthread_mutex_lock(&world.lock);
    return unlocking(meet(call, " on a GPU"));
}

xj_status world_gather(const void *mine, void *all, int64_t bytes) {
    pthread_mutex_lock(&world.lock);
    return unlocking(gather(mine, all, bytes));
}

xj_status ranks_on_host(const Call *call, const void *const *operands, void *const *results) {
    if (call->op == OP_RANK) return xj_world(results[0], NULL);
    pthread_mutex_lock(&world.lock);
    return unlocking(call->op == OP_ALL_REDUCE ? all_reduce(call, operands, results)
                                               : all_gather(call, operands[0], results[0]));
}
