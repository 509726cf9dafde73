/* The tables of primitives, attributes and combiners. */
#include "ir/ops.h"

#include <math.h>
#include <string.h>

#define OP_ROW(id, name, arity, takes, class, cost) [OP_##id] = {name, arity, takes, CLASS_##class, cost},
const OpInfo op_info[OP_COUNT] = {[OP_NONE] = {.name = "none"}, OPS(OP_ROW)};

#define ATTR_ROW(kind, name) {#name, HOLDS_##kind, offsetof(Attrs, name), sizeof(kind)},
const AttrInfo attr_info[ATTR_COUNT] = {ATTRS(ATTR_ROW)};

#define A(name) (1U << ATTR_##name)
static const uint32_t attrs_taken[OP_COUNT] = {
    [OP_INPUT] = A(dtype) | A(shape) | A(index),
    [OP_CONSTANT] = A(dtype) | A(shape) | A(data),
    [OP_IOTA] = A(dtype) | A(shape) | A(axis),
    [OP_CONVERT] = A(dtype),
    [OP_BITCAST] = A(dtype),
    [OP_BROADCAST] = A(shape) | A(axes),
    [OP_RESHAPE] = A(shape),
    [OP_TRANSPOSE] = A(axes),
    [OP_SLICE] = A(shape) | A(starts) | A(steps),
    [OP_PAD] = A(shape) | A(starts) | A(steps),
    [OP_CONCATENATE] = A(axis),
    [OP_GATHER] = A(batch) | A(sizes),
    [OP_SCATTER] = A(batch) | A(combine),
    [OP_REDUCE] = A(combine) | A(axes),
    [OP_CUMULATIVE] = A(combine) | A(axis) | A(reverse),
    [OP_ARGSORT] = A(length) | A(reverse),
    [OP_FFT] = A(axis) | A(reverse),
    [OP_DOT] = A(dtype),
    [OP_CONVOLUTION] = A(dtype) | A(shape) | A(starts) | A(steps) | A(dilations) | A(spacings),
    [OP_SCORES] = A(dtype),
    [OP_ATTENTION] = A(dtype),
    [OP_STREAMED_DOT] = A(dtype),
    [OP_SCAN] = A(carries) | A(scanned) | A(length) | A(reverse) | A(body),
    [OP_WHILE] = A(carries) | A(test) | A(body),
    [OP_COND] = A(body) | A(otherwise) | A(derivative),
    [OP_TRIANGULAR_SOLVE] = A(lower) | A(unit_diagonal),
    [OP_QR] = A(complete),
    [OP_EIGH] = A(vectors),
    [OP_SVD] = A(vectors) | A(complete),
    [OP_EIG] = A(vectors) | A(complete),
    [OP_TRSM] = A(lower) | A(unit_diagonal),
    [OP_SYEVD] = A(vectors),
    [OP_GESVD] = A(vectors) | A(complete),
    [OP_GEEV] = A(vectors) | A(complete),
    [OP_CUSTOM_CALL] = A(custom),
    [OP_ALL_REDUCE] = A(combine),
    [OP_ALL_GATHER] = A(length),
    [OP_RESULT] = A(index),
    [OP_REINTERPRET] = A(dtype) | A(shape),
};
#undef A

bool op_takes_attr(Op op, Attr attr) { return attrs_taken[op] >> attr & 1; }
bool op_has_attrs(Op op) { return attrs_taken[op] != 0; }

bool is_print(const Attrs *attrs) {
    return attrs->custom && attrs->custom->config && !strcmp(attrs->custom->name, PRINT_CALL);
}

Op op_named(const char *name) {
    for (Op op = OP_NONE + 1; op < OP_SCORES; op++)
        if (strcmp(op_info[op].name, name) == 0) return op;
    return OP_NONE;
}

int attr_named(const char *name) {
    for (int attr = 0; attr < ATTR_COUNT; attr++)
        if (strcmp(attr_info[attr].name, name) == 0) return attr;
    return -1;
}

static const struct {
    const char *name;
    Op op;
} combines[COMBINE_COUNT] = {
    [COMBINE_NONE] = {"none", OP_NONE},    [COMBINE_SUM] = {"sum", OP_ADD},
    [COMBINE_PROD] = {"prod", OP_MUL},     [COMBINE_MIN] = {"min", OP_MIN},
    [COMBINE_MAX] = {"max", OP_MAX},       [COMBINE_AND] = {"and", OP_AND},
    [COMBINE_OR] = {"or", OP_OR},          [COMBINE_ARGMIN] = {"argmin", OP_MIN},
    [COMBINE_ARGMAX] = {"argmax", OP_MAX}, [COMBINE_SET] = {"set", OP_NONE},
};

const char *combine_name(Combine combine) { return combines[combine].name; }
Op combine_op(Combine combine) { return combines[combine].op; }

Combine combine_named(const char *name) {
    for (Combine combine = COMBINE_NONE; combine < COMBINE_COUNT; combine++)
        if (strcmp(combines[combine].name, name) == 0) return combine;
    return COMBINE_NONE;
}

Bits combine_identity(Combine combine, DType dtype) {
    double most = dtype == XJ_F8E4M3FN ? F8E4M3FN_MAX : INFINITY;
    switch (combine_op(combine)) {
    case OP_MUL: return bits_of_int(dtype, 1);
    case OP_MIN: return bits_of_real(dtype, most);
    case OP_MAX: return dtype == XJ_BOOL ? 0 : bits_of_real(dtype, -most);
    case OP_AND: return bits_of_int(dtype, -1);
    default: return 0;
    }
}

Bits combine_neutral(Combine combine, DType dtype) {
    return combine == COMBINE_SUM ? bits_of_real(dtype, -0.0) : combine_identity(combine, dtype);
}
