/* Parses StableHLO text. The head of an operation is read loosely, as values and words among brackets, so
 * that only those with regions in the short form (module, func, reduce and while) need rules of their own. */
#include "frontend/stablehlo/module.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* Some of a list of leaves: those of one value or type. */
typedef struct {
    int first, count;
} Leaves;
typedef VEC(Leaves) LeavesList;

typedef struct {
    int line;
    const char *text;
} Located;

typedef struct {
    Load *load;
    Arena *arena;
    const char *next; /* never at a blank or a comment */
    const char *line_start;
    int line, last_line; /* of `next`, and of what came before it */
    int nesting, size;
    Module module;
    Map names; /* of each name's latest: how many results << 32 | one more than its place in `named` */
    LeavesList named;
    int value_count;
    bool in_function;
    VEC(Located) located; /* operations */
} Parser;

static Region region(Parser *p, Region block);
static void dictionary(Parser *p, Operation *op, int depth);

/* ---- Characters ---- */

static Location here(const Parser *p) { return (Location){p->line, (int)(p->next - p->line_start) + 1}; }

static _Noreturn void expected(Parser *p, const char *what) {
    p->load->at = here(p);
    FAIL("expected %s%s", what, *p->next ? "" : ", but the text ends");
}

static void advance(Parser *p, size_t count) {
    p->last_line = p->line;
    for (p->next += count;;) {
        if (p->next[0] == '/' && p->next[1] == '/') p->next += strcspn(p->next, "\r\n");
        if (!isspace((unsigned char)*p->next)) return;
        char blank = *p->next++;
        if (blank == '\n' || (blank == '\r' && *p->next != '\n')) {
            p->line++;
            p->line_start = p->next;
        }
    }
}

static size_t word_length(const char *text) {
    const char *c = text;
    while (isalnum((unsigned char)*c) || *c == '_' || *c == '.' || *c == '$') c++;
    return c - text;
}

static bool sees(const Parser *p, const char *text) {
    size_t length = strlen(text);
    return !strncmp(p->next, text, length) && (!isalpha(text[length - 1]) || !word_length(p->next + length));
}

static bool accept(Parser *p, const char *text) {
    if (!sees(p, text)) return false;
    advance(p, strlen(text));
    return true;
}

static void expect(Parser *p, const char *text) {
    if (!accept(p, text)) expected(p, phrase_printf("'%s'", text).at);
}

/* Of the string, word, arrow or single mark in hand. */
static size_t token_length(Parser *p) {
    if (!*p->next) expected(p, "more");
    if (*p->next != '"') return sees(p, "->") ? 2 : MAX(word_length(p->next), 1);
    const char *c = p->next + 1;
    while (*(c += strcspn(c, "\"\\\r\n")) == '\\' && c[1]) c += 2;
    if (*c != '"') expected(p, "the end of this string");
    return c + 1 - p->next;
}

static int bracket_step(char c) {
    return (c == '(' || c == '[' || c == '{' || c == '<') - (c == ')' || c == ']' || c == '}' || c == '>');
}

/* Passes a token; and if that opens a bracket, all that it holds. */
static void skip(Parser *p) {
    int depth = 0;
    do {
        depth += bracket_step(*p->next);
        advance(p, token_length(p));
    } while (depth > 0);
}

/* location: [loc(...)]. Returns its text, or NULL if there is none. */
static const char *location(Parser *p) {
    const char *text = accept(p, "loc") ? p->next : NULL;
    if (text) skip(p);
    return text;
}

/* A word, or a string without its quotes. */
static const char *name(Parser *p) {
    bool quoted = *p->next == '"';
    if (!quoted && !word_length(p->next)) expected(p, "a name");
    size_t length = token_length(p);
    const char *text = arena_printf(p->arena, "%.*s", (int)length - 2 * quoted, p->next + quoted);
    advance(p, length);
    return text;
}

static int64_t integer(Parser *p) {
    if (!isdigit((unsigned char)*p->next)) expected(p, "a number");
    char *end;
    int64_t value = strtoll(p->next, &end, 10);
    advance(p, end - p->next);
    return value;
}

/* ---- Types and values ---- */

static _Noreturn void refuse_type(Parser *p) {
    p->load->at = here(p);
    if (!strncmp(p->next, "!quant", strlen("!quant")))
        fail(XJ_UNSUPPORTED, "quantised types are not supported");
    if (sees(p, "?") || sees(p, "*")) fail(XJ_UNSUPPORTED, "dynamic shapes are not supported");
    size_t length = sees(p, "!") ? 1 + word_length(p->next + 1) : word_length(p->next);
    if (!length) expected(p, "a type");
    fail(XJ_UNSUPPORTED, "the type %.*s is not supported: values must be tensors of xjit's element types",
         (int)MIN(length, 40), p->next);
}

/* tensor_type: tensor<(extent x)* element> */
static Type tensor_type(Parser *p) {
    if (!accept(p, "tensor<")) refuse_type(p);
    p->load->at = here(p);
    Type type = {0};
    while (isdigit((unsigned char)*p->next)) {
        shape_push(&type.shape, integer(p));
        if (*p->next != 'x') expected(p, "'x'");
        advance(p, 1);
    }
    size_t length = sees(p, "complex<") ? strlen("complex<f32>") : word_length(p->next);
    type.dtype = dtype_spelt(SPELT_STABLEHLO, phrase_printf("%.*s", (int)length, p->next).at);
    if (!type.dtype) refuse_type(p);
    fail_unless_ok(type_check(type.dtype, &type.shape));
    advance(p, length);
    expect(p, ">");
    return type;
}

/* any_type: tensor_type | !stablehlo.token | tuple<any_type, ...>
 * Adds a type's leaves to `types`, and those of a tuple's elements to `elements`. */
static Leaves any_type(Parser *p, Types *types, LeavesList *elements) {
    int first = types->count;
    if (accept(p, "tuple<")) {
        for (nest(&p->nesting); !accept(p, ">"); accept(p, ",")) {
            Leaves element = any_type(p, types, NULL);
            if (elements) PUSH(p->arena, *elements, element);
        }
        p->nesting--;
    } else {
        Type type = accept(p, "!stablehlo.token") ? (Type){XJ_BOOL, XJ_SHAPE(0)} : tensor_type(p);
        PUSH(p->arena, *types, type);
    }
    return (Leaves){first, types->count - first};
}

static Word value_name(Parser *p) {
    if (*p->next != '%') expected(p, "a value, such as %0");
    Word word = {p->next, (int)word_length(p->next + 1) + 1, NULL};
    advance(p, word.length);
    return word;
}

/* Names `count` new values, which have the leaves of these types. */
static void define(Parser *p, Word word, const Leaves *types, int count) {
    *map_slot(p->arena, &p->names, word.start, word.length) = (int64_t)count << 32 | (p->named.count + 1);
    for (int i = 0; i < count; p->value_count += types[i++].count)
        PUSH(p->arena, p->named, (Leaves){p->value_count, types[i].count});
}

static void define_parameter(Parser *p, Word word, Leaves type, Region *block) {
    for (int i = 0; i < type.count; i++) PUSH(p->arena, block->parameters, p->value_count + i);
    define(p, word, &type, 1);
}

/* use: %name[#result] */
static void use(Parser *p, Operation *op) {
    p->load->at = here(p);
    Word word = value_name(p);
    int64_t entry = map_get(&p->names, word.start, word.length), index = accept(p, "#") ? integer(p) : 0;
    if (index >= entry >> 32)
        FAIL("the value %.*s%s is not defined", MIN(word.length, 80), word.start,
             entry ? " with this number" : "");
    Leaves value = p->named.at[(uint32_t)entry - 1 + index];
    for (int i = 0; i < value.count; i++) PUSH(p->arena, op->operands, value.first + i);
}

/* Reads the attributes of a function's parameter, for whether they mark the platform index. */
static bool marks_platform(Parser *p) {
    Operation parameter = {0};
    dictionary(p, &parameter, 1);
    const Word *constant = find_word(&parameter, "jax.global_constant");
    return constant && !strncmp(constant->value, "\"_platform_index\"", strlen("\"_platform_index\""));
}

/* (%a: type {attributes} loc(...), ...). Returns whether the first is the platform index. */
static bool parameters(Parser *p, Region *block) {
    bool takes_platform = false;
    expect(p, "(");
    for (; !accept(p, ")"); accept(p, ",")) {
        Word word = value_name(p);
        expect(p, ":");
        define_parameter(p, word, any_type(p, &block->types, NULL), block);
        if (sees(p, "{")) takes_platform |= marks_platform(p) && block->types.count == 1;
        for (const char *text = location(p); block->locations.count < block->types.count;)
            PUSH(p->arena, block->locations, text);
    }
    return takes_platform;
}

/* Leaves a get_tuple_element the operands that it picks. The short form is %tuple[index]. */
static void pick_element(Operation *op, LeavesList elements) {
    int64_t index = attribute_int(op, "index", -1);
    if (index < 0) read_numbers(&(const char *){op->head}, &index, 1);
    if (index < 0 || index >= elements.count ||
        elements.at[index].first + elements.at[index].count > op->operands.count)
        FAIL("get_tuple_element needs a tuple, and the index of one of its elements");
    if (elements.at[index].count) op->operands.at += elements.at[index].first;
    op->operands.count = elements.at[index].count;
}

/* signature: any_type | (any_type, ...), one or more, between commas or arrows
 * Every form of a signature ends with the types of the results. Returns their leaves. */
static const Leaves *signature(Parser *p, Operation *op, int results) {
    LeavesList all = {0}, elements = {0};
    do {
        bool listed = accept(p, "(");
        for (; !listed || !accept(p, ")"); accept(p, ",")) {
            PUSH(p->arena, all, any_type(p, &op->types, all.count ? NULL : &elements));
            if (!listed) break;
        }
    } while (accept(p, ",") || accept(p, "->"));
    if (all.count < results) expected(p, "a type for each result");
    if (!strcmp(op->name, "get_tuple_element")) pick_element(op, elements);
    int first = results ? all.at[all.count - results].first : op->types.count;
    if ((op->types.count -= first)) op->types.at += first;
    return results ? &all.at[all.count - results] : NULL;
}

/* ---- Attributes ---- */

/* Passes a token, and notes it if it is a word or the first symbol. Returns its bracket_step. */
static int note_token(Parser *p, Operation *op, int depth) {
    int step = bracket_step(*p->next);
    if (!op->symbol && accept(p, "@")) {
        op->symbol = name(p);
    } else if (isalpha((unsigned char)*p->next)) {
        Word word = {p->next, (int)word_length(p->next), NULL, depth};
        bool dense = word_is(word, "dense|dense_resource");
        advance(p, word.length);
        if (accept(p, "=") || dense) word.value = p->next;
        PUSH(p->arena, op->words, word);
        if (dense) skip(p);
    } else {
        advance(p, token_length(p));
    }
    return step;
}

/* Anything may be attached to an operation, so only the values of these attributes are looked into. */
static void attribute_value(Parser *p, Operation *op, Word key) {
    static const char structured[] =
        "value|callee|comparison_direction|compare_type|precision_config|algorithm|"
        "rng_algorithm|transpose_a|dimension_numbers|dot_dimension_numbers|"
        "scatter_dimension_numbers|ragged_dot_dimension_numbers";
    static const char configurations[] = "backend_config|mhlo.backend_config|mhlo.attributes";
    bool is_own = key.depth == 1 && op->name;
    if (is_own && !strcmp(op->name, "custom_call") && word_is(key, configurations) && sees(p, "{"))
        dictionary(p, op, 2);
    int brackets = is_own && word_is(key, "arg_attrs") && accept(p, "[");
    if (brackets && sees(p, "{")) op->takes_platform = marks_platform(p);
    while (brackets > 0 || !(sees(p, ",") || sees(p, "}"))) {
        if (is_own && word_is(key, structured) && !sees(p, "{")) {
            brackets += note_token(p, op, key.depth);
        } else {
            brackets -= sees(p, "]");
            skip(p);
        }
    }
}

/* {key = value, "key" = value, key, ...} */
static void dictionary(Parser *p, Operation *op, int depth) {
    for (expect(p, "{"); !accept(p, "}"); accept(p, ",")) {
        const char *text = name(p);
        if (!accept(p, "=")) continue;
        Word key = {text, (int)strlen(text), p->next, depth};
        int place = op->words.count;
        PUSH(p->arena, op->words, key);
        attribute_value(p, op, key);
        op->words.at[place].end = p->next;
    }
}

/* ---- Operations ---- */

/* Regions are ({...}) or {^...}, and properties <{...}>. */
static bool sees_pair(const Parser *p, const char *marks) {
    return *p->next == marks[0] && p->next[1 + strspn(p->next + 1, " \t\r\n")] == marks[1];
}

typedef VEC(Word) Names;

/* Up to the signature. An operation with no results may have none, and then ends with its line. A short while
 * names its parameters here. */
static void head(Parser *p, Operation *op, bool has_results, Names *loop) {
    for (int depth = 0; depth || !(sees(p, ":") || sees(p, "}") || sees(p, "loc"));) {
        if (!depth && !has_results && (p->line > p->last_line || !*p->next)) return;
        if (*p->next == '%' && loop) {
            PUSH(p->arena, *loop, value_name(p));
            expect(p, "=");
        }
        if (*p->next == '%') {
            use(p, op);
        } else if (!depth && sees_pair(p, "({")) {
            for (expect(p, "("); !accept(p, ")"); accept(p, ","))
                PUSH(p->arena, op->regions, region(p, (Region){0}));
        } else if (!depth && sees_pair(p, "{^")) {
            PUSH(p->arena, op->regions, region(p, (Region){0}));
        } else if (!depth && (sees(p, "{") || sees_pair(p, "<{"))) {
            bool are_properties = accept(p, "<");
            dictionary(p, op, 1);
            if (are_properties) expect(p, ">");
        } else if ((depth += note_token(p, op, 0)) < 0) {
            expected(p, "':' and a type");
        }
    }
}

/* The short form lists operands and the reducer's parameters in pairs; the generic form, all firsts first. */
static void unzip(Parser *p, void *items, int count, size_t size) {
    const char *copy = arena_copy(p->arena, items, count * size);
    for (int i = 0; i < count; i++)
        memcpy((char *)items + (i / 2 + i % 2 * (count / 2)) * size, copy + i * size, size);
}

/* Drops the dialects stablehlo and func. Others have syntax of their own, so they are refused before that is
 * misread; but for a declaration beside the functions, which nothing can use. */
static const char *operation_name(const Parser *p, const char *name) {
    Word dialect = {name, (int)strcspn(name, ".")};
    if (!name[dialect.length]) return name;
    if (word_is(dialect, "stablehlo|func")) return name + dialect.length + 1;
    bool computes = p->in_function || strstr(name, ".func");
    if (computes && !word_is(dialect, "chlo") &&
        !name_is(name, "arith.constant|sdy.sharding_constraint|sdy.sharding_group"))
        fail(XJ_UNSUPPORTED, "the dialect %.*s, of %.80s, is not supported: lower the module to StableHLO",
             MIN(dialect.length, 40), name, name);
    return name;
}

/* The body that "applies stablehlo.add" stands for. */
static Region applied_body(Parser *p, const Operation *reduce) {
    const Word *applies = find_word(reduce, "applies");
    if (!applies || applies == &reduce->words.at[reduce->words.count - 1] || reduce->types.count != 1)
        expected(p, "'reducer'");
    Operation *op = NEW(p->arena, Operation, 1);
    const char *applied = arena_printf(p->arena, "%.*s", applies[1].length, applies[1].start);
    *op = (Operation){.name = operation_name(p, applied), .at = reduce->at, .head = ""};
    Type scalar = {.dtype = reduce->types.at[0].dtype};
    Region body = {0};
    for (int i = 0; i < 2; i++) {
        PUSH(p->arena, body.parameters, p->value_count++);
        PUSH(p->arena, body.types, scalar);
    }
    op->operands = body.parameters;
    op->first_result = p->value_count++;
    PUSH(p->arena, op->types, scalar);
    PUSH(p->arena, body.operations, op);
    PUSH(p->arena, body.returned, op->first_result);
    return body;
}

/* short_reducer: [reducer parameters+ region] */
static void short_reducer(Parser *p, Operation *op) {
    unzip(p, op->operands.at, op->operands.count, sizeof(int));
    if (!accept(p, "reducer")) {
        PUSH(p->arena, op->regions, applied_body(p, op));
        return;
    }
    Region body = {0};
    while (sees(p, "(")) parameters(p, &body);
    unzip(p, body.parameters.at, body.parameters.count, sizeof(int));
    unzip(p, body.types.at, body.types.count, sizeof(Type));
    PUSH(p->arena, op->regions, region(p, body));
}

/* short_loop: [attributes {...}] cond region do region */
static void short_loop(Parser *p, Operation *op, Names names, const Leaves *types) {
    Region loop = {0};
    for (int i = 0; i < names.count; i++) define_parameter(p, names.at[i], types[i], &loop);
    FOR_EACH(type, op->types) PUSH(p->arena, loop.types, *type);
    if (accept(p, "attributes")) skip(p);
    expect(p, "cond");
    PUSH(p->arena, op->regions, region(p, loop));
    expect(p, "do");
    PUSH(p->arena, op->regions, region(p, loop));
}

/* Passes what stands between a short func's or module's head and its body. */
static void skip_to_body(Parser *p, Operation *op) {
    while (!sees(p, "{")) {
        if (accept(p, "attributes"))
            dictionary(p, op, 1);
        else
            skip(p);
    }
}

/* function: head : signature | ... @name parameters ... region */
static void function(Parser *p, Operation *op, bool generic) {
    Func routine = {.at = op->at};
    if (p->in_function) fail(XJ_INVALID_PROGRAM, "a function cannot be inside another: is a '}' missing?");
    p->in_function = true;
    p->names = (Map){0};
    p->value_count = p->named.count = 0;
    if (generic) {
        head(p, op, true, NULL);
        routine.name = attribute_name(p->arena, op, "sym_name");
        if (op->regions.count) routine.body = op->regions.at[0];
        expect(p, ":");
        signature(p, op, 0);
    } else {
        while (!accept(p, "@")) skip(p);
        routine.name = name(p);
        op->takes_platform = parameters(p, &routine.body);
        skip_to_body(p, op);
        routine.body = region(p, routine.body);
    }
    p->in_function = false;
    routine.value_count = p->value_count;
    routine.takes_platform = op->takes_platform && routine.body.types.count;
    PUSH(p->arena, p->module.routines, routine);
    *map_slot(p->arena, &p->module.places, routine.name, strlen(routine.name)) = p->module.routines.count;
}

/* computation: head [: signature] [short_loop | short_reducer]. Returns the leaves of its results. */
static const Leaves *computation(Parser *p, Operation *op, bool generic, int results) {
    Names loop = {0};
    bool is_short_loop = !generic && !strcmp(op->name, "while");
    head(p, op, results || generic, is_short_loop ? &loop : NULL);
    const Leaves *types = accept(p, ":") ? signature(p, op, results) : NULL;
    if (results && !types) expected(p, "':' and a type");
    if (is_short_loop && loop.count != results) expected(p, "a type for each value of the loop");
    if (is_short_loop) short_loop(p, op, loop, types);
    if (!generic && !strcmp(op->name, "reduce")) short_reducer(p, op);
    return types;
}

static void count_against_limit(Parser *p, int64_t count) {
    if (count > MAX_TRACE_STEPS - p->size)
        fail(XJ_LIMIT_EXCEEDED, "the program is longer than the limit of %d trace steps", MAX_TRACE_STEPS);
    p->size += (int)count;
}

/* operation: [%name[:count], ... =] name (function | ... region | computation) location */
static Operation *operation(Parser *p) {
    typedef struct {
        Word name;
        int count;
    } Group;
    VEC(Group) groups = {0};
    int results = 0;
    for (; sees(p, "%"); accept(p, ",")) {
        Word word = value_name(p);
        int64_t count = accept(p, ":") ? integer(p) : 1;
        count_against_limit(p, count);
        PUSH(p->arena, groups, (Group){word, (int)count});
        results += (int)count;
    }
    if (groups.count) expect(p, "=");

    Operation *op = NEW(p->arena, Operation, 1);
    bool generic = sees(p, "\"");
    op->at = p->load->at = here(p);
    op->name = operation_name(p, name(p));
    op->head = p->next;
    const Leaves *types = NULL;
    if (!strcmp(op->name, "func") && !results) {
        function(p, op, generic);
    } else if (!strcmp(op->name, "module") && !results) {
        skip_to_body(p, op);
        region(p, (Region){0});
    } else {
        types = computation(p, op, generic, results);
    }
    if (strstr(op->name, "module"))
        p->module.has_several_devices |=
            attribute_int(op, "mhlo.num_partitions", 1) > 1 || attribute_int(op, "mhlo.num_replicas", 1) > 1;
    Located located = {op->at.line, location(p)};
    if (located.text) PUSH(p->arena, p->located, located);
    op->first_result = p->value_count;
    for (int i = 0; types && i < groups.count; types += groups.at[i++].count)
        define(p, groups.at[i].name, types, groups.at[i].count);
    return op;
}

/* region: { [^name [parameters] :] operation* } */
static Region region(Parser *p, Region block) {
    nest(&p->nesting);
    expect(p, "{");
    if (accept(p, "^")) {
        name(p);
        if (sees(p, "(")) parameters(p, &block);
        expect(p, ":");
    }
    while (!accept(p, "}")) {
        Operation *op = operation(p);
        if (!strcmp(op->name, "return"))
            block.returned = op->operands;
        else
            PUSH(p->arena, block.operations, op);
    }
    p->nesting--;
    return block;
}

/* key: {...}, ... up to `end`. The path dialect_resources, builtin leads to `name: "0x..."` entries. */
static void metadata(Parser *p, int depth, const char *end) {
    static const char *const path[] = {"dialect_resources", "builtin"};
    for (; !accept(p, end); accept(p, ",")) {
        const char *key = name(p);
        expect(p, ":");
        if (depth < COUNT_OF(path) && !strcmp(key, path[depth]) && accept(p, "{")) {
            metadata(p, depth + 1, "}");
            continue;
        }
        if (depth == COUNT_OF(path))
            *map_slot(p->arena, &p->module.resources, key, strlen(key)) = (intptr_t)p->next;
        skip(p);
    }
}

Module stablehlo_parse(Load *load) {
    const char *text = load->source.text;
    Parser p = {.load = load, .arena = load->scratch, .next = text, .line_start = text, .line = 1};
    advance(&p, 0);
    while (*p.next) {
        if (accept(&p, "{-#")) {
            metadata(&p, 0, "#-}");
            continue;
        }
        if (!sees(&p, "#")) {
            operation(&p);
            continue;
        }
        /* An alias, such as #loc1 = loc(...), takes a line. */
        const char *alias = p.next + 1;
        do {
            skip(&p);
            if (sees(&p, "("))
                *map_slot(p.arena, &p.module.aliases, alias, word_length(alias)) = (intptr_t)p.next;
        } while (*p.next && p.line == p.last_line);
    }
    if (p.located.count) {
        Provenance *origins = NEW(p.arena, Provenance, p.line + 1);
        FOR_EACH(op, p.located) origins[op->line] = origin_in_text(load, &p.module, op->text);
        load->origins = origins;
        if (load->options.quote) list_origins(load, origins, p.line + 1);
    }
    return p.module;
}
