/* Traces a whole program: its settings, its main, and its outputs. */
#include "frontend/xir/tracer.h"

#include <stdio.h>
#include <string.h>

/* What xj_call's arguments may use of the caller's own stack. */
enum { BORROWED_STACK_BYTES = 128 << 10 };

Tracer *tracer_new(Load *load) {
    GraphBuilder *b = load->builder;
    Tracer *t = NEW(b->arena, Tracer, 1);
    *t = (Tracer){.load = load, .builder = b, .arena = b->arena, .printed.arena = b->arena};
    t->dimensions = dict_new(b).dict;
    t->builtins = dict_new(b).dict;
    t->settings = dict_new(b).dict;
    t->settings_used = dict_new(b).dict;
    return t;
}

/* The text is no user's source, and runs on the caller's stack. */
Arguments xir_arguments(GraphBuilder *b, const char *text) {
    Load *load = NEW(b->arena, Load, 1);
    load->builder = b;
    load->stack_floor = (const char *)__builtin_frame_address(0) - BORROWED_STACK_BYTES;
    return tracer_arguments(tracer_new(load), xir_parse_arguments(b->arena, text, &load->at)->items);
}

/* ---- Settings ---- */

static void read_settings(Tracer *t) {
    for (int i = 0; i < t->load->options.setting_count; i++) {
        const char *setting = t->load->options.settings[i], *equals = setting ? strchr(setting, '=') : NULL;
        if (!equals || equals == setting)
            fail(XJ_INVALID_ARGUMENT, "a setting has the form NAME=VALUE, unlike '%s'",
                 setting ? setting : "");
        const char *name = arena_printf(t->arena, "%.*s", (int)(equals - setting), setting);
        dict_set(t->builder, t->settings, object_string(name), object_string(equals + 1));
    }
}

static void check_settings_used(Tracer *t, const Definition *main) {
    FOR_EACH(name, t->settings->keys) {
        if (dict_find(t->builder, t->settings_used, *name)) continue;
        __auto_type known = t->module->scope->names;
        FOR_EACH(dimension, t->dimensions->keys) PUSH(t->arena, known, dimension->string);
        t->load->at = (Location){0};
        FOR_LIST(parameter, main->syntax->items)
        if (!strcmp(parameter->text, name->string))
            fail(XJ_INVALID_ARGUMENT, "cannot set '%s': it is an input, so give it as -i %s=VALUE",
                 name->string, name->string);
        fail(XJ_INVALID_ARGUMENT, "cannot set '%s': it is no top-level constant or free dimension%s",
             name->string, suggestion(name->string, known.at, known.count).at);
    }
}

/* ---- Outputs ---- */

/* The parts of `x` are named by `prefix` and their key or position. */
static void add_outputs(Tracer *t, const char *name, const char *prefix, Object x, int depth) {
    if (depth > MAX_NESTING)
        fail(XJ_LIMIT_EXCEEDED, "the result's nesting is deeper than the limit of %d", MAX_NESTING);
    if (is_array(x) || is_number(x)) {
        builder_output(t->builder, name, x);
    } else if (is_sequence(x) || x.kind == KIND_DICT) {
        const Items *items = static_walk(t, x);
        for (int i = 0; i < items->count; i++) {
            Text text = {.arena = t->load->scratch};
            static_print(t, &text, object_string(prefix), false);
            static_print(t, &text, is_sequence(x) ? object_int(i) : items->at[i], false);
            tracer_spend(t, 8);
            Object part = is_sequence(x) ? items->at[i] : x.dict->values.at[i];
            add_outputs(t, text.at, arena_printf(text.arena, "%s.", text.at), part, depth + 1);
        }
    } else if (!is_none(x) || !depth) {
        FAIL("main must return arrays, alone or in tuples, lists and dicts, but '%s' is %s", name,
             object_text(x).at);
    }
}

static void trace_program(Tracer *t) {
    Load *load = t->load;
    read_settings(t);
    t->function = "the top level";
    tracer_run_module(t, xir_parse_module(load->scratch, &load->source, &load->at));

    const Object *found = tracer_variable(t, &(Syntax){.text = "main"});
    const Definition *main = found ? as_definition(*found) : NULL;
    load->at = (Location){0};
    if (found && found->kind == KIND_FUNCTION && !(main && is_users(main->syntax)))
        FAIL("main must be a def or a lambda, whose parameters are the inputs: transform another function, "
             "and call that");
    if (!main) FAIL("the program needs a 'def main(...)', whose parameters are its inputs");
    int declared;
    t->variables = main->outer; /* where its annotations were written */
    const Dict *arguments = make_inputs(t, main, &declared);
    const char **names = NEW(t->arena, const char *, arguments->keys.count);
    for (int i = 0; i < arguments->keys.count; i++) names[i] = arguments->keys.at[i].string;

    t->function = NULL;
    Object result =
        object_call(t->builder, *found, (Arguments){arguments->values.at, 0, arguments->keys.count, names});
    add_outputs(t, "out", result.kind == KIND_DICT ? "" : "out", result, 0);
    check_settings_used(t, main);
    drop_unused_members(t->builder, declared);
}

static xj_status try_tracing(Tracer *t) {
    xj_status status;
    TRY(status) trace_program(t);
    enable_x64(false);
    return status;
}

/* Returns the tracer whose outcome counts: of two that fail, the one that got further. */
static const Tracer *trace_again_nested(const Tracer *flat, xj_status *status) {
    Load *load = flat->load, at_failure = *load;
    GraphBuilder *b = load->builder;
    const char *message = arena_printf(load->scratch, "%s", xj_last_error());
    int scope = b->ir->at.scope;
    builder_restart(b);
    load->depth = 0, load->offer_taken = NEW(load->scratch, bool, load->options.offer_count);
    Tracer *nested = tracer_new(load);
    nested->nests = true;
    xj_status second = try_tracing(nested);
    if (!second || nested->users_work > flat->users_work) return *status = second, nested;
    *load = at_failure, b->ir->at.scope = scope;
    set_error(*status, "%s", message);
    return flat;
}

/* An archive does not say whether "a.b" is one key or two. A program that can take whole names gets them. */
void xir_read(Load *load) {
    Tracer *flat = tracer_new(load);
    xj_status status = try_tracing(flat);
    const Tracer *t =
        status == XJ_INVALID_PROGRAM && flat->could_nest ? trace_again_nested(flat, &status) : flat;
    if (t->printed.at) fputs(t->printed.at, stderr);
    fail_unless_ok(status);
}
