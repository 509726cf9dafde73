/* Prints the operations of bytecode, and their regions. */
#include "frontend/stablehlo/bytecode.h"

#include <string.h>

/* The values of a region are numbered after those of the regions around it, unless it uses none of them. */
typedef struct Scope {
    const struct Scope *outer;
    int first, count, defined;
    struct Value {
        int name, type;
    } *values;
} Scope;

typedef struct {
    Printer p;
    Load *load;
    int names;
    VEC(Provenance) origins;  /* by line */
    const Provenance **known; /* by location */
} Listing;

typedef VEC(struct Value) ValueList;

enum {
    HAS_ATTRIBUTES = 1,
    HAS_RESULTS = 2,
    HAS_OPERANDS = 4,
    HAS_SUCCESSORS = 8,
    HAS_REGIONS = 16,
    HAS_USE_ORDERS = 32,
    HAS_PROPERTIES = 64
};

static void print_block(Listing *l, Cursor *c, Scope *scope);

static void start_line(Listing *l, Provenance origin) {
    text_printf(&l->p.text, "%s%*s", l->p.text.length ? "\n" : "", 2 * l->p.depth, "");
    PUSH(l->p.b->arena, l->origins, origin);
}

static struct Value define(Listing *l, Scope *scope, int type) {
    if (scope->defined == scope->count) bytecode_damaged();
    return scope->values[scope->defined++] = (struct Value){l->names++, type};
}

static struct Value take_use(Cursor *c, const Scope *scope) {
    int number = take_index(c, scope->first + scope->count);
    while (number < scope->first) scope = scope->outer;
    if (number - scope->first >= scope->defined) bytecode_damaged();
    return scope->values[number - scope->first];
}

static void skip_use_orders(Cursor *c, int values) {
    for (int count = values > 1 ? take_count(c) : 1; count--;) {
        if (values > 1) take_varint(c);
        for (uint64_t uses = take_varint(c) >> 1; uses; uses--) take_varint(c);
    }
}

static void print_values(Printer *p, ValueList values, bool names, bool types) {
    for (int i = 0; i < values.count; i++) {
        put(p, i ? ", " : "");
        if (names) text_printf(&p->text, types ? "%%%d: " : "%%%d", values.at[i].name);
        if (types) print_type(p, p->b->types.at[values.at[i].type]);
    }
}

static void print_regions(Listing *l, Cursor *c, const Scope *outer) {
    Printer *p = &l->p;
    bool isolated;
    int count = take_flagged_index(c, bytes_left(*c), &isolated);
    Cursor own = isolated ? take_section(p->b, c, &(int){0}) : (Cursor){0};
    if (isolated) c = &own;
    put(p, " (");
    for (; count--; put(p, count ? "}, " : "}")) {
        int blocks = take_count(c);
        if (blocks > 1) fail(XJ_UNSUPPORTED, "a region of several blocks is not StableHLO");
        Scope scope = {outer, isolated ? 0 : outer->first + outer->count, blocks ? take_count(c) : 0};
        if (scope.count > MAX_TRACE_STEPS - scope.first) bytecode_damaged();
        Arena *arena = arena_new(p->b->arena);
        scope.values = NEW(arena, struct Value, scope.count);
        put(p, "{");
        nest(&p->depth);
        if (blocks) print_block(l, c, &scope);
        p->depth--;
        start_line(l, (Provenance){0});
        arena_free(arena);
    }
    put(p, ")");
}

/* "vhlo.add_v1" is stablehlo.add. An operation of a later version may have other attributes. */
static void print_name(Printer *p, const char *name, bool has_properties) {
    const char *version = strrchr(name, '_');
    if (!strcmp(name, "builtin.module")) return put(p, "\"builtin.module\"");
    if (strncmp(name, "vhlo.", 5) != 0 || !version)
        fail(XJ_UNSUPPORTED,
             "this bytecode holds %s, so it is not portable StableHLO: save it with jax.export, or as text",
             name);
    if (!has_properties && strcmp(version, "_v1") != 0)
        fail(XJ_UNSUPPORTED, "the operation %s, of %.40s, is not supported", name + 5, p->b->producer);
    Word stem = {name + 5, (int)(version - name) - 5};
    text_printf(&p->text, "\"%s.%.*s\"", word_is(stem, "func|call") ? "func" : "stablehlo", stem.length,
                stem.start);
}

static void print_operation(Listing *l, Cursor *c, Scope *scope) {
    Printer *p = &l->p;
    const Bytecode *b = p->b;
    const char *name = b->operations.at[take_index(c, b->operations.count)];
    uint64_t has = take_fixed(c, 1);
    int location = take_index(c, b->attributes.count);
    Encoded attributes = has & HAS_ATTRIBUTES ? take_attribute(b, c) : (Encoded){0};
    Cursor properties =
        has & HAS_PROPERTIES ? b->properties.at[take_index(c, b->properties.count)] : (Cursor){0};
    ValueList results = {0}, operands = {0};
    for (int count = has & HAS_RESULTS ? take_count(c) : 0; count--;)
        PUSH(b->arena, results, define(l, scope, take_index(c, b->types.count)));
    for (int count = has & HAS_OPERANDS ? take_count(c) : 0; count--;)
        PUSH(b->arena, operands, take_use(c, scope));
    if (has & HAS_SUCCESSORS) bytecode_damaged();
    if (has & HAS_USE_ORDERS) skip_use_orders(c, results.count);

    /* On one device, Shardy's operations and the casts around them only pass their operands on. */
    bool passes_on = !strncmp(name, "sdy.", 4) || !strcmp(name, "builtin.unrealized_conversion_cast");
    if (passes_on && !(has & HAS_REGIONS) && results.count <= operands.count) {
        for (int i = 0; i < results.count; i++)
            scope->values[scope->defined - results.count + i] = operands.at[i];
        return;
    }
    if (!l->known[location])
        l->known[location] =
            arena_copy(b->arena, (Provenance[]){origin_in_bytecode(l->load, b, b->attributes.at[location])},
                       sizeof(Provenance));
    start_line(l, *l->known[location]);
    print_values(p, results, true, false);
    put(p, results.count ? " = " : "");
    print_name(p, name, properties.at);
    put(p, "(");
    print_values(p, operands, true, false);
    put(p, ")");
    if (properties.at && *name == 'v') print_properties(p, name + 5, properties);
    if (!strcmp(name, "vhlo.func_v1") && l->load->options.donate)
        report_donations(b, properties, &l->load->options);
    if (has & HAS_REGIONS) print_regions(l, c, scope);
    if (has & HAS_ATTRIBUTES && !strncmp(name, "vhlo.custom_call", 16)) {
        put(p, " ");
        print_attribute(p, attributes);
    }
    put(p, " : (");
    print_values(p, operands, false, true);
    put(p, ") -> (");
    print_values(p, results, false, true);
    put(p, ")");
}

static void print_block(Listing *l, Cursor *c, Scope *scope) {
    const Bytecode *b = l->p.b;
    bool has_parameters, has_location;
    int count = take_flagged_index(c, bytes_left(*c), &has_parameters);
    if (has_parameters) {
        put(&l->p, " ^bb0(");
        int total = take_count(c);
        for (int i = 0; i < total; i++) {
            struct Value parameter = define(l, scope, take_flagged_index(c, b->types.count, &has_location));
            put(&l->p, i ? ", " : "");
            print_values(&l->p, (ValueList){&parameter, 1}, true, true);
            const char *label =
                has_location ? origin_in_bytecode(l->load, b, take_attribute(b, c)).stack : NULL;
            if (label)
                text_printf(&l->p.text, " loc(\"%.*s\")", (int)MIN(strcspn(label, "\"\\\r\n"), 200), label);
        }
        if (take_fixed(c, 1)) skip_use_orders(c, total);
        put(&l->p, "):");
    }
    while (count--) print_operation(l, c, scope);
}

void bytecode_print(Load *load) {
    Bytecode b = bytecode_open(load);
    size_t limit = MIN((1 << 24) + 1024 * load->bytecode.length, MAX_SOURCE_BYTES);
    Listing l = {{&b, {.arena = arena_new(load->builder->arena)}, limit}, load};
    l.known = NEW(b.arena, const Provenance *, b.attributes.count);
    PUSH(b.arena, l.origins, (Provenance){0});
    print_block(&l, &b.code, &(Scope){0});
    put(&l.p, "");
    load->source.text = load->builder->traced.source_text = l.p.text.at;
    load->source.length = l.p.text.length;
    PUSH(b.arena, l.origins, (Provenance){0});
    load->origins = l.origins.at;
    if (load->options.quote) list_origins(load, l.origins.at, l.origins.count);
}
