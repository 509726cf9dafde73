/* Branches and loops, whose functions are traced into sub-graphs. */
#include "frontend/library.h"

static Object apply(GraphBuilder *b, Object function, const Object *args, int count) {
    return object_call(b, function, (Arguments){.at = args, .count = count});
}

/* Closes the open sub-graph around the leaves that it is to give. Numbers stay numbers. */
static Closure close_around(GraphBuilder *b, Items leaves) {
    FOR_EACH(leaf, leaves)
        if (!is_number(*leaf)) *leaf = array_view(b, *leaf, array_id(b, *leaf));
    return builder_close(b);
}

static void add_output(Graph *g, Object leaf, DType dtype) {
    graph_output(g, NULL, is_number(leaf) ? number_id(g, leaf, dtype) : ir_convert(g, leaf.id, dtype));
}

/* Whether one value can stand for both: only a weak one may change its type. */
static bool can_join(Object x, Object y) {
    DType dtype = promote(OBJECTS(x, y)).dtype;
    return shape_equal(array_shape(x), array_shape(y)) && (array_is_weak(x) || array_dtype(x) == dtype) &&
           (array_is_weak(y) || array_dtype(y) == dtype);
}

static Id as_predicate(GraphBuilder *b, Object x, const char *what) {
    if ((!is_array(x) && !is_number(x)) || array_rank(x))
        FAIL("%s must be a scalar, not %s", what, object_text(x).at);
    return array_id_as(b, x, XJ_BOOL);
}

static BODY(cond) {
    Items operands = tree_leaves(b, args[3]);
    FOR_EACH(operand, operands) *operand = array_from(b, *operand, XJ_DTYPE_DEFAULT);
    Id predicate = as_predicate(b, args[0], "cond's predicate");
    Closure branches[2];
    Items leaves[2];
    Object like = NONE;
    for (int side = 0; side < 2; side++) {
        builder_open(b);
        Object result =
            apply(b, args[1 + side], tree_rebuild(b, args[3], operands.at).items->at, args[3].items->count);
        if (side == 0) like = tree_copy(b, result);
        leaves[side] = tree_match(b, like, result, "the result of cond's second branch");
        branches[side] = close_around(b, leaves[side]);
    }
    for (int i = 0; i < leaves[0].count; i++) {
        Object x = leaves[0].at[i], y = leaves[1].at[i];
        if (!can_join(x, y))
            FAIL("cond's branches must agree, but one gives %s and the other %s", object_text(x).at,
                 object_text(y).at);
        for (int side = 0; side < 2; side++)
            add_output(branches[side].graph, leaves[side].at[i], promote(OBJECTS(x, y)).dtype);
    }
    Id node = builder_cond(b, predicate, branches[0], branches[1]);
    for (int i = 0; i < leaves[0].count; i++)
        leaves[0].at[i] = array_typed(b, ir_result(b->ir, node, i),
                                      promote(OBJECTS(leaves[0].at[i], leaves[1].at[i])).weak);
    return tree_rebuild(b, like, leaves[0].at);
}

/* ---- Loops ---- */

typedef struct {
    const char *name;
    Object body;
    bool scans;  /* the body takes a row too, and gives a pair */
    bool counts; /* the carry is (index, value), and the body takes both and gives the next value */
    Object init, xs;
    Items carries; /* the leaves of `init`, in the types that the loop keeps */
    Items rows;    /* values like a row of each leaf of `xs` */
    Closure closure;
    Object ys;  /* what a scan's body gives besides the carry */
    Items next; /* the leaves of the body's carry */
} TracedLoop;

/* A tree of new parameters of the open sub-graph. */
static Object parameters(GraphBuilder *b, Object like, Items leaves) {
    return tree_rebuild(b, like, builder_parameters(b, leaves).at);
}

static Object call_body(GraphBuilder *b, TracedLoop *loop) {
    Object carry = parameters(b, loop->init, loop->carries), row = parameters(b, loop->xs, loop->rows);
    if (loop->counts) {
        Object value = apply(b, loop->body, carry.items->at, 2);
        return TUPLE(b, array_add(b, carry.items->at[0], object_int(1)), value);
    }
    if (!loop->scans) return apply(b, loop->body, &carry, 1);
    Object pair = apply(b, loop->body, OBJECTS(carry, row));
    if (!is_sequence(pair) || pair.items->count != 2)
        fail_argument(pair, "the result of scan's function", "a pair (carry, y)");
    loop->ys = pair.items->at[1];
    return pair.items->at[0];
}

/* Widens each weak carry to what the body made of it, as JAX does. Returns whether any changed. */
static bool promote_carries(GraphBuilder *b, TracedLoop *loop, Items given) {
    bool changed = false;
    for (int i = 0; i < given.count; i++) {
        Object carry = loop->carries.at[i], next = loop->next.at[i];
        if (!can_join(carry, next))
            FAIL("%s's body must keep each carry's type, but turns %s into %s", loop->name,
                 type_text(array_dtype(carry), array_shape(carry)).at, object_text(next).at);
        Promoted type = promote(OBJECTS(carry, next));
        if (type.dtype == array_dtype(carry)) continue;
        loop->carries.at[i] = array_typed(b, array_id_as(b, given.at[i], type.dtype), type.weak);
        changed = true;
    }
    return changed;
}

/* Traces the body, and gives its graph the carries as outputs. Returns the leaves of `ys`. */
static Items trace_body(GraphBuilder *b, TracedLoop *loop) {
    loop->init = tree_copy(b, loop->init);
    Items given = tree_leaves(b, loop->init), ys;
    loop->carries = tree_leaves(b, loop->init);
    do {
        builder_open(b);
        Object carry = call_body(b, loop);
        loop->next =
            tree_match(b, loop->init, carry, phrase_printf("the carry that %s's body gives", loop->name).at);
        ys = tree_leaves(b, loop->ys);
        FOR_EACH(y, ys) *y = array_from(b, *y, XJ_DTYPE_DEFAULT);
        loop->closure = close_around(b, loop->next);
    } while (promote_carries(b, loop, given));
    for (int i = 0; i < given.count; i++)
        add_output(loop->closure.graph, loop->next.at[i], array_dtype(loop->carries.at[i]));
    return ys;
}

static Object final_carry(GraphBuilder *b, const TracedLoop *loop, Id node) {
    Object *leaves = NEW(b->arena, Object, loop->carries.count);
    for (int i = 0; i < loop->carries.count; i++)
        leaves[i] = array_typed(b, ir_result(b->ir, node, i),
                                array_is_weak(loop->carries.at[i]) && array_is_weak(loop->next.at[i]));
    return tree_rebuild(b, loop->init, leaves);
}

/* `test` is a function of the carry; or, in a loop that counts, the bound of its index. */
static Object build_while(GraphBuilder *b, TracedLoop *loop, Object test) {
    trace_body(b, loop);
    builder_open(b);
    Object carry = parameters(b, loop->init, loop->carries);
    Object goes_on =
        loop->counts ? array_binary(b, OP_LT, carry.items->at[0], test) : apply(b, test, &carry, 1);
    graph_output(b->ir, NULL, as_predicate(b, goes_on, "the result of while_loop's test"));
    Closure tester = builder_close(b);
    return final_carry(
        b, loop,
        builder_while(b, array_ids(b, loop->carries).at, loop->carries.count, tester, loop->closure));
}

static Object build_scan(GraphBuilder *b, TracedLoop *loop, int64_t length, bool reverse) {
    loop->xs = tree_copy(b, loop->xs);
    Items xs = tree_leaves(b, loop->xs);
    FOR_EACH(x, xs) PUSH(b->arena, loop->rows, array_like_row(b, *x));
    Items ys = trace_body(b, loop);
    FOR_EACH(y, ys) graph_output(loop->closure.graph, NULL, y->id);

    Ids args = array_ids(b, loop->carries);
    FOR_EACH(x, xs) PUSH(b->arena, args, array_id(b, *x));
    FOR_EACH(id, loop->closure.captured) PUSH(b->arena, args, *id);
    Attrs attrs = {.carries = loop->carries.count,
                   .scanned = xs.count,
                   .length = length,
                   .reverse = reverse,
                   .body = loop->closure.graph};
    Id node = graph_add(b->ir, OP_SCAN, args.at, args.count, &attrs);
    for (int i = 0; i < ys.count; i++)
        ys.at[i] = array_view(b, ys.at[i], ir_result(b->ir, node, attrs.carries + i));
    Object carry = final_carry(b, loop, node);
    return TUPLE(b, carry, tree_rebuild(b, loop->ys, ys.at));
}

static BODY(while_loop) {
    return build_while(b, &(TracedLoop){.name = "while_loop", .body = args[1], .init = args[2]}, args[0]);
}

static BODY(scan) {
    Items xs = tree_leaves(b, args[2]);
    if (!xs.count && is_none(args[3])) FAIL("scan needs xs to walk, or a length");
    int64_t length = is_none(args[3]) ? -1 : (int64_t)args[3].integer;
    if (!is_none(args[3]) && length < 0) fail_argument(args[3], "scan's length", "at least 0");
    FOR_EACH(x, xs) {
        if (!array_rank(*x)) FAIL("scan cannot walk %s: it has no axis", object_text(*x).at);
        if (length < 0) length = array_shape(*x)->dims[0];
        if (array_shape(*x)->dims[0] != length)
            FAIL("a scan of length %" PRId64 " cannot walk %s", length, object_text(*x).at);
    }
    TracedLoop loop = {.name = "scan", .body = args[0], .scans = true, .init = args[1], .xs = args[2]};
    return build_scan(b, &loop, length, args[4].integer);
}

/* With static bounds the loop is a scan, which has a gradient. */
static BODY(fori_loop) {
    Object lower = args[0], upper = args[1];
    for (int i = 0; i < 2; i++)
        if (array_rank(args[i]) || !is_integer(array_dtype(args[i])))
            fail_argument(args[i], "a bound of fori_loop", "an integer scalar");
    Promoted type = promote(args, 2);
    array_id_as(b, upper, type.dtype); /* fails if the index could not reach it */
    Object index = array_typed(b, array_id_as(b, lower, type.dtype), type.weak);
    TracedLoop loop = {
        .name = "fori_loop", .body = args[2], .counts = true, .init = TUPLE(b, index, args[3])};
    if (is_array(lower) || is_array(upper)) return build_while(b, &loop, upper).items->at[1];
    return build_scan(b, &loop, (int64_t)MAX(upper.integer - lower.integer, 0), false)
        .items->at[0]
        .items->at[1];
}

/* `unroll` is JAX's hint to its compiler, and changes no result. */
const Function control_functions[] = {
    {"cond", "pred: array, true_fun: function, false_fun: function, *operands", cond, 0},
    {"while_loop", "cond_fun: function, body_fun: function, init_val", while_loop, 0},
    {"fori_loop", "lower: array, upper: array, body_fun: function, init_val, *, unroll=None", fori_loop, 0},
    {"scan", "f: function, init, xs=None, length: int=None, reverse: bool=False, unroll=1", scan, 0},
    {0},
};
