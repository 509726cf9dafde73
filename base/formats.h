/* Number formats that policies round to. Besides an enumerator, an xj_precision or a compute type may be a
 * code made of these bits. */
#pragma once

#include "base/dtypes.h"

enum {
    FORMAT_EXMY = 1 << 12, /* with the exponent's bits times 32, plus the fraction's */
    FORMAT_WEIGHTS = 1 << 13,
    FORMAT_STOCHASTIC = 1 << 14,
    FORMAT_FLAGS = FORMAT_WEIGHTS | FORMAT_STOCHASTIC,
};

typedef struct {
    int exponent, fraction; /* bits. An integer has no exponent, and what is no format has neither */
    double largest;
    double overflow; /* what a larger size becomes */
    bool scaled;     /* a dot scales each row and column to fill the range */
    int block;       /* or each run of this many along k, by a power of two */
    DType stored;    /* a type that holds it, and that hardware multiplies */
    bool weights_only, stochastic;
} Format;

Format format_of_precision(unsigned precision);
Format format_of_compute(unsigned compute);

/* Whether lower_formats does the rounding. Other policies have types and instructions of their own. */
static inline bool is_coded(unsigned policy) { return policy >= FORMAT_EXMY; }
static inline bool quantizes(xj_precision precision) { return precision >= XJ_PRECISION_E4M3; }

bool is_precision(unsigned precision);
bool is_compute(unsigned compute);
