/* The inputs that main's parameters stand for. */
#include "base/stack.h"
#include "frontend/xir/tracer.h"
#include "ir/transform.h"

#include <string.h>

typedef struct {
    const Syntax *syntax;
    const xj_offer *offer;
    enum { AN_ARRAY, A_DICT, A_TREE } takes; /* a tree is always nested, and need not be annotated */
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

/* What follows "parameter." in an offer's name, or NULL. */
static const char *part_of(const char *name, const char *parameter) {
    size_t length = strlen(parameter);
    return !strncmp(name, parameter, length) && name[length] == '.' ? name + length + 1 : NULL;
}

static int count_parts(const Load *load, const char *parameter, bool loose) {
    int count = 0;
    for (int i = 0; i < load->options.offer_count; i++)
        count += load->options.offers[i].loose == loose && part_of(load->options.offers[i].name, parameter);
    return count;
}

/* Whether a parameter that is not annotated `dict` stands for the offers that are named as its parts. An
 * archive of one array may stand for that array. */
static bool takes_tree(Tracer *t, const Definition *main, const Syntax *parameter) {
    const char *name = parameter->text;
    int named = count_parts(t->load, name, false);
    if (map_get(&t->load->offer_places, name, strlen(name)) || (!named && !count_parts(t->load, name, true)))
        return false;
    Syntax *annotation =
        dims_of(parameter->annotation) ? parameter->annotation->target : parameter->annotation;
    if (annotation && tracer_evaluate_beside(main, annotation).kind == KIND_DTYPE) return false;
    t->could_nest |= named == 1;
    return named != 1 || t->nests;
}

/* Where a dict's members come from: the offers that name it, the loose ones that do, or whole archives. */
typedef enum { NAMED_PARTS, LOOSE_PARTS, ARCHIVES } Members;

static Members choose_members(Tracer *t, const MainParameter *p, bool is_sole_dict) {
    if (count_parts(t->load, p->syntax->text, false)) return NAMED_PARTS;
    bool may_be_flat = is_sole_dict && p->takes == A_DICT && !p->syntax->value && !t->nests;
    bool has_parts = count_parts(t->load, p->syntax->text, true);
    return is_sole_dict && (may_be_flat || !has_parts) ? ARCHIVES : LOOSE_PARTS;
}

/* Makes an input of every member; those that go unused are dropped afterwards. Gives None, for the default.
 */
static Object dict_parameter(Tracer *t, const MainParameter *p, bool is_sole_dict, Dict *inputs) {
    Load *load = t->load;
    GraphBuilder *b = t->builder;
    const char *name = p->syntax->text;
    Members from = choose_members(t, p, is_sole_dict);
    const bool *is_in_archive = loose_members(t);
    Object members = dict_new(b);
    bool found = false, is_flat = p->takes == A_DICT && from != LOOSE_PARTS && !t->nests;
    for (int i = 0; i < load->options.offer_count; i++) {
        const xj_offer *offer = &load->options.offers[i];
        const char *key = from == ARCHIVES ? offer->name : part_of(offer->name, name);
        if (from == ARCHIVES ? !is_in_archive[i] : !key || offer->loose != (from == LOOSE_PARTS)) continue;
        found |= !p->syntax->value || !load->offer_taken[i];
        load->offer_taken[i] = true;
        if (!offer->dtype) continue;
        Object port = object_string(offer->name);
        if (!dict_find(b, inputs, port))
            dict_set(b, inputs, port, builder_input(b, offer->name, (Type){offer->dtype, offer->shape}));
        dict_set(b, members.dict, object_string(key), *dict_find(b, inputs, port));
        t->could_nest |= is_flat && (strchr(key, '.') || !strcmp(key, "0"));
    }
    if (!found && !p->syntax->value)
        fail(XJ_INVALID_ARGUMENT,
             "the dict '%s' is not given; name an .npz or .safetensors file for it, as -i %s=FILE", name,
             name);
    return !found ? NONE : is_flat ? members : METHOD(t, "_parameter", members, object_string(name));
}

Dict *make_inputs(Tracer *t, const Definition *main, int *declared) {
    GraphBuilder *b = t->builder;
    VEC(MainParameter) parameters = {0};
    int dicts = 0;
    FOR_LIST(syntax, main->syntax->items) {
        point_at(t, syntax);
        if (syntax->op != TOKEN_NAME) FAIL("main's parameters are its inputs, so none may be starred");
        const Syntax *annotation = syntax->annotation;
        bool is_dict = annotation && annotation->kind == SYNTAX_NAME && !strcmp(annotation->text, "dict");
        MainParameter p = {syntax, NULL, is_dict ? A_DICT : takes_tree(t, main, syntax) ? A_TREE : AN_ARRAY};
        if (p.takes == AN_ARRAY) p.offer = load_take_offer(t->load, syntax->text);
        if (p.offer) bind_dimensions(t, &p);
        dicts += is_dict;
        PUSH(t->arena, parameters, p);
    }

    Dict *arguments = dict_new(b).dict, *inputs = dict_new(b).dict;
    FOR_EACH(p, parameters) {
        point_at(t, p->syntax);
        if (p->takes != AN_ARRAY || (!p->offer && p->syntax->value)) continue;
        Object input = array_parameter(t, main, p);
        dict_set(b, arguments, object_string(p->syntax->text), input);
        dict_set(b, inputs, object_string(b->ir->inputs.at[b->ir->inputs.count - 1].name), input);
    }
    *declared = b->ir->inputs.count;
    FOR_EACH(p, parameters) {
        point_at(t, p->syntax);
        const char *name = p->syntax->text;
        Object members = p->takes == AN_ARRAY ? NONE : dict_parameter(t, p, dicts == 1, inputs);
        if (!is_none(members))
            dict_set(b, arguments, object_string(name), members);
        else if (!p->offer && p->syntax->value)
            *map_slot(b->arena, &b->defaults, name, strlen(name)) = true;
    }
    point_at(t, main->syntax);
    load_check_offers(t->load, main->syntax->scope->names.at, parameters.count);
    return arguments;
}

/* Keeps the first `declared` inputs, and those of the rest that something reads. */
void drop_unused_members(GraphBuilder *b, int declared) {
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
