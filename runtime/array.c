/* Arrays: making, wrapping, reading, writing and freeing them. */
#include "runtime/device.h"

#include <math.h>
#include <stdlib.h>

/* Makes the handle for an array that is complete, and lists it with its device. */
static xj_status array_publish(const xj_array *complete, xj_array **result) {
    xj_array *array = *result = heap_alloc(sizeof *array);
    if (!array) return XJ_OUT_OF_MEMORY;
    *array = *complete;
    array->references = 1;
    array->device->references++;
    list_add(&array->device->arrays, &array->link);
    return XJ_OK;
}

xj_status array_allocate(xj_device *device, Type type, const char *purpose, xj_array **result) {
    xj_array array = {.device = device, .bytes = type_bytes(type.dtype, &type.shape), .type = type};
    xj_status status =
        device_allocate(device, array.bytes, purpose, &array.data) ?: array_publish(&array, result);
    if (status) device_release(device, array.data, array.bytes);
    return status;
}

/* With zeros if `data` is NULL. */
static xj_status array_filled(xj_device *device, Type type, const void *data, xj_array **result) {
    xj_status status = device_enter(device);
    if (status) return status;
    xj_array *array = NULL;
    status = array_allocate(device, type, "an array", &array);
    if (!status && array->bytes)
        status = data ? queue_copy(device_queue(device), array->data, data, array->bytes, TO_DEVICE)
                      : device->backend->zero(device_queue(device), array->data, array->bytes);
    device_leave(device);
    if (status)
        xj_array_free(array);
    else
        *result = array;
    return status;
}

xj_status xj_array_new(xj_device *device, xj_dtype dtype, xj_shape shape, xj_array **array) {
    if (array) *array = NULL;
    if (!device || !array) return NULL_ARGUMENT("the device or the place for the array");
    return type_check(dtype, &shape) ?: array_filled(device, (Type){dtype, shape}, NULL, array);
}

xj_status xj_array_from_host(xj_device *device, xj_dtype dtype, xj_shape shape, const void *data,
                             xj_array **array) {
    if (array) *array = NULL;
    if (!device || !array) return NULL_ARGUMENT("the device or the place for the array");
    xj_status status = type_check(dtype, &shape);
    if (!status && !data && shape_size(&shape)) status = NULL_ARGUMENT("the data");
    return status ? status : array_filled(device, (Type){dtype, shape}, data, array);
}

static xj_status check_memory(xj_device *device, DType dtype, const void *data) {
    if (!data) return set_error(XJ_INVALID_ARGUMENT, "cannot wrap NULL, except as an empty array");
    if ((uintptr_t)data % dtype_bytes(dtype))
        return set_error(
            XJ_INVALID_ARGUMENT,
            "cannot wrap %p as %s: it is not aligned to %d bytes. Copy it with xj_array_from_host", data,
            xj_dtype_name(dtype), dtype_bytes(dtype));
    if (!device->backend->check_address) return XJ_OK;
    return device_enter(device) ?: device_leave_with(device, device->backend->check_address(device, data));
}

/* An array that would repeat its elements cannot be written. */
static xj_status set_strides(xj_array *array, const int64_t *strides) {
    const Shape *shape = &array->type.shape;
    array->strides = shape_strides(shape);
    for (int i = 0; strides && array->bytes && i < shape->rank; i++) {
        if (shape->dims[i] == 1) continue;
        if (fabs((double)strides[i]) * (double)shape->dims[i] > 0x1p47)
            return set_error(XJ_INVALID_ARGUMENT, "a stride of %ld elements reaches past any memory",
                             strides[i]);
        array->strided |= strides[i] != array->strides.dims[i];
        array->strides.dims[i] = strides[i];
        array->wrap.read_only |= !strides[i];
    }
    return XJ_OK;
}

xj_status xj_array_wrap(xj_device *device, xj_dtype dtype, xj_shape shape, void *data,
                        const xj_wrap_options *given, xj_array **array) {
    if (array) *array = NULL;
    if (!device || !array) return NULL_ARGUMENT("the device or the place for the array");
    xj_array wrapper = {.device = device, .data = data, .type = {dtype, shape}, .wrapped = true};
    xj_status status = SIZED_READ(xj_wrap_options, &wrapper.wrap, given) ?: type_check(dtype, &shape);
    if (status) return status;
    wrapper.bytes = type_bytes(dtype, &shape);
    if (wrapper.bytes) status = check_memory(device, dtype, data);
    return status ?: set_strides(&wrapper, wrapper.wrap.strides) ?: array_publish(&wrapper, array);
}

void xj_array_free(xj_array *array) {
    if (!array || --array->references) return;
    xj_device *device = array->device;
    list_remove(&array->link);
    if (!array->wrapped) device_release(device, array->data, array->bytes);
    if (array->wrap.release) {
        xj_device_wait(device);
        array->wrap.release(array->wrap.user);
    }
    free(array);
    xj_device_close(device);
}

static xj_status transfer_strided(Queue queue, const xj_array *array, void *host, Direction direction) {
    void *copy = NULL;
    xj_status status = device_allocate(queue.device, array->bytes, "a dense copy", &copy);
    if (status) return status;
    View own = view_of(array), dense = {copy, shape_strides(&array->type.shape)};
    if (direction == TO_HOST)
        status = queue_copy_view(queue, dense, own, array->type)
                     ?: queue_copy(queue, host, copy, array->bytes, TO_HOST);
    else
        status = queue_copy(queue, copy, host, array->bytes, TO_DEVICE)
                     ?: queue_copy_view(queue, own, dense, array->type);
    device_release(queue.device, copy, array->bytes);
    return status;
}

static xj_status transfer(const xj_array *array, void *host, size_t bytes, Direction direction) {
    if (bytes != (size_t)array->bytes)
        return set_error(XJ_INVALID_ARGUMENT, "an array of %s takes %zu bytes, but %zu were given",
                         type_text(array->type.dtype, &array->type.shape).at, (size_t)array->bytes, bytes);
    Queue queue = device_queue(array->device);
    xj_status status = device_enter(queue.device);
    if (status) return status;
    if (array->strided)
        return device_leave_with(queue.device, transfer_strided(queue, array, host, direction));
    void *to = direction == TO_HOST ? host : array->data, *from = direction == TO_HOST ? array->data : host;
    return device_leave_with(queue.device, queue_copy(queue, to, from, array->bytes, direction));
}

xj_status xj_array_to_host(const xj_array *array, void *data, size_t bytes) {
    if (!array || (!data && bytes)) return NULL_ARGUMENT("the array or the data");
    return transfer(array, data, bytes, TO_HOST);
}

xj_status xj_array_write(xj_array *array, const void *data, size_t bytes) {
    if (!array || (!data && bytes)) return NULL_ARGUMENT("the array or the data");
    if (array->wrap.read_only) return set_error(XJ_INVALID_ARGUMENT, "cannot write to a read-only array");
    return transfer(array, (void *)data, bytes, TO_DEVICE);
}

xj_dtype xj_array_dtype(const xj_array *array) { return array ? array->type.dtype : XJ_DTYPE_DEFAULT; }
xj_shape xj_array_shape(const xj_array *array) { return array ? array->type.shape : XJ_SCALAR_SHAPE; }
size_t xj_array_bytes(const xj_array *array) { return array ? array->bytes : 0; }
xj_device *xj_array_device(const xj_array *array) { return array ? array->device : NULL; }
void *xj_array_data(const xj_array *array) { return array ? array->data : NULL; }

/* Takes a reference to the first array from `link` back that is not being freed. */
static xj_array *hold_older(xj_device *device, Link *link) {
    for (; link != &device->arrays; link = link->previous) {
        xj_array *array = (xj_array *)link;
        int references = array->references;
        while (references && !atomic_compare_exchange_weak(&array->references, &references, references + 1))
            continue;
        if (references) return array;
    }
    return NULL;
}

/* Newest first, so that arrays which `visit` makes are not visited. */
xj_status xj_device_list_arrays(xj_device *device, void (*visit)(const xj_array *array, void *user),
                                void *user) {
    if (!device || !visit) return NULL_ARGUMENT("the device or the function to call");
    for (xj_array *array = NULL;;) {
        runtime_lock();
        xj_array *older = hold_older(device, array ? array->link.previous : device->arrays.previous);
        runtime_unlock();
        xj_array_free(array);
        if (!older) return XJ_OK;
        visit(array = older, user);
    }
}
