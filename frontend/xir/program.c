/* Traces a whole program: its settings, the inputs that main's parameters stand for, and its outputs. */
#include "base/stack.h"
#include "frontend/xir/tracer.h"
#include "ir/transform.h"

#include <string.h>

/* What xj_call's arguments may use of the caller's own stack. */
enum { BORROWED_STACK_BYTES = 128 << 10 };

static Tracer *tracer_new(Load *load) {
    GraphBuilder *b = load->builder;
    Tracer *t = NEW(b->arena, Tracer, 1);
    *t = (Tracer){.load = load, .builder = b, .arena = b->arena};
    t->dimensions = dict_new(b).dict;
    t->builtins = dict_new(b).dict;
    t->settings = dict_new(b).dict;
    t->settings_used = dict_new(b).dict;
    return t;
}

/* For text that is no user's source, and runs on the caller's stack. */
static Tracer *tracer_borrowed(GraphBuilder *b) {
    Load *load = NEW(b->arena, Load, 1);
    load->builder = b;
    load->stack_floor = (const char *)__builtin_frame_address(0) - BORROWED_STACK_BYTES;
    return tracer_new(load);
}

Arguments xir_arguments(GraphBuilder *b, const char *text) {
    Tracer *t = tracer_borrowed(b);
    return tracer_arguments(t, xir_parse_arguments(b->arena, text, &t->load->at)->items);
}

Object xir_compute(GraphBuilder *b, const char *text, Arguments given) {
    Tracer *t = tracer_borrowed(b);
    for (int i = 0; i < given.keyword_count; i++)
        dict_set(b, t->dimensions, object_string(given.keywords[i]), given.at[i]);
    tracer_run_module(t, xir_parse_module(b->arena, &(Source){"", text, strlen(text)}, &t->load->at));
    return *tracer_variable(t, &(Syntax){.text = "result"});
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

/* ---- Inputs ---- */

typedef struct {
    const Syntax *syntax;
    const xj_offer *offer;
    bool is_dict;
} MainParameter;

static bool is_free_name(Tracer *t, Syntax *dim) {
    Object name = object_string(dim->text);
    return dim->kind == SYNTAX_NAME && !tracer_variable(t, dim) &&
           !dict_find(t->builder, t->dimensions, name) && !dict_find(t->builder, t->settings, name);
}

static Syntax *dims_of(const Syntax *annotation) {
    if (!annotation || annotation->kind != SYNTAX_INDEX) return NULL;
    return annotation->value->kind == SYNTAX_TUPLE ? annotation->value->items : annotation->value;
}

typedef struct {
    Source source;
    const char *dimension;
    Text axes;
} AxisSearch;

static void search_axes(void *argument) {
    AxisSearch *s = argument;
    Arena *scratch = arena_new(s->axes.arena);
    FOR_LIST(statement, xir_parse_module(scratch, &s->source, &(Location){0})->body) {
        const Syntax *f = statement->kind == SYNTAX_ASSIGN ? statement->value : NULL;
        while (f && f->kind == SYNTAX_CALL && f->op == TOKEN_AT) f = f->items;
        FOR_LIST(parameter, f && f->kind == SYNTAX_FUNCTION && !strcmp(f->text, "main") ? f->items : NULL) {
            int axis = 0;
            FOR_LIST(dim, dims_of(parameter->annotation)) {
                if (dim->kind == SYNTAX_NAME && !strcmp(dim->text, s->dimension))
                    text_printf(&s->axes, "%s[%d] ", parameter->text, axis);
                axis++;
            }
        }
    }
    arena_free(scratch);
}

/* Loading tells what is wrong with a text that cannot be parsed. */
const char *xir_declared_axes(Arena *arena, const char *text, size_t length, const xj_load_options *options,
                              const char *dimension) {
    size_t mark = strncmp(text, "\xEF\xBB\xBF", 3) ? 0 : 3;
    AxisSearch search = {{"", text + mark, length - mark}, dimension, {arena}};
    if (call_on_new_stack(ROOMY_STACK_BYTES, search_axes, &search)) {
        xj_graph *graph = NULL;
        fail_unless_ok(xj_graph_load_text(text, length, options, &graph));
        xj_graph_free(graph);
    }
    return search.axes.at ?: "";
}

static void bind_dimensions(Tracer *t, const MainParameter *p) {
    int rank = 0, free = 0;
    FOR_LIST(dim, dims_of(p->syntax->annotation)) rank++, free += is_free_name(t, dim);
    if (!free) return;
    const Shape *shape = &p->offer->shape;
    if (rank != shape->rank)
        fail(XJ_INVALID_ARGUMENT, "the input '%s' must have %d ax%ss, but the array given is %s",
             p->syntax->text, rank, rank == 1 ? "i" : "e", type_text(p->offer->dtype, shape).at);
    const int64_t *extent = shape->dims;
    FOR_LIST(dim, dims_of(p->syntax->annotation)) {
        if (is_free_name(t, dim))
            dict_set(t->builder, t->dimensions, object_string(dim->text), object_int(*extent));
        extent++;
    }
}

static Object array_parameter(Tracer *t, const Definition *main, const MainParameter *p) {
    const char *name = p->syntax->text;
    Syntax *annotation = p->syntax->annotation;
    if (annotation && !dims_of(annotation) && is_hint(tracer_evaluate_beside(main, annotation)))
        annotation = NULL;
    if (!annotation && !p->offer)
        fail(XJ_INVALID_ARGUMENT,
             "the input '%s' is not given, and has no annotation to tell its type and shape", name);
    if (!annotation) return load_input(t->load, name, (Type){p->offer->dtype, p->offer->shape}, p->offer);
    FOR_LIST(dim, dims_of(annotation)) {
        point_at(t, dim);
        if (is_free_name(t, dim))
            fail(XJ_INVALID_ARGUMENT,
                 "nothing tells the dimension '%s': give the input '%s', or use --set %s=SIZE", dim->text,
                 name, dim->text);
    }
    Annotation declared = as_annotation(tracer_evaluate_beside(main, annotation));
    point_at(t, p->syntax);
    if (!declared.port) return load_input(t->load, name, declared.type, p->offer);
    return load_input(t->load, declared.port, declared.type, load_take_offer(t->load, declared.port));
}

/* For each offer, whether it is loose and belongs to the one dict parameter. Data that came in an archive of
 * its own must not pass for weights. */
static bool *loose_members(Tracer *t) {
    const xj_load_options *options = &t->load->options;
    enum { SEEN = 1, GAVE_ARRAY = 2 };
    Map archives = {0};
    int archive_count = 0;
    for (int i = 0; i < options->offer_count; i++) {
        const char *archive = options->offers[i].archive ?: "";
        if (!options->offers[i].loose || !strcmp(archive, NO_ARCHIVE)) continue;
        int64_t *state = map_slot(t->arena, &archives, archive, strlen(archive));
        archive_count += !*state;
        *state |= SEEN | (t->load->offer_taken[i] ? GAVE_ARRAY : 0);
    }
    bool *members = NEW(t->arena, bool, options->offer_count);
    for (int i = 0; i < options->offer_count; i++) {
        const char *archive = options->offers[i].archive ?: "";
        members[i] = options->offers[i].loose && strcmp(archive, NO_ARCHIVE) != 0 &&
                     (archive_count == 1 || map_get(&archives, archive, strlen(archive)) == SEEN);
    }
    return members;
}

/* Makes an input of every member; those that go unused are dropped afterwards. */
static Object dict_parameter(Tracer *t, const char *name, bool takes_loose, Dict *inputs) {
    Load *load = t->load;
    GraphBuilder *b = t->builder;
    size_t length = strlen(name);
    Object members = dict_new(b);
    const bool *is_loose_member = loose_members(t);
    bool found = false;
    for (int loose = 0; loose <= takes_loose && !found; loose++)
        for (int i = 0; i < load->options.offer_count; i++) {
            const xj_offer *offer = &load->options.offers[i];
            bool is_named =
                !offer->loose && !strncmp(offer->name, name, length) && offer->name[length] == '.';
            if (!(loose ? is_loose_member[i] : is_named)) continue;
            found = load->offer_taken[i] = true;
            if (!offer->dtype) continue;
            Object key = object_string(offer->name);
            if (!dict_find(b, inputs, key))
                dict_set(b, inputs, key, builder_input(b, offer->name, (Type){offer->dtype, offer->shape}));
            dict_set(b, members.dict, object_string(offer->name + (loose ? 0 : length + 1)),
                     *dict_find(b, inputs, key));
        }
    if (!found)
        fail(XJ_INVALID_ARGUMENT,
             "the dict '%s' is not given; name an .npz or .safetensors file for it, as -i %s=FILE", name,
             name);
    return members;
}

/* Returns main's arguments by name, and sets how many of the graph's inputs are not members of a dict. */
static Dict *make_inputs(Tracer *t, const Definition *main, int *declared) {
    GraphBuilder *b = t->builder;
    VEC(MainParameter) parameters = {0};
    int dicts = 0;
    FOR_LIST(syntax, main->syntax->items) {
        point_at(t, syntax);
        if (syntax->op != TOKEN_NAME) FAIL("main's parameters are its inputs, so none may be starred");
        const Syntax *annotation = syntax->annotation;
        MainParameter p = {
            syntax, NULL, annotation && annotation->kind == SYNTAX_NAME && !strcmp(annotation->text, "dict")};
        if (!p.is_dict) p.offer = load_take_offer(t->load, syntax->text);
        if (p.offer) bind_dimensions(t, &p);
        dicts += p.is_dict;
        PUSH(t->arena, parameters, p);
    }

    Dict *arguments = dict_new(b).dict, *inputs = dict_new(b).dict;
    FOR_EACH(p, parameters) {
        point_at(t, p->syntax);
        if (p->is_dict || (!p->offer && p->syntax->value)) continue;
        Object input = array_parameter(t, main, p);
        dict_set(b, arguments, object_string(p->syntax->text), input);
        dict_set(b, inputs, object_string(b->ir->inputs.at[b->ir->inputs.count - 1].name), input);
    }
    *declared = b->ir->inputs.count;
    FOR_EACH(p, parameters) {
        point_at(t, p->syntax);
        if (p->is_dict)
            dict_set(b, arguments, object_string(p->syntax->text),
                     dict_parameter(t, p->syntax->text, dicts == 1, inputs));
    }
    point_at(t, main->syntax);
    load_check_offers(t->load, main->syntax->scope->names.at, parameters.count);
    return arguments;
}

/* Keeps the first `declared` inputs, and those of the rest that something reads. */
static void drop_unused_members(GraphBuilder *b, int declared) {
    const Graph *all = b->ir;
    if (all->inputs.count == declared) return;
    bool *used = NEW(b->arena, bool, all->nodes.count);
    FOR_NODES(id, all)
        for (int i = 0; i < node_at(all, id)->arg_count; i++) used[node_at(all, id)->args[i]] = true;
    FOR_EACH(output, all->outputs) used[output->id] = true;

    Graph *kept = graph_new(b->arena);
    Id *inputs = NEW(b->arena, Id, all->inputs.count), *outputs = NEW(b->arena, Id, all->outputs.count);
    for (int i = 0; i < all->inputs.count; i++) {
        Port input = all->inputs.at[i];
        kept->at = node_at(all, input.id)->at;
        if (i < declared || used[input.id]) inputs[i] = graph_input(kept, input.name, type_of(all, input.id));
    }
    replay(kept, all, inputs, outputs, NULL, NULL);
    for (int i = 0; i < all->outputs.count; i++) graph_output(kept, all->outputs.at[i].name, outputs[i]);
    b->traced.graph = b->ir = kept;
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

void xir_read(Load *load) {
    Tracer *t = tracer_new(load);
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
