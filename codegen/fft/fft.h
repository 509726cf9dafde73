/* Generated Fourier transforms. */
#pragma once

#include "codegen/plan/planner.h"

/* The largest prime that a kernel takes as a radix: its code grows with the square. */
enum { MAX_PRIME_RADIX = 31 };

/* Adds an OP_FFT that is not empty, and whose length has no prime factor above that. */
void plan_fft(Planner *p, const Stored *node);
