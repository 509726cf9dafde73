/* xj_graph_load: gets the source, runs its reader on a roomy stack, and reports where that failed. */
#include "frontend/load.h"
#include "base/sized.h"
#include "base/stack.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The readers recurse, so they get a stack of their own: the caller's may be tiny. The reserve is for
 * library functions and transforms that the deepest call makes. */
enum { STACK_BYTES = 48 << 20, STACK_RESERVE = 8 << 20 };

#define NO_NAME "<text>"

/* A longer trail of calls is shown by its two ends. */
enum { TRAIL_END = 4 };

int load_push_call(Load *load, const char *caller) {
    if (load->depth == MAX_CALL_DEPTH)
        fail(XJ_LIMIT_EXCEEDED,
             "the call depth passes the limit of %d: does a function call itself for ever?", MAX_CALL_DEPTH);
    load->trail[load->depth].caller = caller;
    load->trail[load->depth++].at = load->at;
    bool is_traced = load->origins && load->origins[load->at.line].file;
    if (!caller || !load->source.text || is_traced || load->at.scope) return load->builder->ir->at.scope;
    return builder_enter_scope(load->builder, SCOPE_CALL, phrase_printf("%d", load->at.line).at);
}

void load_pop_call(Load *load, Location site, int scope) {
    load->depth--;
    load->builder->ir->at.scope = scope;
    load_point(load, site);
}

void load_check_room(const Load *load) {
    if ((const char *)__builtin_frame_address(0) < load->stack_floor)
        fail(XJ_LIMIT_EXCEEDED, "the nesting of calls, expressions or containers is too deep to trace");
}

/* One step can make many nodes or a long list, so the limit on steps does not bound memory. */
void load_limit_memory(GraphBuilder *b, size_t source_bytes) {
    arena_limit(
        b->arena, ((size_t)3 << 29) + 3 * source_bytes,
        "these trace steps and nodes pass the limit of 1.5 GiB of memory; roll long loops into fori_loop or "
        "scan, and nest fewer derivatives");
}

/* ---- Offers ---- */

static void index_offers(Load *load) {
    const xj_load_options *options = &load->options;
    load->offer_taken = NEW(load->scratch, bool, options->offer_count);
    for (int i = 0; i < options->offer_count; i++) {
        const xj_offer *offer = &options->offers[i];
        if (!offer->name || offer->shape.rank < 0 || offer->shape.rank > XJ_MAX_RANK)
            fail(XJ_INVALID_ARGUMENT, "offer %d has no name, or a rank outside 0 to %d", i, XJ_MAX_RANK);
        int64_t *place = map_slot(load->scratch, &load->offer_places, offer->name, strlen(offer->name));
        if (*place && !offer->loose && !options->offers[*place - 1].loose)
            fail(XJ_INVALID_ARGUMENT, "the input '%s' is given twice", offer->name);
        if (!*place || !offer->loose) *place = i + 1;
    }
}

/* An archive that holds one array may stand for it. Returns its place, or 0. */
static int64_t sole_member(const Load *load, const char *archive) {
    size_t length = strlen(archive);
    int64_t place = 0;
    for (int i = 0; i < load->options.offer_count; i++) {
        const xj_offer *offer = &load->options.offers[i];
        if (offer->loose || strncmp(offer->name, archive, length) != 0 || offer->name[length] != '.')
            continue;
        if (place)
            fail(XJ_INVALID_ARGUMENT,
                 "'%s' is one array, but several are given for it; annotate it as dict, or give the archive "
                 "with no name",
                 archive);
        place = i + 1;
    }
    return place;
}

void load_refuse_offer(const xj_offer *offer) {
    fail(XJ_UNSUPPORTED, "the input '%s' %s", offer->name,
         offer->refusal ? offer->refusal : "has an element type that xjit lacks");
}

const xj_offer *load_take_offer(Load *load, const char *parameter) {
    int64_t place = map_get(&load->offer_places, parameter, strlen(parameter));
    if (!place) place = sole_member(load, parameter);
    if (!place) return NULL;
    const xj_offer *offer = &load->options.offers[place - 1];
    if (!offer->dtype) load_refuse_offer(offer);
    load->offer_taken[place - 1] = true;
    return offer;
}

Object load_input(Load *load, const char *parameter, Type type, const xj_offer *offer) {
    if (offer && !shape_equal(&offer->shape, &type.shape))
        fail(XJ_INVALID_ARGUMENT, "the input '%s' must be %s, but the array given is %s", parameter,
             type_text(type.dtype, &type.shape).at, type_text(offer->dtype, &offer->shape).at);
    return builder_input(load->builder, offer ? offer->name : parameter, type);
}

void load_check_offers(Load *load, const char *const *parameters, int count) {
    for (int i = 0; i < load->options.offer_count; i++) {
        const char *name = load->options.offers[i].name;
        if (load->offer_taken[i] || load->options.offers[i].loose) continue;
        Text known = {.arena = load->scratch};
        for (int k = 0; k < MIN(count, 20); k++) text_printf(&known, "%s%s", k ? ", " : "", parameters[k]);
        fail(XJ_INVALID_ARGUMENT, "the program has no input '%.*s'; it takes %s%s", (int)strcspn(name, "."),
             name, count ? known.at : "none", count > 20 ? ", ..." : "");
    }
}

/* ---- Running a reader ---- */

static bool is_stablehlo(const Load *load) {
    if (load->options.language) return load->options.language == XJ_LANGUAGE_STABLEHLO;
    const char *extension = strrchr(load->source.name, '.');
    if (extension && (!strcmp(extension, ".mlir") || !strcmp(extension, ".xir"))) return extension[1] == 'm';
    static const char *const openings[] = {
        "//", "#loc", "module @", "module {", "module attributes", "func.func", "\"builtin.module\""};
    const char *first = load->source.text + strspn(load->source.text, " \t\r\n");
    for (int i = 0; i < COUNT_OF(openings); i++)
        if (!strncmp(first, openings[i], strlen(openings[i]))) return true;
    return false;
}

static void read_on_own_stack(void *argument) {
    Load *load = argument;
    load->stack_floor = (const char *)__builtin_frame_address(0) - (STACK_BYTES - STACK_RESERVE);
    if (load->bytecode.at) bytecode_print(load);
    (load->bytecode.at || is_stablehlo(load) ? stablehlo_read : xir_read)(load);
}

static const Source *source_at(const Load *load, Location at) {
    return at.scope ? &load->imports.at[at.scope - 1] : &load->source;
}

/* Adds the place and the trail of calls to the reader's failure. */
static _Noreturn void report(const Load *load, xj_status status) {
    if (status == XJ_OUT_OF_MEMORY)
        fail(status, "%s:%d: error: %s", source_at(load, load->at)->name, load->at.line, xj_last_error());
    Text text = {.arena = load->scratch};
    source_report(&text, source_at(load, load->at), load->at, xj_last_error());
    const char *scope = scope_path(load->scratch, &load->builder->traced, load->builder->ir->at.scope, true);
    if (*scope) text_printf(&text, "\n  in the scope %s", scope);
    for (int i = load->depth; load->origins && i >= 0; i--) {
        const Provenance *origin = &load->origins[i == load->depth ? load->at.line : load->trail[i].at.line];
        if (origin->file) fail(status, "%s\n  traced at %s:%d", text.at, origin->file, origin->at.line);
    }
    for (int i = load->depth - 1; i >= 0; i--) {
        if (!load->trail[i].caller) continue;
        if (i <= TRAIL_END || i >= load->depth - TRAIL_END)
            text_printf(&text, "\n  called from %s, %s:%d", load->trail[i].caller,
                        source_at(load, load->trail[i].at)->name, load->trail[i].at.line);
        else if (i == TRAIL_END + 1)
            text_printf(&text, "\n  ... %d more", load->depth - 2 * TRAIL_END - 1);
    }
    fail(status, "%s", text.at);
}

static void run_reader(Load *load) {
    load_limit_memory(load->builder, load->source.length + 4 * load->bytecode.length);
    xj_status status = call_on_new_stack(STACK_BYTES, read_on_own_stack, load);
    arena_limit(load->builder->arena, 0, NULL);
    if (status) report(load, status);
}

/* ---- Getting the source ---- */

static void check_length(const char *name, size_t length) {
    if (length > MAX_SOURCE_BYTES)
        fail(XJ_LIMIT_EXCEEDED, "%s is larger than the limit of 1 GiB for a source", name);
}

static void close_file(void *file) { fclose(file); }

/* It may be a pipe. Stops early at a NUL, which only bytecode holds. */
static Text read_file(Load *load, const char *path) {
    FILE *file = fopen(path, "rbe");
    if (!file) fail(XJ_IO_ERROR, "cannot open %s: %s", path, strerror(errno));
    arena_defer(load->scratch, close_file, file);
    struct stat status;
    if (!fstat(fileno(file), &status)) check_length(path, status.st_size);
    Text text = {.arena = load->scratch};
    char chunk[4096];
    for (size_t count; (count = fread(chunk, 1, sizeof chunk, file));) {
        check_length(path, text.length + count);
        text_append(&text, chunk, count);
        if (memchr(chunk, 0, count) && !is_bytecode(text.at, text.length)) break;
    }
    if (ferror(file)) fail(XJ_IO_ERROR, "cannot read %s: %s", path, strerror(errno));
    return text;
}

static bool begins_with(const char *text, size_t length, const char *prefix) {
    return length >= strlen(prefix) && !memcmp(text, prefix, strlen(prefix));
}

static Source text_source(Arena *arena, const char *name, const char *text, size_t length) {
    if (begins_with(text, length, "\xFF\xFE") || begins_with(text, length, "\xFE\xFF"))
        fail(XJ_INVALID_PROGRAM, "%s is UTF-16; save it as UTF-8", name);
    if (length && memchr(text, 0, length))
        fail(XJ_INVALID_PROGRAM, "%s holds a NUL byte, so it is not .xir or StableHLO text", name);
    size_t mark = begins_with(text, length, "\xEF\xBB\xBF") ? 3 : 0;
    char *copy = NEW(arena, char, length - mark + 1);
    if (length) memcpy(copy, text + mark, length - mark);
    return (Source){arena_printf(arena, "%s", name), copy, length - mark};
}

const char *load_path_beside(Load *load, const char *module, const char *suffix) {
    const char *program = load->source.name;
    if (!program || !strcmp(program, NO_NAME)) return NULL;
    int folder = (int)(basename(program) - program);
    char *path = arena_printf(load->scratch, "%.*s%s%s", folder, program, module, suffix);
    for (char *c = path + folder; c < path + folder + strlen(module); c++)
        if (*c == '.') *c = '/';
    return access(path, F_OK) ? NULL : path;
}

const Source *load_import(Load *load, const char *path) {
    Text text = read_file(load, path);
    Source source = text_source(load->scratch, path, text.at, text.length);
    source.file = load->imports.count + 1;
    PUSH(load->scratch, load->imports, source);
    return &load->imports.at[source.file - 1];
}

/* The graph keeps a copy, for reports that quote it. */
static void set_source(Load *load, const char *name, const char *text, size_t length) {
    check_length(name, length);
    if (begins_with(text, length, XJ_SAVED_MAGIC))
        fail(XJ_INVALID_PROGRAM,
             "%s is a saved program, which can only be run (in C, with xj_program_open): give its source",
             name);
    if (is_bytecode(text, length)) {
        load->bytecode = (Text){.at = (char *)text, .length = length};
        length = 0;
    }
    GraphBuilder *b = load->builder;
    load->source = text_source(b->arena, name, text, length);
    b->traced.source_name = load->source.name;
    b->traced.source_text = load->source.text;
}

static void set_options(Load *load, const xj_load_options *given) {
    xj_load_options *options = &load->options;
    fail_unless_ok(SIZED_READ(xj_load_options, options, given));
    if (options->offer_count < 0 || (options->offer_count && !options->offers) ||
        options->setting_count < 0 || (options->setting_count && !options->settings) ||
        options->binding_count < 0 || (options->binding_count && !options->bindings) ||
        options->language > XJ_LANGUAGE_STABLEHLO)
        fail(XJ_INVALID_ARGUMENT,
             "the load options have a negative count, a NULL list or an unknown language");
    for (int i = 0; i < options->binding_count; i++)
        if (!options->bindings[i].name || !options->bindings[i].function)
            fail(XJ_INVALID_ARGUMENT, "binding %d has no name or no function", i);
    index_offers(load);
}

static void build(GraphBuilder *b, const char *path, Text text, const xj_load_options *options) {
    Arena *scratch = arena_new(b->arena);
    Load *load = NEW(scratch, Load, 1);
    load->builder = b;
    load->scratch = scratch;
    set_options(load, options);
    if (path) text = read_file(load, path);
    const char *name = load->options.name ? load->options.name : path;
    set_source(load, name ?: NO_NAME, text.at, text.length);
    run_reader(load);
    b->ir->at = (Location){0};
    arena_free(scratch);
}

static xj_status load_graph(const char *path, Text text, const xj_load_options *options, xj_graph **graph) {
    if (graph) *graph = NULL;
    if (!graph || (!path && !text.at))
        return set_error(XJ_INVALID_ARGUMENT, "loading needs a source and a place for the graph, not NULL");
    xj_graph *g = xj_graph_new();
    if (!g) return XJ_OUT_OF_MEMORY;
    xj_status status;
    TRY(status) {
        build(g, path, text, options);
    }
    if (status)
        xj_graph_free(g);
    else
        *graph = g;
    return status;
}

xj_status xj_graph_load(const char *path, const xj_load_options *options, xj_graph **graph) {
    return load_graph(path, (Text){0}, options, graph);
}

xj_status xj_graph_load_text(const char *text, size_t length, const xj_load_options *options,
                             xj_graph **graph) {
    return load_graph(NULL, (Text){.at = (char *)text, .length = length}, options, graph);
}
