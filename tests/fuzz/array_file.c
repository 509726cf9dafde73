/* Fuzzes the readers of .npy, .npz and .safetensors. */
#include <stdio.h>
#include <unistd.h>
#include <xjit.h>

static void read_all(const char *path, xj_device *device) {
    xj_file *file = NULL;
    if (xj_file_open(path, &file)) return;
    for (int i = 0; i < xj_file_count(file); i++) {
        xj_array *array = NULL;
        if (xj_file_read(file, xj_file_name(file, i), device, &array) == XJ_INTERNAL) __builtin_trap();
        xj_array_free(array);
    }
    xj_file_close(file);
}

/* The bytes go through a pipe, and so to the heap, where the sanitizer can see a read past their end. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static xj_device *device;
    int ends[2];
    if ((!device && xj_device_open("interp", &device)) || pipe(ends)) __builtin_trap();
    if (write(ends[1], data, size) != (ssize_t)size) __builtin_trap();
    close(ends[1]);
    char path[32];
    snprintf(path, sizeof path, "/dev/fd/%d", ends[0]);
    read_all(path, device);
    close(ends[0]);
    return 0;
}
