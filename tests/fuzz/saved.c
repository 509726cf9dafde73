/* Fuzzes the reader of saved programs, and the loader of their code, which is not run. */
#define XXH_INLINE_ALL
#include <stdlib.h>
#include <string.h>
#include <xjit.h>
#include <xxhash.h>

/* The length and the checksum are mended first, or nothing would get past them. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    enum { LENGTH = 16, HEADER = 40 };
    static xj_device *device;
    char *copy = malloc(size + 1);
    if (!copy || (!device && xj_device_open("cpu", &device))) __builtin_trap();
    memcpy(copy, data, size);
    if (size >= HEADER) {
        XXH128_hash_t sum = XXH3_128bits(copy + HEADER, size - HEADER);
        memcpy(copy + LENGTH, (uint64_t[]){size, sum.low64, sum.high64}, HEADER - LENGTH);
    }
    xj_program *program = NULL;
    xj_callable *callable = NULL;
    if (xj_program_open_memory(copy, size, device, NULL, &program) == XJ_INTERNAL ||
        xj_callable_open_memory(copy, size, device, NULL, &callable) == XJ_INTERNAL)
        __builtin_trap();
    xj_program_free(program);
    xj_callable_free(callable);
    free(copy);
    return 0;
}
