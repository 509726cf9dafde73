/* The names of dot precisions and compute types, and the formats that they stand for. */
#include "base/formats.h"

#include "base/text.h"

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum {
    MIN_EXPONENT = 2,
    MAX_EXPONENT = 8,
    MAX_FRACTION = 23,
    MAX_SCALED_EXPONENT = 5,
    MX_BLOCK = 32,
    MAX_NAME = 28
};

static const struct {
    const char *name;
    int exponent, fraction;
} precisions[] = {{"default"},     {"full"},       {"ieee"},        {"f64"},
                  {"tf32", 8, 10}, {"bf16", 8, 7}, {"f16", 5, 10},  {"bf16x3"},
                  {"bf16x6"},      {"tf32x3"},     {"f16x3"},       {"e4m3", 4, 3},
                  {"e5m2", 5, 2},  {"int8", 0, 7}, {"mxfp8", 4, 3}, {"mxfp4", 2, 1}};

/* IEEE's rules, but for the formats of the Open Compute Project that have no infinity. */
static Format format_of_bits(int exponent, int fraction, unsigned flags) {
    Format f = {exponent, fraction, .overflow = INFINITY, .weights_only = flags & FORMAT_WEIGHTS,
                .stochastic = flags & FORMAT_STOCHASTIC};
    int bits = 1 + exponent + fraction, bias = (1 << exponent) / 2 - 1;
    f.largest = ldexp(2 - ldexp(1, -fraction), bias);
    if (!exponent) f.overflow = f.largest = ldexp(1, fraction) - 1;
    if (exponent == 4 && fraction == 3) f.largest = 448, f.overflow = NAN;
    if (exponent && exponent <= 3 && fraction && (bits == 4 || bits == 6)) f.overflow = f.largest *= 2;
    return f;
}

static Format format_of_code(unsigned code) {
    int exponent = (int)(code % FORMAT_EXMY / 32), fraction = (int)(code % 32);
    bool fits = exponent >= MIN_EXPONENT && exponent <= MAX_EXPONENT && fraction <= MAX_FRACTION;
    return fits && code < 2 * FORMAT_STOCHASTIC ? format_of_bits(exponent, fraction, code) : (Format){0};
}

static bool is_format(Format f) { return f.exponent || f.fraction; }

Format format_of_precision(unsigned precision) {
    unsigned base = precision & ~FORMAT_FLAGS;
    if (base >= COUNT_OF(precisions) && !(base & FORMAT_EXMY)) return (Format){0};
    Format f = base & FORMAT_EXMY
                   ? format_of_code(precision)
                   : format_of_bits(precisions[base].exponent, precisions[base].fraction, precision);
    f.block = base == XJ_PRECISION_MXFP8 || base == XJ_PRECISION_MXFP4 ? MX_BLOCK : 0;
    f.scaled = quantizes(base) && f.exponent <= MAX_SCALED_EXPONENT;
    f.stored = base == XJ_PRECISION_E4M3   ? XJ_F8E4M3FN
               : base == XJ_PRECISION_E5M2 ? XJ_F8E5M2
               : base == XJ_PRECISION_INT8 ? XJ_I8
                                           : XJ_DTYPE_DEFAULT;
    if (f.scaled) f.overflow = f.largest;
    return f;
}

Format format_of_compute(unsigned compute) {
    DType base = compute & ~FORMAT_STOCHASTIC;
    if (base == XJ_F16 || base == XJ_BF16)
        return format_of_bits(15 - fraction_bits(base), fraction_bits(base), compute);
    return (compute & (FORMAT_EXMY | FORMAT_WEIGHTS)) == FORMAT_EXMY ? format_of_code(compute) : (Format){0};
}

bool is_precision(unsigned precision) {
    return precision < COUNT_OF(precisions) || is_format(format_of_precision(precision));
}

bool is_compute(unsigned compute) {
    return !compute || compute == XJ_F32 || compute == XJ_F64 || is_format(format_of_compute(compute));
}

/* ---- Names ---- */

/* A name must outlast its call, so each code has a place for one. */
static const char *name_of(unsigned code, const char *base, bool is_compute_type) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static char names[2][4][32 * (MAX_EXPONENT + 1)][MAX_NAME];
    if (!is_coded(code)) return base;
    char *name = names[is_compute_type][code / FORMAT_WEIGHTS][code % FORMAT_EXMY];
    Phrase own =
        base ? phrase_printf("%s", base) : phrase_printf("e%um%u", code % FORMAT_EXMY / 32, code % 32);
    pthread_mutex_lock(&lock);
    if (!*name)
        snprintf(name, MAX_NAME, "%s%s%s", own.at, code & FORMAT_WEIGHTS ? "_weights" : "",
                 code & FORMAT_STOCHASTIC ? "_stochastic" : "");
    pthread_mutex_unlock(&lock);
    return name;
}

const char *xj_precision_name(xj_precision precision) {
    if (!is_precision(precision)) return "unknown";
    return name_of(precision, precision & FORMAT_EXMY ? NULL : precisions[precision & ~FORMAT_FLAGS].name,
                   false);
}

const char *xj_compute_name(xj_dtype compute) {
    if (!is_compute(compute)) return "unknown";
    return name_of(compute, compute & FORMAT_EXMY ? NULL : xj_dtype_name(compute & ~FORMAT_FLAGS), true);
}

static bool cut_suffix(Phrase *name, const char *suffix) {
    size_t length = strlen(name->at), cut = strlen(suffix);
    if (length < cut || strcmp(name->at + length - cut, suffix) != 0) return false;
    name->at[length - cut] = '\0';
    return true;
}

/* Gives the flags and the code of an eXmY, if the name has them, and leaves its stem. */
static unsigned parse_code(Phrase *name) {
    unsigned flags = cut_suffix(name, "_stochastic") ? FORMAT_STOCHASTIC : 0;
    if (cut_suffix(name, "_weights")) flags |= FORMAT_WEIGHTS;
    for (unsigned bits = 32 * MIN_EXPONENT; *name->at == 'e' && bits < 32 * (MAX_EXPONENT + 1); bits++)
        if (!strcmp(name->at, phrase_printf("e%um%u", bits / 32, bits % 32).at))
            return flags | FORMAT_EXMY | bits;
    return flags;
}

#define EXMY "eXmY with 2 to 8 bits of exponent and up to 23 of fraction"

xj_status xj_precision_parse(const char *name, xj_precision *precision) {
    if (!name || !precision) return set_error(XJ_INVALID_ARGUMENT, "cannot parse a precision: NULL");
    bool is_jax_name = !strcmp(name, "highest") || !strcmp(name, "float32");
    Phrase stem = phrase_printf("%s", is_jax_name ? "full" : name), known = {""};
    unsigned code = parse_code(&stem);
    for (int i = 1; i < COUNT_OF(precisions); i++) {
        if (!strcmp(stem.at, precisions[i].name)) code = (code & FORMAT_FLAGS) | i;
        known = phrase_printf("%s%s, ", known.at, precisions[i].name);
    }
    if (!code || !is_precision(code))
        return set_error(XJ_INVALID_ARGUMENT,
                         "unknown precision '%s': use one of %sor " EXMY
                         ". A single format may end in _weights, _stochastic or both",
                         name, known.at);
    *precision = code;
    return XJ_OK;
}

xj_status xj_compute_parse(const char *name, xj_dtype *compute) {
    if (!name || !compute) return set_error(XJ_INVALID_ARGUMENT, "cannot parse a compute type: NULL");
    Phrase stem = phrase_printf("%s", name);
    unsigned code =
        parse_code(&stem) | (dtype_spelt(SPELT_XJIT, stem.at) ?: dtype_spelt(SPELT_NUMPY, stem.at));
    if (!code || !is_compute(code))
        return set_error(XJ_INVALID_ARGUMENT,
                         "a compute type is f16, bf16, f32, f64, or " EXMY
                         ", not '%s'. One narrower than f32 may end in _stochastic",
                         name);
    *compute = code;
    return XJ_OK;
}
