/* Defines and calls a program's own functions. */
#include "frontend/xir/tracer.h"

#include <string.h>

static void bind_positional(Tracer *t, const Syntax *function, Arguments arguments) {
    Object *slot = t->variables->slots;
    int taken = 0;
    FOR_LIST(parameter, function->items) {
        if (parameter->op == TOKEN_STAR && *parameter->text) {
            int left = arguments.count - taken;
            *slot = object_items(t->builder, KIND_TUPLE, left ? arguments.at + taken : NULL, left);
            return;
        }
        if (parameter->op != TOKEN_NAME) break;
        *slot++ = taken < arguments.count ? arguments.at[taken++] : UNBOUND;
    }
    if (taken < arguments.count)
        FAIL("%s takes %d positional argument%s, but is given %d", function->text, taken,
             taken == 1 ? "" : "s", arguments.count);
}

static void bind_keywords(Tracer *t, const Syntax *function, Arguments arguments) {
    Object *slots = t->variables->slots;
    Dict *others = NULL;
    int count = 0, starred = 0;
    FOR_LIST(parameter, function->items) {
        if (parameter->op == TOKEN_STAR) starred = count + 1;
        if (parameter->op == TOKEN_POWER) others = (slots[count] = dict_new(t->builder)).dict;
        count++;
    }
    for (int i = 0; i < arguments.keyword_count; i++) {
        const char *name = arguments.keywords[i];
        int64_t slot = map_get(&function->scope->slots, name, strlen(name));
        Object value = arguments.at[arguments.count + i];
        if (slot && slot != starred && slot <= count - (others != NULL)) {
            if (!is_unbound(slots[slot - 1])) FAIL("%s is given '%s' twice", function->text, name);
            slots[slot - 1] = value;
        } else if (others) {
            dict_set(t->builder, others, object_string(name), value);
        } else {
            FAIL("%s has no parameter '%s'%s", function->text, name,
                 suggestion(name, function->scope->names.at, count).at);
        }
    }
}

/* Returns the variables to go back to. */
static Variables *enter_call(Tracer *t, const Definition *f, Arguments arguments) {
    if (!f->syntax->body) xir_parse_body(t->arena, (Syntax *)f->syntax);
    Variables *previous = tracer_enter(t, f->syntax->scope, f->outer);
    bind_positional(t, f->syntax, arguments);
    bind_keywords(t, f->syntax, arguments);
    int i = 0;
    FOR_LIST(parameter, f->syntax->items) {
        Object *slot = &t->variables->slots[i];
        if (is_unbound(*slot)) *slot = f->defaults[i];
        if (is_unbound(*slot) && *parameter->text)
            FAIL("%s needs its argument '%s'", f->callable.name, parameter->text);
        i++;
    }
    return previous;
}

static Object call_definition(UNUSED GraphBuilder *b, const Callable *self, Arguments arguments) {
    const Definition *f = (const Definition *)self;
    Tracer *t = f->tracer;
    const char *caller = t->function;
    Location site = t->load->at;
    Variables *previous = enter_call(t, f, arguments);
    if (!is_users(f->syntax)) {
        Object result = tracer_run_body(t, f->syntax);
        tracer_leave(t, previous);
        return result;
    }
    int outer_scope = load_push_call(t->load, caller);
    t->function = self->name;
    Object result = tracer_run_body(t, f->syntax);
    t->function = caller;
    load_pop_call(t->load, site, outer_scope);
    tracer_leave(t, previous);
    return result;
}

Object tracer_define(Tracer *t, const Syntax *function) {
    int count = list_length(function->items);
    tracer_spend(t, 2 + count);
    Definition *f = NEW(t->arena, Definition, 1);
    *f = (Definition){
        {function->text, call_definition, NULL}, t, function, t->variables, NEW(t->arena, Object, count)};
    Object *next = f->defaults;
    FOR_LIST(parameter, function->items) *next++ =
        parameter->value ? tracer_evaluate(t, parameter->value) : UNBOUND;
    for (Variables *v = t->variables; v && !v->captured; v = v->outer) v->captured = true;
    return object_function(&f->callable);
}

const Definition *as_definition(Object x) {
    return x.kind == KIND_FUNCTION && x.function->call == call_definition ? (const Definition *)x.function
                                                                          : NULL;
}

Object tracer_bind(Tracer *t, Object function, Arguments arguments) {
    const Definition *f = as_definition(function);
    FOR_LIST(parameter, f ? f->syntax->items : NULL) if (parameter->op != TOKEN_NAME) f = NULL;
    if (!f && arguments.keyword_count) FAIL("%s takes its arguments by position", object_text(function).at);
    if (!f) return object_items(t->builder, KIND_TUPLE, arguments.at, arguments.count);
    Variables *previous = enter_call(t, f, arguments);
    Object bound = object_items(t->builder, KIND_TUPLE, t->variables->slots, list_length(f->syntax->items));
    tracer_leave(t, previous);
    return bound;
}

Object tracer_evaluate_beside(const Definition *f, Syntax *node) {
    Tracer *t = f->tracer;
    Variables *current = t->variables;
    t->variables = f->outer;
    Object value = tracer_evaluate(t, node);
    t->variables = current;
    point_at(t, node);
    return value;
}
