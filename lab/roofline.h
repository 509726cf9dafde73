/* The most that a device was seen to do, to judge kernels by. */
#pragma once

#include "lab/trial.h"

/* Each is per second. */
typedef struct {
    double bytes;        /* read and written, by a kernel that only streams */
    double flops;        /* in f32 multiply-adds that touch no memory, or in a CPU's large product */
    double tensor_flops; /* in a large bf16 product; 0 without tensor cores */
} Limits;

Limits measure_limits(Arena *arena, xj_device *device);
