/* Passing arrays to and from other libraries, without a copy. */
#include "runtime/dlpack.h"
#include "runtime/device.h"

#include <stdlib.h>

/* ---- Out ---- */

typedef struct {
    xj_array *array;
    Shape shape, strides;
    DlpackVersioned versioned;
    DlpackUnversioned unversioned;
} Export;

static void end_export(Export *export) {
    xj_array_free(export->array);
    free(export);
}

static void delete_versioned(DlpackVersioned *self) { end_export(self->manager); }
static void delete_unversioned(DlpackUnversioned *self) { end_export(self->manager); }

static xj_status export_array(xj_array *array, bool versioned, void **result) {
    xj_status status = xj_device_wait(array->device);
    if (status) return status;
    Export *export = heap_alloc(sizeof *export);
    if (!export) return XJ_OUT_OF_MEMORY;
    *export = (Export){array_hold(array), array->type.shape, view_of(array).strides};

    bool on_host = array->device->backend->host_memory;
    DlpackTensor tensor = {.data = array->data,
                           .device_type = on_host ? DLPACK_CPU : DLPACK_CUDA,
                           .device_id = on_host ? 0 : array->device->id,
                           .rank = export->shape.rank,
                           .code = dtype_info[array->type.dtype].dlpack_code,
                           .bits = 8 * dtype_bytes(array->type.dtype),
                           .lanes = 1,
                           .shape = export->shape.dims,
                           .strides = export->strides.dims};
    uint64_t flags = array->wrap.read_only ? DLPACK_READ_ONLY : 0;
    export->versioned = (DlpackVersioned){DLPACK_MAJOR, 0, export, delete_versioned, flags, tensor};
    export->unversioned = (DlpackUnversioned){tensor, export, delete_unversioned};
    *result = versioned ? (void *)&export->versioned : &export->unversioned;
    return XJ_OK;
}

xj_status xj_array_to_dlpack(xj_array *array, struct DLManagedTensorVersioned **tensor) {
    if (tensor) *tensor = NULL;
    if (!array || !tensor) return NULL_ARGUMENT("the array or the place for the tensor");
    return export_array(array, true, (void **)tensor);
}

xj_status xj_array_to_dlpack_unversioned(xj_array *array, struct DLManagedTensor **tensor) {
    if (tensor) *tensor = NULL;
    if (!array || !tensor) return NULL_ARGUMENT("the array or the place for the tensor");
    if (array->wrap.read_only)
        return set_error(XJ_INVALID_ARGUMENT,
                         "an unversioned tensor cannot be read-only: use xj_array_to_dlpack");
    return export_array(array, false, (void **)tensor);
}

/* ---- In ---- */

static xj_status check_place(const xj_device *device, const DlpackTensor *tensor) {
    int type = tensor->device_type;
    bool here = device->backend->host_memory ? type == DLPACK_CPU || type == DLPACK_CUDA_HOST
                                             : type == DLPACK_CUDA && tensor->device_id == device->id;
    if (here || type == DLPACK_CUDA_MANAGED) return XJ_OK;
    return set_error(XJ_INVALID_ARGUMENT,
                     "the tensor is not on %s (its DLPack device is type %d, number %d): move it there",
                     device->info.name, type, tensor->device_id);
}

static xj_status read_type(const DlpackTensor *tensor, Type *type) {
    *type = (Type){XJ_DTYPE_DEFAULT, {.rank = tensor->rank}};
    FOR_DTYPES(dtype)
        if (tensor->code == dtype_info[dtype].dlpack_code && tensor->bits == 8 * dtype_bytes(dtype))
            type->dtype = dtype;
    if (!type->dtype || tensor->lanes != 1)
        return set_error(XJ_UNSUPPORTED,
                         "xjit has no type for the tensor's (DLPack code %d, %d bits, %d lanes): convert it",
                         tensor->code, tensor->bits, tensor->lanes);
    if (tensor->rank > 0 && !tensor->shape)
        return set_error(XJ_INVALID_ARGUMENT, "the tensor's shape is NULL");
    for (int i = 0; i < MIN(tensor->rank, XJ_MAX_RANK); i++) type->shape.dims[i] = tensor->shape[i];
    return XJ_OK;
}

static xj_status import_tensor(xj_device *device, const DlpackTensor *tensor, xj_wrap_options options,
                               xj_array **array) {
    Type type;
    xj_status status = check_place(device, tensor) ?: read_type(tensor, &type);
    if (status) return status;
    options.size = sizeof options;
    options.strides = tensor->strides;
    void *data = tensor->data ? (char *)tensor->data + tensor->byte_offset : NULL;
    return xj_array_wrap(device, type.dtype, type.shape, data, &options, array);
}

static void release_versioned(void *user) {
    DlpackVersioned *managed = user;
    if (managed->deleter) managed->deleter(managed);
}

static void release_unversioned(void *user) {
    DlpackUnversioned *managed = user;
    if (managed->deleter) managed->deleter(managed);
}

xj_status xj_array_from_dlpack(xj_device *device, struct DLManagedTensorVersioned *tensor, xj_array **array) {
    if (array) *array = NULL;
    if (!device || !tensor) return NULL_ARGUMENT("the device or the tensor");
    DlpackVersioned *managed = (void *)tensor;
    if (managed->major != DLPACK_MAJOR)
        return set_error(XJ_VERSION_MISMATCH, "the tensor is of DLPack %u: ask its maker for version 1",
                         managed->major);
    xj_wrap_options options = {
        .read_only = managed->flags & DLPACK_READ_ONLY, .release = release_versioned, .user = managed};
    return import_tensor(device, &managed->tensor, options, array);
}

xj_status xj_array_from_dlpack_unversioned(xj_device *device, struct DLManagedTensor *tensor,
                                           xj_array **array) {
    if (array) *array = NULL;
    if (!device || !tensor) return NULL_ARGUMENT("the device or the tensor");
    DlpackUnversioned *managed = (void *)tensor;
    return import_tensor(device, &managed->tensor,
                         (xj_wrap_options){.release = release_unversioned, .user = managed}, array);
}
