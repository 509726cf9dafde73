/* Products. Each is a batched matmul, with views around it. */
#include "frontend/library.h"

/* x as [batch.., rows, columns], where each of the last two stands for several axes. */
static Id as_matrices(Graph *g, Id x, const Shape *batch, const Shape *rows, const Shape *columns) {
    const Shape *shape = shape_of(g, x);
    Shape matrices = shape_join(shape_pick(shape, batch),
                                XJ_SHAPE(shape_size_along(shape, rows), shape_size_along(shape, columns)));
    return ir_reshape(g, ir_transpose(g, x, shape_join(*batch, shape_join(*rows, *columns))), matrices);
}

/* The primitive gives the operands' type or their accumulator's; for any wider one, they are widened first.
 */
DType operand_dtype(DType own, DType result) {
    bool widens = dtype_bytes(result) > dtype_bytes(accumulator_dtype(own)) ||
                  dtype_set(result) > MAX(dtype_set(own), INTS);
    return widens ? result : own == XJ_BOOL ? XJ_I32 : own;
}

Id dot_general(Graph *g, Id left, Id right, const DotAxes *axes) {
    const Shape *shapes[] = {shape_of(g, left), shape_of(g, right)};
    Shape paired[2], kept[2];
    for (int side = 0; side < 2; side++) {
        paired[side] = shape_join(axes->batch[side], axes->contracted[side]);
        kept[side] = axes_other_than(&paired[side], shapes[side]->rank);
    }
    DType own = dtype_of(g, left), result = axes->dtype ? axes->dtype : own;
    Phrase operands =
        phrase_printf("%s by %s", type_text(own, shapes[0]).at, type_text(dtype_of(g, right), shapes[1]).at);
    if (paired[0].rank != paired[1].rank)
        FAIL("cannot multiply %s over %d axes of one and %d of the other", operands.at, paired[0].rank,
             paired[1].rank);
    for (int i = 0; i < paired[0].rank; i++) {
        int64_t m = shapes[0]->dims[paired[0].dims[i]], n = shapes[1]->dims[paired[1].dims[i]];
        if (m != n) FAIL("cannot multiply %s: %" PRId64 " is not %" PRId64, operands.at, m, n);
    }

    DType operand = operand_dtype(own, result);
    Id args[] = {
        as_matrices(g, ir_convert(g, left, operand), &axes->batch[0], &kept[0], &axes->contracted[0]),
        as_matrices(g, ir_convert(g, right, operand), &axes->batch[1], &axes->contracted[1], &kept[1])};
    Id product = graph_add(g, OP_DOT, args, 2,
                           &(Attrs){.dtype = result == operand ? result : accumulator_dtype(operand)});
    Shape shape = shape_join(shape_pick(shapes[0], &axes->batch[0]), shape_pick(shapes[0], &kept[0]));
    return ir_convert(g, ir_reshape(g, product, shape_join(shape, shape_pick(shapes[1], &kept[1]))), result);
}

Policy enter_precision(GraphBuilder *b, Object precision) {
    return builder_enter_policy(b, is_none(precision) ? (Policy){0} : CALL(b, "precision", precision).policy);
}

/* `options` are a product's last two arguments: its precision and its result's type. */
static Object product(GraphBuilder *b, Object x, Object y, DotAxes axes, const Object *options) {
    Promoted type = promote(OBJECTS(x, y));
    Id left = array_id_as(b, x, type.dtype), right = array_id_as(b, y, type.dtype);
    axes.dtype = dtype_or(options[1], XJ_DTYPE_DEFAULT);
    Policy outer = enter_precision(b, options[0]);
    Id result = dot_general(b->ir, left, right, &axes);
    b->ir->policy = outer;
    return array_typed(b, result, type.weak && !axes.dtype);
}

static BODY(dot) {
    int left = array_rank(args[0]), right = array_rank(args[1]);
    DotAxes axes = {.contracted = {XJ_SHAPE(left - 1), XJ_SHAPE(MAX(right - 2, 0))}};
    return product(b, args[0], args[1], left && right ? axes : (DotAxes){0}, args + 2);
}

static Object with_batch(GraphBuilder *b, Object x, Shape batch) {
    Shape matrix = shape_range(array_shape(x), array_rank(x) - 2, array_rank(x));
    return array_view(b, x, ir_broadcast_to(b->ir, array_id(b, x), shape_join(batch, matrix)));
}

static BODY(matmul) {
    Object x = args[0], y = args[1];
    int left = array_rank(x), right = array_rank(y);
    if (!left || !right)
        FAIL("cannot multiply %s by %s as matrices: write * to scale by a scalar", object_text(x).at,
             object_text(y).at);
    int64_t m = array_shape(x)->dims[left - 1], n = array_shape(y)->dims[MAX(right - 2, 0)];
    if (m != n)
        FAIL("cannot multiply %s by %s: %" PRId64 " is not %" PRId64, object_text(x).at, object_text(y).at, m,
             n);
    if (left == 1 || right <= 2) return dot(b, args, 0); /* the left's batch joins its rows */

    Shape left_batch = shape_range(array_shape(x), 0, left - 2),
          right_batch = shape_range(array_shape(y), 0, right - 2);
    Shape batch = broadcast_shapes(&left_batch, &right_batch), all = axes_between(0, batch.rank);
    DotAxes axes = {{all, all}, {XJ_SHAPE(batch.rank + 1), XJ_SHAPE(batch.rank)}};
    return product(b, with_batch(b, x, batch), with_batch(b, y, batch), axes, args + 2);
}

static BODY(tensordot) {
    int left = array_rank(args[0]), right = array_rank(args[1]);
    Object given = args[2];
    DotAxes axes = {0};
    if (is_sequence(given) && given.items->count == 2) {
        axes.contracted[0] = axes_in(given.items->at[0], left);
        axes.contracted[1] = axes_in(given.items->at[1], right);
    } else {
        if (!is_whole(given) || given.integer < 0 || given.integer > MIN(left, right))
            fail_argument(given, "tensordot's axes",
                          phrase_printf("a pair, or a count from 0 to %d", MIN(left, right)).at);
        axes.contracted[0] = axes_between(left - (int)given.integer, left);
        axes.contracted[1] = axes_between(0, (int)given.integer);
    }
    return product(b, args[0], args[1], axes, args + 3);
}

static BODY(outer) {
    return product(b, CALL(b, "array.ravel", args[0]), CALL(b, "array.ravel", args[1]), (DotAxes){0},
                   args + 2);
}

#define OPTIONS "precision: str=None, preferred_element_type: dtype=None"

const Function contract_functions[] = {
    {"matmul", "a: array, b: array, *, " OPTIONS, matmul, 0},
    {"dot", "a: array, b: array, *, " OPTIONS, dot, 0},
    {"tensordot", "a: array, b: array, axes=2, *, " OPTIONS, tensordot, 0},
    {"outer", "a: array, b: array, *, " OPTIONS, outer, 0},
    {"einsum", "subscripts: str, *operands, " OPTIONS ", optimize=None", contract_einsum, 0},
    {0},
};
