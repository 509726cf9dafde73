/* ---- Array files, and a program's inputs ---- */
#pragma once

#include "xjit/load.h"
#include "xjit/types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* -- Files -- */

typedef struct xj_file xj_file;

/* Opens a .npy, .npz or .safetensors file, known by its contents, and reads its headers. The file is mapped:
 * it may be replaced or removed, but not written to, while it or an array read from it is in use. */
xj_status xj_file_open(const char *path, xj_file **file);

/* Arrays that were read from it live on. Takes NULL. */
void xj_file_close(xj_file *file);

/* Its arrays, in order. That of a .npy file is named "". One that xjit cannot read, such as a pickled or a
 * complex one, has XJ_DTYPE_DEFAULT. Past the last: NULL, XJ_DTYPE_DEFAULT and a scalar's shape. */
int xj_file_count(const xj_file *file);
const char *xj_file_name(const xj_file *file, int index);
xj_dtype xj_file_dtype(const xj_file *file, int index);
xj_shape xj_file_shape(const xj_file *file, int index);

/* Reads the array of that name; NULL names a file's only one. Writing to the array never changes the file. */
xj_status xj_file_read(const xj_file *file, const char *name, xj_device *device, xj_array **array);

/* Writes .npz, .safetensors, or .npy (one array, whose name is not kept), as the path ends. A file that is
 * already there is replaced only by a complete one. bf16 goes to NumPy's files as f32. */
xj_status xj_file_save(const char *path, const char *const *names, xj_array *const *arrays, int count);

/* -- Inputs: files, arrays and numbers by name, to be given to any program on any device -- */

typedef struct xj_inputs xj_inputs;

typedef struct xj_inputs_options {
    size_t size;
    bool cast;   /* convert to a parameter's type even if values change; otherwise that is an error */
    bool random; /* for inputs not given, draw floats in [0, 1), integers in [0, 10) or bools */
    uint64_t seed;
} xj_inputs_options;

/* An empty set. The options may be NULL. */
xj_status xj_inputs_new(const xj_inputs_options *options, xj_inputs **inputs);

/* Arrays that were bound from it live on. Takes NULL. */
void xj_inputs_free(xj_inputs *inputs);

/* Gives a .npy file to the parameter `name`, or an archive to that `dict` parameter. With a NULL name, an
 * archive's members go to the parameters of their names, and a .npy file to that of its own name. */
xj_status xj_inputs_add_file(xj_inputs *inputs, const char *name, const char *path);

/* Gives a copy of an array. */
xj_status xj_inputs_add_array(xj_inputs *inputs, const char *name, const xj_array *array);

/* Gives a scalar, written as "3", "0.5", "inf" or "True". It takes its parameter's type. */
xj_status xj_inputs_add_number(xj_inputs *inputs, const char *name, const char *number);

/* Sets the offers of options for xj_graph_load. They last until the set is changed or freed. */
xj_status xj_inputs_offer(const xj_inputs *inputs, xj_load_options *options);

/* Makes an array on the program's device for each of its `count` inputs; the caller frees them. With NULL for
 * the set, all are random. */
xj_status xj_inputs_bind(const xj_inputs *inputs, const xj_program *program, xj_array **arrays, int count);

#ifdef __cplusplus
}
#endif
