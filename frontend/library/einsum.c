/* einsum: any number of operands, multiplied two at a time in a greedy order. */
#include "frontend/library.h"

#include <string.h>

/* A label is a letter's code. The axes of the ellipsis, counted from its end, are labels 0, 1, ... */
enum { LABELS = 128 };

typedef struct {
    Id id;
    Shape labels; /* one for each axis */
} Term;

typedef struct {
    GraphBuilder *b;
    const char *subscripts;
    VEC(Term) terms;
    Shape output;
    int64_t extents[LABELS];
    int uses[LABELS]; /* by terms and by the output */
    int ellipsis_rank;
} Einsum;

/* ---- Subscripts ---- */

static bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

/* Reads labels up to a comma, the arrow or the end. Sets where the ellipsis is, or -1. */
static Shape read_labels(const Einsum *e, const char **text, int *ellipsis) {
    Shape labels = {0};
    *ellipsis = -1;
    for (const char *c = *text; *c && *c != ',' && strncmp(c, "->", 2) != 0; *text = ++c) {
        if (!strncmp(c, "...", 3) && *ellipsis < 0)
            *ellipsis = labels.rank, c += 2;
        else if (is_letter(*c))
            shape_push(&labels, *c);
        else if (*c != ' ')
            FAIL("einsum \"%s\" cannot be read from \"%s\" on", e->subscripts, c);
    }
    return labels;
}

static Shape with_ellipsis(Shape labels, int at, int rank) {
    for (int label = 0; label < rank; label++) labels = with_axis(&labels, at, label);
    return labels;
}

static void read_operand(Einsum *e, const char **text, Id id) {
    const Shape *shape = shape_of(e->b->ir, id);
    int ellipsis;
    Shape labels = read_labels(e, text, &ellipsis);
    if (ellipsis < 0 ? labels.rank != shape->rank : labels.rank > shape->rank)
        FAIL("einsum \"%s\" gives %d labels to operand %d, whose shape is %s", e->subscripts, labels.rank,
             e->terms.count, shape_text(shape).at);
    e->ellipsis_rank = MAX(e->ellipsis_rank, shape->rank - labels.rank);
    labels = with_ellipsis(labels, ellipsis, shape->rank - labels.rank);
    for (int axis = 0; axis < labels.rank; axis++) {
        int label = (int)labels.dims[axis];
        int64_t extent = shape->dims[axis], *known = &e->extents[label];
        bool repeated = shape_find(&labels, label) < axis;
        int64_t other = repeated ? shape->dims[shape_find(&labels, label)] : *known;
        if (e->uses[label]++ && extent != other && (repeated || (extent != 1 && other != 1)))
            FAIL("in einsum \"%s\", %s is both %" PRId64 " and %" PRId64, e->subscripts,
                 label < 'A' ? "an axis of ..." : phrase_printf("label %c", label).at, other, extent);
        if (e->uses[label] == 1 || extent != 1) *known = extent;
    }
    PUSH(e->b->arena, e->terms, (Term){id, labels});
}

static void read_output(Einsum *e, const char *text) {
    int ellipsis = 0;
    if (*text) {
        text += 2;
        e->output = read_labels(e, &text, &ellipsis);
        if (*text) FAIL("einsum \"%s\" cannot be read from \"%s\" on", e->subscripts, text);
    } else {
        for (int label = 'A'; label <= 'z'; label++)
            if (e->uses[label] == 1) shape_push(&e->output, label);
    }
    for (int i = 0; i < e->output.rank; i++) {
        int label = (int)e->output.dims[i];
        if (!e->uses[label])
            FAIL("in einsum \"%s\", the output's label %c is on no operand", e->subscripts, label);
        if (shape_find(&e->output, label) < i)
            FAIL("in einsum \"%s\", the output has label %c twice", e->subscripts, label);
    }
    if (ellipsis >= 0) e->output = with_ellipsis(e->output, ellipsis, e->ellipsis_rank);
}

/* ---- One term ---- */

static void tally_labels(Einsum *e, const Shape *labels, int change) {
    for (int i = 0; i < labels->rank; i++) e->uses[labels->dims[i]] += change;
}

/* Takes the diagonal of each repeated label, and drops the axes that broadcast. */
static void make_labels_distinct(Einsum *e, Term *term) {
    GraphBuilder *b = e->b;
    for (int axis = term->labels.rank - 1; axis >= 0; axis--) {
        int64_t label = term->labels.dims[axis];
        int first = shape_find(&term->labels, label);
        if (first < axis) {
            Object x = CALL(b, "diagonal", array_of(b, term->id), object_int(0), object_int(first),
                            object_int(axis));
            term->id = ir_move_axis(b->ir, x.id, array_rank(x) - 1, first);
        } else if (shape_of(b->ir, term->id)->dims[axis] != e->extents[label]) {
            term->id = ir_reshape(b->ir, term->id, without_axes(shape_of(b->ir, term->id), XJ_SHAPE(axis)));
        } else {
            continue;
        }
        term->labels = without_axes(&term->labels, XJ_SHAPE(axis));
    }
}

static void sum_private_labels(Einsum *e, Term *term) {
    Shape axes = {0};
    for (int axis = 0; axis < term->labels.rank; axis++)
        if (e->uses[term->labels.dims[axis]] == 1) shape_push(&axes, axis);
    term->id = array_reduce(e->b, array_of(e->b, term->id), COMBINE_SUM, axes, false).id;
    term->labels = without_axes(&term->labels, axes);
}

/* ---- Pairs of terms ---- */

/* Orders the candidates for the next product, best first: those that share a label, then by how much
 * the product shrinks what is stored, then by its arithmetic. */
typedef struct {
    bool disjoint;
    double growth, work;
} Cost;

static Cost pair_cost(const Einsum *e, const Term *x, const Term *y) {
    double left = 1, right = 1, shared = 1, summed = 1;
    bool disjoint = true;
    for (int i = 0; i < y->labels.rank; i++) right *= (double)e->extents[y->labels.dims[i]];
    for (int i = 0; i < x->labels.rank; i++) {
        int64_t label = x->labels.dims[i];
        double extent = (double)MAX(e->extents[label], 1);
        left *= extent;
        if (shape_find(&y->labels, label) < 0) continue;
        disjoint = false;
        shared *= extent;
        if (e->uses[label] == 2) summed *= extent;
    }
    double work = left * right / shared;
    return (Cost){disjoint, work / summed - left - right, work};
}

static bool is_cheaper(Cost a, Cost b) {
    if (a.disjoint != b.disjoint) return b.disjoint;
    return a.growth != b.growth ? a.growth < b.growth : a.work < b.work;
}

static Term multiply(Einsum *e, Term x, Term y, DType dtype) {
    /* The operand that alone has the output's last axis goes on the right, so that rows are written whole. */
    int64_t last = e->output.rank ? e->output.dims[e->output.rank - 1] : -1;
    if (shape_find(&x.labels, last) >= 0 && shape_find(&y.labels, last) < 0) return multiply(e, y, x, dtype);
    DotAxes axes = {.dtype = dtype};
    for (int axis = 0; axis < x.labels.rank; axis++) {
        int64_t label = x.labels.dims[axis];
        int other = shape_find(&y.labels, label);
        if (other < 0) continue;
        Shape *pair = e->uses[label] == 2 ? axes.contracted : axes.batch;
        shape_push(&pair[0], axis);
        shape_push(&pair[1], other);
    }
    Shape labels = shape_join(shape_pick(&x.labels, &axes.batch[0]),
                              without_axes(&x.labels, shape_join(axes.batch[0], axes.contracted[0])));
    labels = shape_join(labels, without_axes(&y.labels, shape_join(axes.batch[1], axes.contracted[1])));
    tally_labels(e, &x.labels, -1);
    tally_labels(e, &y.labels, -1);
    tally_labels(e, &labels, 1);
    Graph *g = e->b->ir;
    DType common = promote(OBJECTS(array_of(e->b, x.id), array_of(e->b, y.id))).dtype;
    return (Term){dot_general(g, ir_convert(g, x.id, common), ir_convert(g, y.id, common), &axes), labels};
}

static void multiply_cheapest(Einsum *e, DType dtype) {
    enum { MAX_CANDIDATES = 64 }; /* keeps the search linear in the number of operands */
    Term *terms = e->terms.at;
    int from = MAX(e->terms.count - MAX_CANDIDATES, 0), left = from, right = from + 1;
    Cost best = pair_cost(e, &terms[left], &terms[right]);
    for (int i = from; i < e->terms.count; i++)
        for (int j = i + 1; j < e->terms.count; j++) {
            Cost cost = pair_cost(e, &terms[i], &terms[j]);
            if (is_cheaper(cost, best)) best = cost, left = i, right = j;
        }
    terms[left] = multiply(e, terms[left], terms[right], dtype);
    terms[right] = terms[--e->terms.count];
}

BODY(contract_einsum) {
    Einsum e = {.b = b, .subscripts = args[0].string};
    Items operands = *args[1].items;
    int named = 1;
    for (const char *c = e.subscripts; *c && *c != '-'; c++) named += *c == ',';
    if (named != operands.count)
        FAIL("einsum \"%s\" names %d operands, but has %d", e.subscripts, named, operands.count);
    Promoted type = promote(operands.at, operands.count);
    DType preferred = dtype_or(args[3], XJ_DTYPE_DEFAULT);
    const char *text = e.subscripts;
    FOR_EACH(operand, operands) {
        text += operand > operands.at;
        read_operand(&e, &text, array_id_as(b, *operand, named == 1 && preferred ? preferred : type.dtype));
    }
    read_output(&e, text);

    memset(e.uses, 0, sizeof e.uses);
    tally_labels(&e, &e.output, 1);
    FOR_EACH(term, e.terms) {
        make_labels_distinct(&e, term);
        tally_labels(&e, &term->labels, 1);
    }
    FOR_EACH(term, e.terms) sum_private_labels(&e, term);
    Policy outer = enter_precision(b, args[2]);
    while (e.terms.count > 1) multiply_cheapest(&e, preferred);
    b->ir->policy = outer;

    Shape order = {0};
    for (int i = 0; i < e.output.rank; i++)
        shape_push(&order, shape_find(&e.terms.at->labels, e.output.dims[i]));
    return array_typed(b, ir_transpose(b->ir, e.terms.at->id, order), type.weak && !preferred);
}
