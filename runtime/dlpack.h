/* DLPack 1.0's structs, which Debian's header is too old to have. A test holds them to the real ones. */
#pragma once

#include <stdint.h>

enum { DLPACK_CPU = 1, DLPACK_CUDA = 2, DLPACK_CUDA_HOST = 3, DLPACK_CUDA_MANAGED = 13 };
enum { DLPACK_MAJOR = 1, DLPACK_READ_ONLY = 1 };

typedef struct {
    void *data;
    int32_t device_type, device_id;
    int32_t rank;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape;
    int64_t *strides; /* in elements; NULL means row-major */
    uint64_t byte_offset;
} DlpackTensor;

typedef struct DlpackUnversioned {
    DlpackTensor tensor;
    void *manager;
    void (*deleter)(struct DlpackUnversioned *self);
} DlpackUnversioned;

typedef struct DlpackVersioned {
    uint32_t major, minor;
    void *manager;
    void (*deleter)(struct DlpackVersioned *self);
    uint64_t flags;
    DlpackTensor tensor;
} DlpackVersioned;
