/* Evaluates expressions. */
#include "frontend/xir/tracer.h"

#include <string.h>

/* Evaluating one expression is this much cheaper than a step. */
enum { WORK_PER_STEP = 16 };

/* Most calls have no more arguments than this, and so allocate nothing. */
enum { FEW_ARGUMENTS = 6 };

void tracer_spend(Tracer *t, Integer steps) {
    if (steps > MAX_TRACE_STEPS - t->work / WORK_PER_STEP)
        fail(XJ_LIMIT_EXCEEDED,
             "tracing passes the limit of %d trace steps, counting list elements made; use arrays, fori_loop "
             "or scan",
             MAX_TRACE_STEPS);
    t->work += (int64_t)steps * WORK_PER_STEP;
}

static Object literal(const Syntax *node) {
    switch (node->op) {
    case TOKEN_INT: return object_int(node->integer);
    case TOKEN_FLOAT: return object_float(node->real);
    case TOKEN_IMAGINARY: return object_complex(__builtin_complex(0.0, node->real));
    case TOKEN_STRING: return object_string(node->text);
    case TOKEN_NONE: return NONE;
    case TOKEN_ELLIPSIS: return (Object){.kind = KIND_ELLIPSIS};
    default: return object_bool(node->op == TOKEN_TRUE);
    }
}

static Object format(Tracer *t, const Syntax *node) {
    Text text = {.arena = t->arena};
    FOR_LIST(piece, node->items) {
        Object value = tracer_evaluate(t, piece->value ?: piece);
        point_at(t, piece);
        if (piece->value && *piece->text) value = METHOD(t, "_field", value, object_string(piece->text));
        static_print(t, &text, value, false);
    }
    return object_string(text.at ? text.at : "");
}

/* Adds to a tuple, list or dict the element, pair or spread that `item` gives. */
static void collect(Tracer *t, Object into, Syntax *item) {
    Object key = item->kind == SYNTAX_PAIR ? tracer_evaluate(t, item->target) : NONE;
    bool wrapped = item->kind == SYNTAX_PAIR || item->kind == SYNTAX_SPREAD;
    Object value = tracer_evaluate(t, wrapped ? item->value : item);
    point_at(t, item);
    if (item->kind == SYNTAX_PAIR)
        static_store(t, into, key, value);
    else if (item->kind != SYNTAX_SPREAD)
        static_append(t, into.items, value);
    else if (into.kind == KIND_DICT)
        static_merge(t, into.dict, value);
    else
        static_extend(t, into.items, value);
}

static Object display(Tracer *t, Kind kind, const Syntax *node) {
    int count = list_length(node->items);
    Object result = kind == KIND_DICT ? dict_new(t->builder) : object_items(t->builder, kind, NULL, count);
    if (kind != KIND_DICT) result.items->count = 0;
    FOR_LIST(item, node->items) collect(t, result, item);
    return result;
}

Items *tracer_walk(Tracer *t, Syntax *iterable) {
    Object value = tracer_evaluate(t, iterable);
    point_at(t, iterable);
    return static_walk(t, value);
}

bool tracer_holds(Tracer *t, Syntax *condition) {
    Object value = tracer_evaluate(t, condition);
    point_at(t, condition);
    return static_truth(value);
}

/* Runs the `for` clause `loop` over `items`, and for each the clauses after it. */
static void run_clauses(Tracer *t, Object into, Syntax *element, Syntax *loop, const Items *items) {
    for (int i = 0; i < items->count; i++) {
        tracer_spend(t, 1);
        tracer_assign(t, loop->target, items->at[i]);
        Syntax *clause = loop->next;
        while (clause && clause->kind == SYNTAX_IF && tracer_holds(t, clause->value)) clause = clause->next;
        if (!clause)
            collect(t, into, element);
        else if (clause->kind == SYNTAX_FOR)
            run_clauses(t, into, element, clause, tracer_walk(t, clause->value));
    }
}

/* A generator is run at once, to a list. As in Python, the first iterable is evaluated outside. */
static Object comprehension(Tracer *t, const Syntax *node) {
    Object result = node->value->kind == SYNTAX_PAIR ? dict_new(t->builder) : static_new(t, KIND_LIST, 0);
    const Items *first = tracer_walk(t, node->items->value);
    Variables *previous = tracer_enter(t, node->scope, t->variables);
    run_clauses(t, result, node->value, node->items, first);
    tracer_leave(t, previous);
    return result;
}

static Object chain(Tracer *t, const Syntax *node) {
    Object left = tracer_evaluate(t, node->value);
    FOR_LIST(link, node->items) {
        Object right = tracer_evaluate(t, link->value);
        point_at(t, link);
        left = static_binary(t, link->op, left, right);
    }
    return left;
}

static Object comparison(Tracer *t, const Syntax *node) {
    Object left = tracer_evaluate(t, node->value), result = NONE;
    FOR_LIST(link, node->items) {
        Object right = tracer_evaluate(t, link->value);
        point_at(t, link);
        result = static_compare(t, link->op, left, right);
        if (link->next && is_array(result))
            FAIL("comparisons of arrays do not chain; write (a < b) & (b < c)");
        if (link->next && !static_truth(result)) break;
        left = right;
    }
    return result;
}

static Object logic(Tracer *t, const Syntax *node) {
    Object value = tracer_evaluate(t, node->value);
    FOR_LIST(link, node->items) {
        point_at(t, link);
        if (is_array(value))
            FAIL("'%s' needs a static value; for arrays write & or |, or use where",
                 token_spelling(link->op));
        if (static_truth(value) == (link->op == TOKEN_OR)) break;
        value = tracer_evaluate(t, link->value);
    }
    return value;
}

typedef struct {
    Items positional, named;
    VEC(const char *) names;
} Gathered;

static void add_keyword(Tracer *t, Gathered *g, Object name, Object value) {
    if (name.kind != KIND_STRING) FAIL("a keyword must be a string, not %s", object_text(name).at);
    tracer_spend(t, g->names.count / WORK_PER_STEP);
    FOR_EACH(other, g->names)
        if (!strcmp(*other, name.string)) FAIL("the keyword '%s' is given twice", name.string);
    PUSH(t->arena, g->names, name.string);
    PUSH(t->arena, g->named, value);
}

/* `g` is empty, and may lend its room to the result. */
static Arguments gather_arguments(Tracer *t, Syntax *list, Gathered g) {
    FOR_LIST(item, list) {
        bool plain = item->kind != SYNTAX_KEYWORD && item->kind != SYNTAX_SPREAD;
        Object value = tracer_evaluate(t, plain ? item : item->value);
        point_at(t, item);
        if (plain) {
            PUSH(t->arena, g.positional, value);
        } else if (item->kind == SYNTAX_KEYWORD) {
            add_keyword(t, &g, object_string(item->text), value);
        } else if (item->op == TOKEN_STAR) {
            static_extend(t, &g.positional, value);
        } else {
            if (value.kind != KIND_DICT) FAIL("** needs a dict, not %s", object_text(value).at);
            for (int i = 0; i < value.dict->keys.count; i++)
                add_keyword(t, &g, value.dict->keys.at[i], value.dict->values.at[i]);
        }
    }
    int count = g.positional.count;
    FOR_EACH(value, g.named) PUSH(t->arena, g.positional, *value);
    return (Arguments){g.positional.at, count, g.names.count, g.names.at};
}

Arguments tracer_arguments(Tracer *t, Syntax *list) { return gather_arguments(t, list, (Gathered){0}); }

static Object call(Tracer *t, const Syntax *node) {
    Object function = tracer_evaluate(t, node->target), positional[FEW_ARGUMENTS], named[FEW_ARGUMENTS];
    const char *names[FEW_ARGUMENTS];
    Gathered room = {{positional, 0, FEW_ARGUMENTS}, {named, 0, FEW_ARGUMENTS}, {names, 0, FEW_ARGUMENTS}};
    Arguments arguments = gather_arguments(t, node->items, room);
    point_at(t, node);
    if (function.kind == KIND_DTYPE && function.dtype == XJ_BOOL && arguments.count == 1 &&
        !is_array(arguments.at[0]))
        return object_bool(static_truth(arguments.at[0]));
    return object_call(t->builder, function, arguments);
}

static Object subscript(Tracer *t, const Syntax *node) {
    Object x = tracer_evaluate(t, node->target), index = tracer_evaluate(t, node->value);
    point_at(t, node);
    return static_index(t, x, index);
}

static Object attribute(Tracer *t, Syntax *node) {
    tracer_refuse_prefix(t, node);
    Object x = tracer_evaluate(t, node->target);
    point_at(t, node);
    return x.kind == KIND_MODULE ? module_attribute(t, x, node) : helper_attribute(t, x, node->text);
}

static Object unary(Tracer *t, const Syntax *node) {
    Object x = tracer_evaluate(t, node->value);
    point_at(t, node);
    return static_unary(t, node->op, x);
}

Object tracer_evaluate(Tracer *t, Syntax *node) {
    load_check_room(t->load);
    t->work++, t->users_work += is_users(node);
    switch (node->kind) {
    case SYNTAX_LITERAL: return literal(node);
    case SYNTAX_NAME: return tracer_look_up(t, node);
    case SYNTAX_FORMAT: return format(t, node);
    case SYNTAX_TUPLE: return display(t, KIND_TUPLE, node);
    case SYNTAX_LIST: return display(t, KIND_LIST, node);
    case SYNTAX_DICT: return display(t, KIND_DICT, node);
    case SYNTAX_SLICE: return display(t, KIND_SLICE, node);
    case SYNTAX_COMPREHENSION: return comprehension(t, node);
    case SYNTAX_UNARY: return unary(t, node);
    case SYNTAX_CHAIN: return chain(t, node);
    case SYNTAX_COMPARISON: return comparison(t, node);
    case SYNTAX_LOGIC: return logic(t, node);
    case SYNTAX_CHOICE:
        return tracer_evaluate(t, tracer_holds(t, node->value) ? node->body : node->otherwise);
    case SYNTAX_FUNCTION: return tracer_define(t, node);
    case SYNTAX_CALL: return call(t, node);
    case SYNTAX_INDEX: return subscript(t, node);
    case SYNTAX_ATTRIBUTE: return attribute(t, node);
    case SYNTAX_IMPORT:
        if (node->value) module_import(t, node->value);
        return module_import(t, node);
    default: point_at(t, node); FAIL("a starred expression belongs in a call, a tuple or a list");
    }
}
