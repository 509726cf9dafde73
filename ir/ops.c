/* The tables of primitives, attributes and combiners. */
#include "ir/ops.h"

#include <math.h>
#include <string.h>

#define A(name) (1U << ATTR_##name)
#define OP_ROW(id, name, arity, takes, class, ...) \
    [OP_##id] = {name, arity, takes, CLASS_##class, __VA_ARGS__},
const OpInfo op_info[OP_COUNT] = {[OP_NONE] = {.name = "none"}, OPS(OP_ROW)};
#undef A

#define ATTR_ROW(kind, name) {#name, HOLDS_##kind, offsetof(Attrs, name), sizeof(kind)},
const AttrInfo attr_info[ATTR_COUNT] = {ATTRS(ATTR_ROW)};

bool is_print(const Attrs *attrs) {
    return attrs->custom && attrs->custom->config && !strcmp(attrs->custom->name, PRINT_CALL);
}

Op op_named(const char *name) {
    for (Op op = OP_NONE + 1; op < OP_COUNT; op++)
        if (strcmp(op_info[op].name, name) == 0 && op != OP_SCORES && !streams_scores(op)) return op;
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
