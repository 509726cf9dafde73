/* The type rules of linear algebra. */
#include "ir/linalg.h"

Type matrix_type(Type like, int64_t rows, int64_t columns) {
    like.shape.dims[like.shape.rank - 2] = rows;
    like.shape.dims[like.shape.rank - 1] = columns;
    return like;
}

static Type scalar_type(Type like, DType dtype) { return (Type){dtype, batch_shape(&like.shape)}; }

static Type vector_type(Type like, DType dtype, int64_t length) {
    Type type = scalar_type(like, dtype);
    shape_push(&type.shape, length);
    return type;
}

static void demand(bool truth, Op op, const char *wanted, Type given) {
    if (!truth)
        fail(XJ_INVALID_PROGRAM, "%s needs %s, not %s", op_info[op].name, wanted,
             type_text(given.dtype, &given.shape).at);
}

static void check_matrices(Op op, Type a) {
    demand(is_inexact(a.dtype) && dtype_bytes(a.dtype) >= 4, op,
           "f32 or f64, or complex numbers (convert with astype)", a);
    demand(a.shape.rank >= 2, op, "a matrix or a batch of them", a);
    if (is_routine(op)) demand(shape_size(&a.shape) > 0, op, "matrices that are not empty", a);
    if (MAX(row_count(&a.shape), column_count(&a.shape)) > INT32_MAX)
        fail(XJ_LIMIT_EXCEEDED, "%s takes at most %d rows and columns", op_info[op].name, INT32_MAX);
}

static void check_right_side(Op op, Type a, Type b) {
    check_matrices(op, b);
    int64_t n = row_count(&a.shape);
    Type fitting =
        is_routine(op) ? matrix_type(a, row_count(&b.shape), n) : matrix_type(a, n, column_count(&b.shape));
    if (a.dtype != b.dtype || !shape_equal(&fitting.shape, &b.shape))
        fail(XJ_INVALID_PROGRAM, "%s: %s is no right-hand side for %s", op_info[op].name,
             type_text(b.dtype, &b.shape).at, type_text(a.dtype, &a.shape).at);
}

static int routine_result_types(Op op, const Type *operands, const Attrs *attrs, Type *results) {
    Type a = operands[0];
    int64_t m = column_count(&a.shape), n = row_count(&a.shape);
    int count = 0;
    for (; count < op_info[op].arity; count++) results[count] = operands[count];
    if (op == OP_GETRF || op == OP_GESV) results[count++] = vector_type(a, XJ_I32, MIN(m, n));
    if (op == OP_GEQRF || op == OP_GEQP3) results[count++] = vector_type(a, a.dtype, MIN(m, n));
    if (op == OP_SYEVD || op == OP_GESVD) results[count++] = vector_type(a, real_dtype(a.dtype), MIN(m, n));
    if (op == OP_GEQP3)
        demand(type_equal(operands[1], vector_type(a, XJ_I32, n)), op, "an i32 for each column", operands[1]);
    if (op == OP_GEEV)
        results[count++] = is_complex(a.dtype) ? vector_type(a, a.dtype, n) : matrix_type(a, 2, n);
    for (int i = 0; op == OP_GEEV && attrs->vectors && i <= attrs->complete; i++) results[count++] = a;
    if (op == OP_GESVD) demand(m >= n, op, "a tall or square matrix, transposed", a);
    if (op == OP_GESVD && attrs->vectors) {
        results[count++] = matrix_type(a, attrs->complete ? m : n, m);
        results[count++] = matrix_type(a, n, n);
    }
    results[count++] = scalar_type(a, XJ_I32);
    return count;
}

int linalg_result_types(Op op, const Type *operands, const Attrs *attrs, Type results[MAX_LINALG_RESULTS]) {
    Type a = operands[0];
    check_matrices(op, a);
    int64_t m = row_count(&a.shape), n = column_count(&a.shape), k = MIN(m, n);
    bool any_shape = op == OP_LU || op == OP_QR || op == OP_SVD || op == OP_GETRF || op == OP_GEQRF ||
                     op == OP_GEQP3 || op == OP_GESVD;
    demand(any_shape || m == n, op, "square matrices", a);
    if (op_info[op].arity == 2 && op != OP_GEQP3) check_right_side(op, a, operands[1]);
    if (is_routine(op)) return routine_result_types(op, operands, attrs, results);

    switch (op) {
    case OP_LU:
        results[0] = a;
        results[1] = vector_type(a, XJ_I32, k);
        return 2;
    case OP_PIVOTS: results[0] = vector_type(a, a.dtype, n); return 1;
    case OP_DET: results[0] = scalar_type(a, a.dtype); return 1;
    case OP_SLOGDET:
        results[0] = scalar_type(a, a.dtype);
        results[1] = scalar_type(a, real_dtype(a.dtype));
        return 2;
    case OP_SOLVE:
    case OP_TRIANGULAR_SOLVE: results[0] = operands[1]; return 1;
    case OP_CHOLESKY: results[0] = a; return 1;
    case OP_QR:
        results[0] = matrix_type(a, m, attrs->complete ? m : k);
        results[1] = matrix_type(a, attrs->complete ? m : k, n);
        return 2;
    case OP_EIG:
        results[0] = vector_type(a, complex_dtype(a.dtype), n);
        results[1] = results[2] = (Type){complex_dtype(a.dtype), a.shape};
        return attrs->vectors ? 2 + attrs->complete : 1;
    case OP_EIGH:
        results[0] = vector_type(a, real_dtype(a.dtype), n);
        results[1] = a;
        return attrs->vectors ? 2 : 1;
    case OP_SVD:
        results[0] = vector_type(a, real_dtype(a.dtype), k);
        results[1] = matrix_type(a, m, attrs->complete ? m : k);
        results[2] = matrix_type(a, attrs->complete ? n : k, n);
        return attrs->vectors ? 3 : 1;
    default: UNREACHABLE();
    }
}
