/* Buffers: arrays that can be deleted or donated while JAX still has their handles. */
#include "pjrt/plugin.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* By PJRT's number, with xjit's name. Each takes whole bytes on the host. Any after these takes one. */
static const struct {
    const char *name;
    int bytes;
} types[] = {{"invalid", 1}, {"bool", 1}, {"i8", 1},  {"i16", 2},   {"i32", 4},    {"i64", 8},
             {"u8", 1},      {"u16", 2},  {"u32", 4}, {"u64", 8},   {"f16", 2},    {"f32", 4},
             {"f64", 8},     {"bf16", 2}, {"c64", 8}, {"c128", 16}, {"f8e5m2", 1}, {"f8e4m3fn", 1}};

/* Guards every buffer's `array`, `holds` and `deleted`. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static int element_bytes(int type) { return type < COUNT_OF(types) ? types[type].bytes : 1; }

Buffer *buffer_new(Client *client, xj_dtype dtype, xj_shape shape) {
    const char *name = xj_dtype_name(dtype);
    int type = COUNT_OF(types) - 1;
    while (type && strcmp(types[type].name, name) != 0) type--;
    Buffer *buffer = malloc(sizeof *buffer);
    if (buffer) *buffer = (Buffer){client, NULL, type, shape};
    return buffer;
}

Error *buffer_hold(Buffer *buffer) {
    pthread_mutex_lock(&lock);
    bool deleted = buffer->deleted, usable = !deleted && buffer->array;
    buffer->holds += usable;
    pthread_mutex_unlock(&lock);
    if (usable) return NULL;
    return deleted ? error_new(CODE_INVALID_ARGUMENT, "this array has been deleted or donated")
                   : error_new(CODE_CANCELLED, "the run that was to compute this array was interrupted");
}

static void let_go(Buffer *buffer, int holds, bool deleting) {
    xj_array *unused = NULL;
    pthread_mutex_lock(&lock);
    buffer->holds -= holds;
    buffer->deleted |= deleting;
    if (buffer->deleted && !buffer->holds) unused = buffer->array, buffer->array = NULL;
    pthread_mutex_unlock(&lock);
    xj_array_free(unused);
}

void buffer_release(Buffer *buffer) { let_go(buffer, 1, false); }

xj_array *buffer_donate(Buffer *buffer) {
    pthread_mutex_lock(&lock);
    xj_array *array = buffer->holds == 1 ? buffer->array : NULL;
    if (array) buffer->array = NULL;
    buffer->deleted = true;
    pthread_mutex_unlock(&lock);
    return array;
}

/* ---- To and from the host ---- */

/* Copies the axes from `axis` on, of which those from `dense` on lie together in `run` bytes. Returns the
 * end. */
static char *pack(char *to, const char *from, const FromHostArgs *args, size_t axis, size_t dense,
                  size_t run) {
    if (axis == dense) return mempcpy(to, from, run);
    for (int64_t i = 0; i < args->dims[axis]; i++)
        to = pack(to, from + i * args->byte_strides[axis], args, axis + 1, dense, run);
    return to;
}

static Error *fill(Buffer *buffer, const FromHostArgs *args) {
    size_t bytes = element_bytes(args->type), run = bytes, dense = args->rank;
    for (size_t axis = args->rank; axis--;) {
        bool follows =
            !args->stride_count || args->dims[axis] == 1 || args->byte_strides[axis] == (int64_t)bytes;
        bytes *= buffer->shape.dims[axis] = args->dims[axis];
        if (follows && dense == axis + 1) dense = axis, run = bytes;
    }
    char *packed = dense && bytes ? malloc(bytes) : NULL;
    if (dense && bytes && !packed) return no_memory();
    if (packed) pack(packed, args->data, args, 0, dense, run);
    xj_dtype dtype;
    bool known = args->type < COUNT_OF(types) && !xj_dtype_parse(types[args->type].name, &dtype);
    xj_status status = xj_array_from_host(args->client->device, known ? dtype : XJ_U8,
                                          known ? buffer->shape : XJ_SHAPE((int64_t)bytes),
                                          packed ?: args->data, &buffer->array);
    free(packed);
    return error_of(status);
}

static Error *from_host(FromHostArgs *args) {
    if (args->rank > XJ_MAX_RANK) return error_new(CODE_UNIMPLEMENTED, "xjit's arrays have at most 16 axes");
    Buffer *buffer = malloc(sizeof *buffer);
    if (!buffer) return no_memory();
    *buffer = (Buffer){args->client, NULL, args->type, {(int)args->rank}};
    Error *error = fill(buffer, args);
    if (error) free(buffer);
    args->buffer = error ? NULL : buffer;
    args->done = event_of(NULL);
    return error;
}

static Error *to_host(ToHostArgs *args) {
    Error *error = buffer_hold(args->buffer);
    if (error) return error;
    size_t bytes = xj_array_bytes(args->buffer->array);
    if (args->data)
        error = error_of(
            xj_array_to_host(args->buffer->array, args->data, args->bytes < bytes ? args->bytes : bytes));
    buffer_release(args->buffer);
    args->bytes = bytes;
    args->done = event_of(error);
    return NULL;
}

/* Has the device do it, as a program whose output is its input. */
static xj_status copy_array(const Client *client, xj_array *array, xj_array **copy) {
    if (client->on_host)
        return xj_array_from_host(client->device, xj_array_dtype(array), xj_array_shape(array),
                                  xj_array_data(array), copy);
    xj_graph *g = xj_graph_new();
    xj_program *program = NULL;
    xj_output(g, "copy", xj_input(g, "array", xj_array_dtype(array), xj_array_shape(array)));
    xj_status status = xj_compile(g, client->device, NULL, &program) ?: xj_run(program, &array, 1, copy, 1);
    xj_program_free(program);
    xj_graph_free(g);
    return status;
}

static Error *copy(CopyArgs *args) {
    Buffer *buffer = args->buffer;
    Error *error = buffer_hold(buffer);
    if (error) return error;
    args->copy = malloc(sizeof *buffer);
    if (args->copy) *args->copy = (Buffer){buffer->client, NULL, buffer->type, buffer->shape};
    error =
        args->copy ? error_of(copy_array(buffer->client, buffer->array, &args->copy->array)) : no_memory();
    buffer_release(buffer);
    if (error) free(args->copy);
    return error;
}

/* A buffer's event is asked for only to wait on it, so this is where a GPU's work is waited for. */
static Error *wait_for(Buffer *buffer) {
    Error *error = buffer_hold(buffer);
    if (error) return error;
    buffer_release(buffer);
    return error_of(xj_device_wait(buffer->client->device));
}

static Error *address(Query *query) {
    Buffer *buffer = query->self;
    query->object = xj_array_data(buffer->array);
    return buffer->deleted && buffer->holds ? NULL : wait_for(buffer);
}

static Error *hold(Query *query) { return buffer_hold(query->self); }

ANSWER(release, Buffer, buffer_release(self))
ANSWER(delete_array, Buffer, let_go(self, 0, true))
ANSWER(destroy, Buffer, xj_array_free(self ? self->array : NULL); free(self))
ANSWER(ready_event, Buffer, query->object = event_of(wait_for(self)))
ANSWER(is_deleted, Buffer, query->flag = self->deleted)
ANSWER(is_on_cpu, Buffer, query->flag = self->client->on_host)
ANSWER(type_of, Buffer, query->number = self->type)
ANSWER(dimensions, Buffer, query->list = ((List){self->shape.dims, self->shape.rank}))
ANSWER(dynamic_dimensions, Buffer, query->list = (List){0})
ANSWER(bytes_of, Buffer, query->count = xj_array_bytes(self->array))
ANSWER(client_of, Buffer, query->object = self->client)

void serve_buffers(Api *api) {
    SERVE(CLIENT_BUFFER_FROM_HOST, from_host);
    SERVE(BUFFER_TO_HOST, to_host);
    SERVE(BUFFER_COPY_TO_DEVICE, copy);
    SERVE(BUFFER_COPY_TO_MEMORY, copy);
    SERVE(BUFFER_UNSAFE_POINTER, address);
    SERVE(BUFFER_DATA, address);
    SERVE(BUFFER_HOLD, hold);
    SERVE(BUFFER_RELEASE, release);
    SERVE(BUFFER_DELETE, delete_array);
    SERVE(BUFFER_DESTROY, destroy);
    SERVE(BUFFER_READY_EVENT, ready_event);
    SERVE(BUFFER_IS_DELETED, is_deleted);
    SERVE(BUFFER_IS_ON_CPU, is_on_cpu);
    SERVE(BUFFER_TYPE, type_of);
    SERVE(BUFFER_DIMENSIONS, dimensions);
    SERVE(BUFFER_UNPADDED_DIMENSIONS, dimensions);
    SERVE(BUFFER_DYNAMIC_DIMENSIONS, dynamic_dimensions);
    SERVE(BUFFER_BYTES, bytes_of);
    SERVE(BUFFER_DEVICE, client_of);
    SERVE(BUFFER_MEMORY, client_of);
}
