/* The judge of every device, the interpreter included: it runs a graph as it was traced, through none of the
 * compiler's passes. So policies and linear algebra are written here a second time, as textbooks have them.
 */
#include "ir/interpret.h"
#include "ir/linalg.h"
#include "ir/traced.h"
#include "ir/transform.h"
#include "tests/harness/programs.h"

#include <math.h>

/* ---- Dot policies. The split ones promise only an error's size, so their operands stay as they are. ---- */

typedef struct {
    int digits, min_exponent, max_exponent; /* as float.h has them */
    int64_t count;
} Rounding;

static int round_elements(const void *const *operands, void *const *results, void *user) {
    const Rounding *r = user;
    for (int64_t i = 0; i < r->count; i++) {
        double x = ((const float *)operands[0])[i];
        int exponent = 0;
        if (isfinite(x)) frexp(x, &exponent);
        double ulp = ldexp(1, MAX(exponent, r->min_exponent) - r->digits);
        x = nearbyint(x / ulp) * ulp;
        ((float *)results[0])[i] = (float)(fabs(x) >= ldexp(1, r->max_exponent) ? x * INFINITY : x);
    }
    return 0;
}

static Id rounded(Graph *g, Id x, Rounding rounding) {
    Type type = type_of(g, x);
    rounding.count = shape_size(&type.shape);
    struct CustomCall call = {"round", round_elements, arena_copy(g->arena, &rounding, sizeof rounding), 1,
                              &type};
    return ir_result(g, graph_add(g, OP_CUSTOM_CALL, &x, 1, &(Attrs){.custom = &call}), 0);
}

/* ---- Convolution, of real numbers ---- */

typedef struct {
    Type x, w, y;
    Attrs attrs;
} Convolution;

/* Where a place and a tap meet the image, or -1. */
static int64_t image_position(const Convolution *c, int64_t place, int64_t tap) {
    const Attrs *a = &c->attrs;
    int64_t position = 0, stride = 1;
    for (int i = a->shape.rank; i--; place /= a->shape.dims[i], tap /= c->w.shape.dims[3 + i]) {
        int64_t at = place % a->shape.dims[i] * a->steps.dims[i] +
                     tap % c->w.shape.dims[3 + i] * a->dilations.dims[i] - a->starts.dims[i];
        if (at < 0 || at % a->spacings.dims[i] || at / a->spacings.dims[i] >= c->x.shape.dims[3 + i])
            return -1;
        position += at / a->spacings.dims[i] * stride;
        stride *= c->x.shape.dims[3 + i];
    }
    return position;
}

static int convolve(const void *const *operands, void *const *results, void *user) {
    const Convolution *c = user;
    Shape x = shape_strides(&c->x.shape), w = shape_strides(&c->w.shape), y = shape_strides(&c->y.shape);
    for (int64_t i = 0; i < shape_size(&c->y.shape); i++) {
        int64_t image = i / y.dims[1] * x.dims[1];
        int64_t kernel = i / y.dims[0] * w.dims[0] + i % y.dims[1] / y.dims[2] * w.dims[1];
        double sum = 0;
        for (int64_t tap = 0; tap < w.dims[2]; tap++) {
            int64_t at = image_position(c, i % y.dims[2], tap);
            for (int64_t channel = 0; at >= 0 && channel < c->x.shape.dims[2]; channel++)
                sum += bits_as_real(c->x.dtype,
                                    bits_load(c->x.dtype, operands[0], image + channel * x.dims[2] + at)) *
                       bits_as_real(c->w.dtype,
                                    bits_load(c->w.dtype, operands[1], kernel + channel * w.dims[2] + tap));
        }
        bits_store(c->y.dtype, results[0], i, bits_of_real(c->y.dtype, sum));
    }
    return 0;
}

static Id convolved(Graph *g, const Node *node, const Id *args) {
    Convolution c = {type_of(g, args[0]), type_of(g, args[1]), {node->dtype, *node->shape}, *node->attrs};
    struct CustomCall call = {"convolve", convolve, arena_copy(g->arena, &c, sizeof c), 1, &c.y};
    return ir_result(g, graph_add(g, OP_CUSTOM_CALL, args, 2, &(Attrs){.custom = &call}), 0);
}

static Id round_operands(Graph *to, const Graph *from, Id id, const Id *args, void *context) {
    static const Rounding formats[] = {[XJ_PRECISION_TF32] = {11, -125, 128},
                                       [XJ_PRECISION_BF16] = {8, -125, 128},
                                       [XJ_PRECISION_F16] = {11, -13, 16}};
    const Node *node = node_at(from, id);
    if (node->policy.compute && node->policy.compute != XJ_F32)
        fail_msg("the reference knows no compute type");
    xj_precision precision = node->policy.precision ?: *(xj_precision *)context;
    if (op_class(node->op) != CLASS_DOT) return copy_node(to, from, id, args);
    Id operands[] = {args[0], args[1]};
    for (int i = 0; i < 2; i++)
        if (dtype_of(to, args[i]) == XJ_F32 && precision < COUNT_OF(formats) && formats[precision].digits)
            operands[i] = rounded(to, args[i], formats[precision]);
    return node->op == OP_DOT ? copy_node(to, from, id, operands) : convolved(to, node, operands);
}

/* ---- Linear algebra, in long double ---- */

typedef struct {
    long double *at;
    int64_t rows, columns;
} Matrix;

#define AT(m, row, column) (m).at[(row) * (m).columns + (column)]

static Matrix load_matrix(Type type, const void *data, int64_t index) {
    Matrix m = {NULL, row_count(&type.shape), column_count(&type.shape)};
    int64_t size = m.rows * m.columns;
    m.at = NEW(test_arena(), long double, size);
    for (int64_t i = 0; i < size; i++)
        m.at[i] = bits_as_real(type.dtype, bits_load(type.dtype, data, index * size + i));
    return m;
}

static void store_matrix(Matrix m, DType dtype, void *data, int64_t index) {
    for (int64_t i = 0, size = m.rows * m.columns; i < size; i++)
        bits_store(dtype, data, index * size + i, bits_of_real(dtype, (double)m.at[i]));
}

static void swap_rows(Matrix m, int64_t i, int64_t j) {
    for (int64_t column = 0; column < m.columns; column++) {
        long double kept = AT(m, i, column);
        AT(m, i, column) = AT(m, j, column);
        AT(m, j, column) = kept;
    }
}

/* Factors `a` in place with partial pivoting, swaps the rows of `b` alike, and returns the determinant. */
static long double eliminate(Matrix a, Matrix b, int32_t *swaps) {
    long double det = 1;
    for (int64_t k = 0; k < MIN(a.rows, a.columns); k++) {
        int64_t pivot = k;
        for (int64_t i = k; i < a.rows; i++)
            if (fabsl(AT(a, i, k)) > fabsl(AT(a, pivot, k))) pivot = i;
        swap_rows(a, k, pivot);
        swap_rows(b, k, pivot);
        if (swaps) swaps[k] = (int32_t)pivot;
        det *= pivot == k ? AT(a, k, k) : -AT(a, k, k);
        for (int64_t i = k + 1; i < a.rows && AT(a, k, k) != 0; i++) {
            AT(a, i, k) /= AT(a, k, k);
            for (int64_t j = k + 1; j < a.columns; j++) AT(a, i, j) -= AT(a, i, k) * AT(a, k, j);
        }
    }
    return det + 0;
}

static void substitute(Matrix a, Matrix b, bool lower, bool unit_diagonal) {
    for (int64_t column = 0; column < b.columns; column++)
        for (int64_t step = 0; step < a.rows; step++) {
            int64_t i = lower ? step : a.rows - 1 - step;
            for (int64_t j = lower ? 0 : i + 1; j < (lower ? i : a.rows); j++)
                AT(b, i, column) -= AT(a, i, j) * AT(b, j, column);
            if (!unit_diagonal) AT(b, i, column) /= AT(a, i, i);
        }
}

static void cholesky(Matrix a) {
    for (int64_t i = 0; i < a.rows; i++)
        for (int64_t j = 0; j < a.rows; j++) {
            for (int64_t k = 0; k < j; k++) AT(a, i, j) -= AT(a, i, k) * AT(a, j, k);
            AT(a, i, j) = j > i ? 0 : j == i ? sqrtl(AT(a, i, i)) : AT(a, i, j) / AT(a, j, j);
        }
}

static void solve_one(const Call *call, const void *const *operands, void *const *results, int64_t index) {
    DType dtype = call->operands[0].dtype;
    Matrix a = load_matrix(call->operands[0], operands[0], index), b = {0};
    if (call->operand_count > 1) b = load_matrix(call->operands[1], operands[1], index);
    long double det;
    switch (call->op) {
    case OP_LU: eliminate(a, b, (int32_t *)results[1] + index * MIN(a.rows, a.columns)); break;
    case OP_CHOLESKY: cholesky(a); break;
    case OP_TRIANGULAR_SOLVE: substitute(a, b, call->attrs->lower, call->attrs->unit_diagonal); break;
    case OP_SOLVE:
        eliminate(a, b, NULL);
        substitute(a, b, true, true);
        substitute(a, b, false, false);
        break;
    case OP_DET:
        store_matrix((Matrix){(long double[]){eliminate(a, b, NULL)}, 1, 1}, dtype, results[0], index);
        return;
    case OP_SLOGDET:
        det = eliminate(a, b, NULL);
        store_matrix((Matrix){(long double[]){(det > 0) - (det < 0)}, 1, 1}, dtype, results[0], index);
        store_matrix((Matrix){(long double[]){logl(fabsl(det))}, 1, 1}, dtype, results[1], index);
        return;
    default: fail_msg("the reference has no %s: judge it by its residual", op_info[call->op].name);
    }
    store_matrix(b.at ? b : a, dtype, results[0], index);
}

static xj_status make_call(void *user, const Call *call, const void *const *operands, void *const *results) {
    (void)user;
    Custom custom = call->attrs->custom;
    if (custom) return custom->function(operands, results, custom->user) ? XJ_DEVICE_ERROR : XJ_OK;
    Shape batch = batch_shape(&call->operands[0].shape);
    for (int64_t i = 0; i < shape_size(&batch); i++) solve_one(call, operands, results, i);
    return XJ_OK;
}

Outputs run_reference(xj_graph *graph, const void *const *inputs, const xj_compile_options *options) {
    if (options && options->compute) fail_msg("the reference knows no compute type");
    xj_precision precision = options ? options->precision : XJ_PRECISION_DEFAULT;
    const Graph *g = rewrite(test_arena(), builder_graph(graph), round_operands, &precision);
    Outputs outputs = {0};
    void **arrays = NEW(test_arena(), void *, g->outputs.count);
    FOR_EACH(port, g->outputs) {
        Type type = type_of(g, port->id);
        void *data = arrays[outputs.count] = NEW(test_arena(), char, type_bytes(type.dtype, &type.shape));
        PUSH(test_arena(), outputs, (Output){port->name, type, shape_size(&type.shape), data});
    }
    assert_ok(interpret(g, inputs, arrays, &(Outside){.call = make_call}));
    return outputs;
}
