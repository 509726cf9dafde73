/* Prints a graph as a .xir program, one primitive a line. Values are numbered as they are printed, and dead
 * ones left out, so a dump of a dump is the same text. */
#include "ir/graph.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Longer constants are printed as their bytes, which is shorter and much quicker to read back. */
enum { MAX_LISTED_ELEMENTS = 256 };

typedef struct {
    Arena *arena;
    Text *out;
    Map by_address, by_text; /* the number of each sub-graph that has been printed */
} Printer;

/* One def. */
typedef struct {
    Printer *printer;
    const Graph *g;
    Text text;
    const char **names;
    int named;
} Def;

static void print_string(Text *text, const char *string) {
    text_printf(text, "\"");
    for (const unsigned char *c = (const unsigned char *)string; *c; c++) {
        if (*c < ' ' || *c == 0x7f)
            text_printf(text, "\\x%02x", *c);
        else
            text_printf(text, "%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
    }
    text_printf(text, "\"");
}

static bool is_numbered(const char *name, const char *stem) {
    size_t length = strlen(stem);
    return strncmp(name, stem, length) == 0 && name[length] &&
           !name[length + strspn(name + length, "0123456789")];
}

/* Whether a parameter may have this name: an identifier that the dump has no other use for. */
static bool is_free_name(const char *name) {
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
    static const char taken[] =
        " False None True and as assert async await break class continue def del elif else except finally for"
        " from global if import in is lambda nonlocal not or pass raise return try while with yield prim inf"
        " nan ";
    return name[0] > '9' && !name[strspn(name, letters)] &&
           !strstr(taken, phrase_printf(" %.20s ", name).at) && !dtype_spelt(SPELT_XJIT, name) &&
           !is_numbered(name, "v") && !is_numbered(name, "graph");
}

/* The fewest digits that read back to the same bits. */
static void print_real(Text *text, DType dtype, Bits bits) {
    double value = bits_as_real(dtype, bits);
    char digits[40];
    int whole_digits = fabs(value) >= 1 && fabs(value) < 1e9 ? (int)log10(fabs(value)) + 1 : 1;
    for (int count = whole_digits; count <= 17; count++) {
        snprintf(digits, sizeof digits, "%.*g", count, value);
        if (bits_of_real(dtype, strtod(digits, NULL)) == bits) break;
    }
    text_printf(text, "%s%s", digits, strpbrk(digits, ".en") ? "" : ".0");
}

static bool has_literal(DType dtype, Bits bits) {
    if (is_float(dtype)) return !isnan(bits_as_real(dtype, bits)) || bits == bits_of_real(dtype, NAN);
    return dtype == XJ_U64 ? bits <= INT64_MAX : bits_as_int(dtype, bits) != INT64_MIN;
}

static void print_data(Text *text, const Attrs *attrs) {
    DType dtype = real_dtype(attrs->dtype);
    int64_t count = shape_size(&attrs->shape) * dtype_parts(attrs->dtype);
    bool listed = count <= MAX_LISTED_ELEMENTS;
    for (int64_t i = 0; listed && i < count; i++)
        listed = has_literal(dtype, bits_load(dtype, attrs->data, i));
    if (!listed) {
        static const char hex[] = "0123456789abcdef";
        const unsigned char *bytes = attrs->data;
        text_printf(text, "\"");
        for (int64_t i = 0; i < count * dtype_bytes(dtype); i++)
            text_append(text, (char[]){hex[bytes[i] >> 4], hex[bytes[i] & 15]}, 2);
        text_printf(text, "\"");
        return;
    }
    text_printf(text, "(");
    for (int64_t i = 0; i < count; i++) {
        Bits bits = bits_load(dtype, attrs->data, i);
        if (i) text_printf(text, ", ");
        if (is_float(dtype))
            print_real(text, dtype, bits);
        else if (dtype == XJ_BOOL)
            text_printf(text, "%s", bits ? "True" : "False");
        else
            text_printf(text, "%" PRId64, bits_as_int(dtype, bits));
    }
    text_printf(text, "%s)", count == 1 ? "," : "");
}

static Text print_def(Printer *printer, const Graph *g, bool is_main);

/* Prints the sub-graph, unless one that reads the same has been printed, and returns its number. */
static int subgraph_number(Printer *printer, Subgraph sub) {
    int64_t number = map_get(&printer->by_address, &sub, sizeof(Subgraph));
    if (number) return (int)number;
    Text def = print_def(printer, sub, false);
    int64_t *slot = map_slot(printer->arena, &printer->by_text, def.at, def.length);
    if (!*slot) {
        *slot = printer->by_text.count;
        text_printf(printer->out, "def graph%d%s\n", (int)*slot, def.at);
    }
    return (int)(*map_slot(printer->arena, &printer->by_address, &sub, sizeof(Subgraph)) = *slot);
}

static void print_attr(Def *def, const Attrs *attrs, Attr attr) {
    Text *text = &def->text;
    const void *field = attr_field(attrs, attr);
    AttrKind kind = attr_info[attr].kind;
    if (kind == HOLDS_Combine || kind == HOLDS_Derivative || (kind == HOLDS_bool && !*(const bool *)field))
        return;
    text_printf(text, "%s%s=", text->at[text->length - 1] == '(' ? "" : ", ",
                is_print(attrs) ? "format" : attr_info[attr].name);
    switch (kind) {
    case HOLDS_DType: text_printf(text, "%s", xj_dtype_name(*(const DType *)field)); break;
    case HOLDS_Shape: text_printf(text, "%s", tuple_text(field).at); break;
    case HOLDS_int: text_printf(text, "%d", *(const int *)field); break;
    case HOLDS_int64_t: text_printf(text, "%" PRId64, *(const int64_t *)field); break;
    case HOLDS_Subgraph:
        text_printf(text, "graph%d", subgraph_number(def->printer, *(const Subgraph *)field));
        break;
    case HOLDS_Data: print_data(text, attrs); break;
    case HOLDS_Custom:
        print_string(text, is_print(attrs) ? attrs->custom->config : attrs->custom->name);
        break;
    default: text_printf(text, "True");
    }
}

static Phrase annotation(const Node *node) {
    Phrase text = type_text(node->dtype, node->shape);
    if (node->shape->rank == 0) *strchr(text.at, '[') = '\0';
    return text;
}

static const char *new_name(Def *def) { return arena_printf(def->printer->arena, "v%d", ++def->named); }

static void print_node(Def *def, Id id) {
    Text *text = &def->text;
    const Node *node = node_at(def->g, id);
    def->names[id] = new_name(def);
    text_printf(text, "    %s", def->names[id]);
    if (node->dtype) text_printf(text, ": %s", annotation(node).at);
    text_printf(text, " = prim.%s(", is_print(node->attrs) ? "print" : op_info[node->op].name);
    for (int i = 0; i < node->arg_count; i++)
        text_printf(text, "%s%s", i ? ", " : "", def->names[node->args[i]]);
    if (node->attrs->combine)
        text_printf(text, "%s\"%s\"", node->arg_count ? ", " : "", combine_name(node->attrs->combine));
    for (Attr attr = 0; attr < ATTR_COUNT; attr++)
        if (op_takes_attr(node->op, attr)) print_attr(def, node->attrs, attr);
    Policy policy = node->policy;
    if (policy.precision) text_printf(text, ", precision=\"%s\"", xj_precision_name(policy.precision));
    if (policy.math) text_printf(text, ", math=\"%s\"", xj_math_name(policy.math));
    if (policy.compute)
        text_printf(text, is_coded(policy.compute) ? ", compute=\"%s\"" : ", compute=%s",
                    xj_compute_name(policy.compute));
    if (policy.fusion) text_printf(text, ", fusion=\"%s\"", xj_fusion_name(policy.fusion));
    text_printf(text, ")\n");
}

static void print_parameter(Def *def, Id id, const char *name) {
    Phrase type = annotation(node_at(def->g, id));
    def->names[id] = name && is_free_name(name) ? name : new_name(def);
    text_printf(&def->text, "%s: ", def->names[id]);
    if (!name || def->names[id] == name) {
        text_printf(&def->text, "%s", type.at);
        return;
    }
    text_printf(&def->text, "prim.port(");
    print_string(&def->text, name);
    text_printf(&def->text, ", %s)", type.at);
}

static void print_return(Def *def, bool named) {
    const Graph *g = def->g;
    text_printf(&def->text, "    return %s", named ? "{" : "(");
    FOR_EACH(output, g->outputs) {
        if (output > g->outputs.at) text_printf(&def->text, ", ");
        if (named) print_string(&def->text, output->name);
        text_printf(&def->text, "%s%s", named ? ": " : "", def->names[output->id]);
    }
    text_printf(&def->text, "%s\n", named ? "}" : g->outputs.count == 1 ? ",)" : ")");
}

/* All of a def that follows its name. */
static Text print_def(Printer *printer, const Graph *g, bool is_main) {
    Arena *arena = printer->arena;
    Def def = {printer, g, {.arena = arena}, NEW(arena, const char *, g->nodes.count), 0};
    text_printf(&def.text, "(");
    FOR_EACH(input, g->inputs) {
        if (input > g->inputs.at) text_printf(&def.text, ", ");
        print_parameter(&def, input->id, is_main ? input->name : NULL);
    }
    text_printf(&def.text, "):\n");
    const bool *live = graph_live(arena, g);
    FOR_NODES(id, g)
        if (live[id] && node_at(g, id)->op != OP_INPUT) print_node(&def, id);
    bool named = is_main;
    FOR_EACH(output, g->outputs) named &= output->name != NULL;
    print_return(&def, named);
    return def.text;
}

void graph_print(const Graph *g, Text *text) {
    Printer printer = {.arena = arena_new(text->arena), .out = text};
    Text def = print_def(&printer, g, true);
    text_printf(text, "def main");
    text_append(text, def.at, def.length);
    arena_free(printer.arena);
}
