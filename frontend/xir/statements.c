/* Runs statements. */
#include "frontend/xir/tracer.h"

#include <string.h>

/* How a block ended: TOKEN_PASS at its end, or by TOKEN_RETURN, TOKEN_BREAK or TOKEN_CONTINUE. */
typedef struct {
    TokenKind by;
    Object value;
} Exit;

#define FELL_THROUGH ((Exit){.by = TOKEN_PASS})

static Exit run_block(Tracer *t, Syntax *block);

Variables *tracer_enter(Tracer *t, Scope *scope, Variables *outer) {
    Variables *previous = t->variables, *entered = scope->spare;
    int count = scope->names.count;
    tracer_spend(t, count / 8);
    if (entered)
        scope->spare = entered->outer;
    else
        entered = arena_alloc(t->arena, 1, sizeof *entered + count * sizeof(Object));
    entered->outer = outer;
    entered->scope = scope;
    for (int i = 0; i < count; i++) entered->slots[i] = UNBOUND;
    t->variables = entered;
    return previous;
}

void tracer_leave(Tracer *t, Variables *previous) {
    Variables *left = t->variables;
    t->variables = previous;
    if (left->captured) {
        tracer_spend(t, left->scope->names.count);
        return;
    }
    left->outer = left->scope->spare;
    left->scope->spare = left;
}

/* ---- Assignment ---- */

static void unpack(Tracer *t, Syntax *targets, Object value) {
    point_at(t, targets);
    Items given = *static_walk(t, value);
    int starred = 0;
    FOR_LIST(target, targets->items) starred += target->kind == SYNTAX_SPREAD;
    int plain = list_length(targets->items) - starred;
    if (starred ? given.count < plain : given.count != plain)
        FAIL("cannot unpack %d value%s into %s%d", given.count, given.count == 1 ? "" : "s",
             starred ? "at least " : "", plain);
    /* A target may be an item of the very list. */
    const Object *next =
        value.kind == KIND_LIST ? arena_copy(t->arena, given.at, given.count * sizeof *next) : given.at;
    FOR_LIST(target, targets->items) {
        if (target->kind != SYNTAX_SPREAD) {
            tracer_assign(t, target, *next++);
            continue;
        }
        tracer_spend(t, given.count - plain);
        tracer_assign(t, target->value, object_items(t->builder, KIND_LIST, next, given.count - plain));
        next += given.count - plain;
    }
}

void tracer_assign(Tracer *t, Syntax *target, Object value) {
    if (target->kind == SYNTAX_NAME) {
        Object *variable = tracer_variable(t, target);
        if (!variable) FAIL("'%s' is declared global or nonlocal, but is not assigned there", target->text);
        *variable = value;
    } else if (target->kind == SYNTAX_INDEX) {
        Object x = tracer_evaluate(t, target->target), index = tracer_evaluate(t, target->value);
        point_at(t, target);
        static_store(t, x, index, value);
    } else {
        unpack(t, target, value);
    }
}

static void apply_settings(Tracer *t, Syntax *target) {
    if (target->kind == SYNTAX_NAME) {
        Object *variable = tracer_variable(t, target);
        point_at(t, target);
        *variable = tracer_setting(t, target->text, *variable);
    } else if (target->kind != SYNTAX_INDEX) {
        FOR_LIST(item, target->items) apply_settings(t, item);
    }
}

Annotation as_annotation(Object x) {
    if (x.kind == KIND_OPAQUE) return *(const Annotation *)x.opaque;
    if (x.kind != KIND_DTYPE && x.kind != KIND_FUNCTION)
        FAIL("an annotation is a type such as f32 or f32[4, n], not %s", object_text(x).at);
    return (Annotation){.type.dtype = as_dtype(x, "an annotation")};
}

bool is_of_static_type(Object x, const char *type) {
    static const char *const names[] = {[KIND_INT] = "int",     [KIND_FLOAT] = "float", [KIND_STRING] = "str",
                                        [KIND_TUPLE] = "tuple", [KIND_LIST] = "list",   [KIND_DICT] = "dict"};
    if (!strcmp(type, "complex")) return is_number(x);
    if (is_whole(x)) return !strcmp(type, "int") || !strcmp(type, "float");
    return x.kind <= KIND_DICT && names[x.kind] && !strcmp(type, names[x.kind]);
}

static void check_annotation(Tracer *t, Syntax *annotation, Object value) {
    Object wanted = tracer_evaluate(t, annotation);
    point_at(t, annotation);
    if (is_hint(wanted)) return;
    if (wanted.kind == KIND_FUNCTION) {
        if (is_of_static_type(value, wanted.function->name)) return;
        FAIL("the annotation says %s, but the value is %s", wanted.function->name, object_text(value).at);
    }
    Type type = as_annotation(wanted).type;
    bool fits =
        is_array(value) && array_dtype(value) == type.dtype && shape_equal(array_shape(value), &type.shape);
    fits |= is_number(value) && !type.shape.rank &&
            (is_whole(value) || dtype_set(type.dtype) >= dtype_set(array_dtype(value)));
    if (!fits)
        FAIL("the annotation says %s, but the value is %s", type_text(type.dtype, &type.shape).at,
             object_text(value).at);
}

static void run_assignment(Tracer *t, const Syntax *node) {
    Object value = tracer_evaluate(t, node->value);
    if (node->annotation) check_annotation(t, node->annotation, value);
    FOR_LIST(target, node->items) {
        tracer_assign(t, target, value);
        if (t->variables == t->module) apply_settings(t, target);
    }
}

/* As in Python, a list grows and a dict merges in place; all else is rebound. */
static void run_update(Tracer *t, const Syntax *node) {
    Syntax *target = node->target;
    Object container = NONE, index = NONE;
    if (target->kind == SYNTAX_INDEX) {
        container = tracer_evaluate(t, target->target);
        index = tracer_evaluate(t, target->value);
        point_at(t, target);
    }
    Object value =
        target->kind == SYNTAX_INDEX ? static_index(t, container, index) : tracer_look_up(t, target);
    Object operand = tracer_evaluate(t, node->value);
    point_at(t, node);
    if (value.kind == KIND_LIST && node->op == TOKEN_PLUS)
        static_extend(t, value.items, operand);
    else if (value.kind == KIND_DICT && node->op == TOKEN_BAR)
        static_merge(t, value.dict, operand);
    else
        value = static_binary(t, node->op, value, operand);
    if (target->kind == SYNTAX_INDEX)
        static_store(t, container, index, value);
    else
        tracer_assign(t, target, value);
}

/* ---- Control ---- */

static Exit run_if(Tracer *t, const Syntax *node) {
    while (!tracer_holds(t, node->value)) {
        if (!node->otherwise || node->otherwise->op != TOKEN_ELIF) return run_block(t, node->otherwise);
        node = node->otherwise;
    }
    return run_block(t, node->body);
}

static Exit run_for(Tracer *t, const Syntax *node) {
    const Items *items = tracer_walk(t, node->value);
    for (int i = 0; i < items->count; i++) {
        tracer_assign(t, node->target, items->at[i]);
        Exit exit = run_block(t, node->body);
        if (exit.by == TOKEN_RETURN) return exit;
        if (exit.by == TOKEN_BREAK) break;
    }
    return FELL_THROUGH;
}

/* An iteration is charged dearly, so that a loop which never ends is told so soon. */
static Exit run_while(Tracer *t, const Syntax *node) {
    enum { ITERATION_STEPS = 200 };
    while (tracer_holds(t, node->value)) {
        if (is_users(node)) tracer_spend(t, ITERATION_STEPS);
        Exit exit = run_block(t, node->body);
        if (exit.by == TOKEN_RETURN) return exit;
        if (exit.by == TOKEN_BREAK) break;
    }
    return FELL_THROUGH;
}

static Exit run_with(Tracer *t, const Syntax *node) {
    Policy outer = t->builder->ir->policy;
    int outer_scope = t->builder->ir->at.scope;
    FOR_LIST(item, node->value->kind == SYNTAX_TUPLE ? node->value->items : node->value) {
        Object scope = tracer_evaluate(t, item);
        point_at(t, item);
        if (scope.kind == KIND_POLICY)
            builder_enter_policy(t->builder, scope.policy);
        else if (scope.kind == KIND_SCOPE)
            builder_enter_scope(t->builder, SCOPE_NAMED, scope.string);
        else
            FAIL("'with' takes precision(...), math(...), compute(...), fusion(...) or named_scope(...), not "
                 "%s",
                 object_text(scope).at);
    }
    Exit exit = run_block(t, node->body);
    t->builder->ir->policy = outer;
    t->builder->ir->at.scope = outer_scope;
    return exit;
}

static void run_assert(Tracer *t, const Syntax *node) {
    if (node->value && tracer_holds(t, node->value)) return;
    Text text = {.arena = t->arena};
    if (node->value && is_users(node))
        text_printf(&text, "the assertion failed%s", node->otherwise ? ": " : "");
    if (node->otherwise) static_print(t, &text, tracer_evaluate(t, node->otherwise), false);
    point_at(t, node);
    FAIL("%s", text.at ?: "");
}

static Exit run_statement(Tracer *t, Syntax *node) {
    point_at(t, node);
    tracer_spend(t, 1);
    switch (node->kind) {
    case SYNTAX_IF: return run_if(t, node);
    case SYNTAX_FOR: return run_for(t, node);
    case SYNTAX_WHILE: return run_while(t, node);
    case SYNTAX_WITH: return run_with(t, node);
    case SYNTAX_JUMP: return (Exit){node->op, node->value ? tracer_evaluate(t, node->value) : NONE};
    case SYNTAX_ASSIGN: run_assignment(t, node); break;
    case SYNTAX_UPDATE: run_update(t, node); break;
    case SYNTAX_ASSERT: run_assert(t, node); break;
    default: tracer_evaluate(t, node);
    }
    return FELL_THROUGH;
}

static Exit run_block(Tracer *t, Syntax *block) {
    FOR_LIST(statement, block) {
        Exit exit = run_statement(t, statement);
        if (exit.by != TOKEN_PASS) return exit;
    }
    return FELL_THROUGH;
}

Object tracer_run_body(Tracer *t, const Syntax *function) { return run_block(t, function->body).value; }

void tracer_run_module(Tracer *t, const Syntax *module) {
    tracer_enter(t, module->scope, NULL);
    t->module = t->variables;
    run_block(t, module->body);
}
