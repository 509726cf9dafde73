/* From a builder to machine code. */
#pragma once

#include "codegen/llvm/builder.h"

/* A finished kernel. */
typedef struct {
    Bytes bitcode; /* the same for kernels that differ only in their buffers */
    const Parameter *parameters;
    int parameter_count;
    int64_t scratch_bytes;
    const TensorMap *maps;
    int map_count;
} Module;

/* LLVM aborts when an allocation fails. So each use of it first checks that there is room for all that it may
 * take. */
xj_status llvm_check_room(int64_t bytes);

/* The builder is freed with `arena`. */
Builder *builder_new(Arena *arena, const Target *target);

/* Ends and verifies the kernel; the module lasts as long as the builder. A GPU kernel is launched with
 * `threads` a block, and keeps to the registers that let `resident_blocks` share a multiprocessor (0: no
 * bound). */
Module builder_finish(Builder *b, int threads, int resident_blocks);

/* An upper bound on the memory that compiling takes. The most seen was 4 MB, and 950 bytes for each of
 * bitcode, in f64 math for plain x86-64. With no bitcode, it also covers building a kernel, where it was 7
 * MB. */
static inline int64_t llvm_working_bytes(size_t bitcode_bytes) {
    return (16 << 20) + 1024 * (int64_t)bitcode_bytes;
}

typedef enum { FORM_CODE, FORM_ASSEMBLY, FORM_LLVM } Form;

/* Compiles to an ELF object or to PTX (with a NUL after it), or to text, with the kernel named `name`.
 * Threads may do so at once, each with its own arena. */
Bytes module_compile(Arena *arena, const Target *target, Bytes bitcode, const char *name, Form form);
