/* Splitting operands into pieces. */
#include "codegen/dot/gpu/pieces.h"

#include <math.h>

#include "codegen/math/elementwise.h"

enum {
    SCALE_BITS = 16, /* from the least bit of an f32 to that of a bf16 */
    /* Only data-centre cards have this much, and only their tensor cores outrun f32 at six for one. */
    LARGE_SHARED_BYTES = 160 << 10,
};

Pieces pieces_for(const Target *target, DType operand, xj_precision precision) {
    const Pieces none = {0};
    if (!target->gpu || target->sm < 80) return none;
    if (operand == XJ_I8 || is_f8(operand)) return (Pieces){operand, 1};
    if (!is_float(operand)) return none;
    if (operand == XJ_F64) return target->sm >= 90 ? (Pieces){XJ_F64, 1} : none;
    if (precision == XJ_PRECISION_IEEE) return none;
    if (is_half(operand)) return (Pieces){operand, 1};
    switch (precision) {
    case XJ_PRECISION_TF32: return (Pieces){PIECE_TF32, 1};
    case XJ_PRECISION_TF32X3: return (Pieces){PIECE_TF32, 2};
    case XJ_PRECISION_F16X3: return (Pieces){XJ_F16, 2};
    case XJ_PRECISION_BF16X3: return (Pieces){XJ_BF16, 2};
    case XJ_PRECISION_BF16X6: return (Pieces){XJ_BF16, 3};
    default: return target->shared_bytes >= LARGE_SHARED_BYTES ? (Pieces){XJ_BF16, 3} : none;
    }
}

const char *pieces_name(Arena *arena, Pieces pieces) {
    const char *type = pieces.type == PIECE_TF32 ? "tf32" : xj_dtype_name(pieces.type);
    return pieces.count == 1 ? type : arena_printf(arena, "%sx%d", type, pieces_products(pieces));
}

double pieces_passes(Pieces pieces) {
    return pieces_products(pieces) * (pieces.type == XJ_F64 ? 16 : dtype_bytes(pieces.type) / 2.0);
}

/* The builder would convert one lane at a time, in twice the instructions. */
static Val nearest_bf16(Val x, Val *widened) {
    Val words[4], halves[8];
    for (int i = 0; i < x.lanes; i += 2) {
        Val word = {.type = XJ_U32};
        gpu_asm(x.builder, "bf16_pair", "cvt.rn.bf16x2.f32 $0, $2, $1;", "=r,f,f",
                (Val[]){v_lane(x, i), v_lane(x, i + 1)}, 2, &word, 1);
        words[i / 2] = word;
        halves[i] = v_shl(word, 16);
        halves[i + 1] = v_and(word, 0xffff0000);
    }
    *widened = v_bitcast(v_vector(halves, x.lanes), XJ_F32);
    return v_bitcast(v_vector(words, x.lanes / 2), XJ_BF16);
}

static Val nearest_tf32(Val x) {
    return v_bitcast(v_shl(v_shr(v_add(v_bitcast(x, XJ_U32), 1 << 12), 13), 13), XJ_F32);
}

void pieces_split(Pieces pieces, Val x, Val *parts) {
    if (pieces.count == 3) x = v_mul(x, ldexp(1, SCALE_BITS));
    if (pieces.count == 1 && x.type == pieces.type) {
        parts[0] = x.type == XJ_F32 ? emit_elementwise(OP_ROUND_TF32, &x, XJ_F32, XJ_MATH_STRICT) : x;
        return;
    }
    for (int i = 0; i < pieces.count; i++) {
        Val widened;
        if (pieces.type == XJ_BF16) {
            parts[i] = nearest_bf16(x, &widened);
        } else {
            /* The last is a tf32 already, or a NaN that rounding would lose. */
            bool is_last = i == pieces.count - 1;
            parts[i] = pieces.type == XJ_F16 || is_last ? v_convert(x, pieces.type) : nearest_tf32(x);
            widened = v_convert(parts[i], XJ_F32);
        }
        x = v_sub(x, widened);
    }
}

double pieces_unscale(Pieces pieces) { return pieces.count == 3 ? ldexp(1, -2 * SCALE_BITS) : 1; }
