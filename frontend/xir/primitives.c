/* The `prim.` functions, which read back what graph_print writes: each call is one node, as it stands. */
#include "frontend/xir/tracer.h"

#include <string.h>

typedef struct {
    Callable callable;
    Op op;
} Primitive;

static const char *as_text(Object x, const char *what) {
    if (x.kind != KIND_STRING) FAIL("%s must be a string, not %s", what, object_text(x).at);
    return x.string;
}

static int as_small_int(Object x, const char *what) {
    int64_t value = as_int(x, what);
    if (value != (int)value) FAIL("%s is out of range: %lld", what, (long long)value);
    return (int)value;
}

static Combine as_combine(Object x) {
    Combine combine = combine_named(as_text(x, "the way of combining"));
    if (combine == COMBINE_NONE) FAIL("'%s' is no way of combining, as \"sum\" and \"max\" are", x.string);
    return combine;
}

/* Traces a def whose parameters are all annotated. */
static Subgraph as_subgraph(GraphBuilder *b, Object x, const char *what) {
    const Definition *f = as_definition(x);
    if (!f) FAIL("%s must be a def, not %s", what, object_text(x).at);
    Load *load = f->tracer->load;
    Location site = load->at;
    Items parameters = {0};
    builder_open(b);
    FOR_LIST(parameter, f->syntax->items) {
        if (!parameter->annotation)
            FAIL("%s's parameter '%s' needs an annotation", f->callable.name, parameter->text);
        Type type = as_annotation(tracer_evaluate_beside(f, parameter->annotation)).type;
        PUSH(b->arena, parameters, array_of(b, graph_input(b->ir, NULL, type)));
    }
    load_point(load, site);
    Items results =
        tree_leaves(b, object_call(b, x, (Arguments){.at = parameters.at, .count = parameters.count}));
    FOR_EACH(result, results) graph_output(b->ir, NULL, array_id(b, *result));
    Closure closure = builder_close(b);
    if (closure.captured.count)
        FAIL("%s must take every array that it uses as a parameter", f->callable.name);
    return closure.graph;
}

static Bits element_bits(DType dtype, Object x) {
    if (is_float(dtype)) return bits_of_real(dtype, as_real(x, "an element"));
    Integer most = dtype == XJ_BOOL ? 1 : integer_max(dtype);
    if (!is_whole(x) || x.integer < integer_min(dtype) || x.integer > most)
        FAIL("%s cannot hold %s", xj_dtype_name(dtype), object_text(x).at);
    return bits_of_int(dtype, (int64_t)x.integer);
}

/* A flat tuple of elements or their parts, or their bytes in hex. */
static Data as_data(GraphBuilder *b, Object x, DType dtype, const Shape *shape) {
    fail_unless_ok(type_check(dtype, shape));
    int64_t bytes = type_bytes(dtype, shape);
    int64_t wanted = is_sequence(x) ? shape_size(shape) * dtype_parts(dtype) : 2 * bytes;
    int64_t given = is_sequence(x) ? x.items->count : (int64_t)strlen(as_text(x, "data"));
    if (given != wanted)
        FAIL("%s needs %lld %s, but data has %lld", type_text(dtype, shape).at, (long long)wanted,
             is_sequence(x) ? "elements" : "hex digits", (long long)given);
    unsigned char *data = NEW(b->arena, unsigned char, bytes);
    dtype = real_dtype(dtype);
    if (is_sequence(x))
        for (int i = 0; i < given; i++) bits_store(dtype, data, i, element_bits(dtype, x.items->at[i]));
    else if (!source_parse_hex(x.string, bytes, data))
        FAIL("data must be hex digits");
    for (int64_t i = 0; dtype == XJ_BOOL && i < bytes; i++) element_bits(dtype, object_int(data[i]));
    return data;
}

static bool is_policy(const char *name) {
    return !strcmp(name, "precision") || !strcmp(name, "math") || !strcmp(name, "compute") ||
           !strcmp(name, "fusion");
}

/* Data waits for the type and shape. */
static void set_attribute(GraphBuilder *b, Op op, Attrs *attrs, Object *data, const char *name,
                          Object value) {
    int attr = attr_named(name);
    if (attr < 0 || attr == ATTR_derivative || !op_takes_attr(op, attr))
        FAIL("prim.%s takes no keyword '%s'", op_info[op].name, name);
    void *field = (char *)attrs + attr_info[attr].offset;
    switch (attr_info[attr].kind) {
    case HOLDS_DType: *(DType *)field = as_dtype(value, name); break;
    case HOLDS_Combine: *(Combine *)field = as_combine(value); break;
    case HOLDS_Shape: *(Shape *)field = as_shape(value, name); break;
    case HOLDS_int: *(int *)field = as_small_int(value, name); break;
    case HOLDS_int64_t: *(int64_t *)field = as_int(value, name); break;
    case HOLDS_bool: *(bool *)field = as_int(value, name); break;
    case HOLDS_Subgraph: *(Subgraph *)field = as_subgraph(b, value, name); break;
    case HOLDS_Data: *data = value; break;
    default: fail(XJ_UNSUPPORTED, "a custom call holds a C function, so it cannot be read from text");
    }
}

static Object call_primitive(GraphBuilder *b, const Callable *self, Arguments arguments) {
    Op op = ((const Primitive *)self)->op;
    Attrs attrs = {0};
    int count = arguments.count;
    if (count && arguments.at[count - 1].kind == KIND_STRING)
        attrs.combine = as_combine(arguments.at[--count]);
    Id *operands = NEW(b->arena, Id, count);
    for (int i = 0; i < count; i++) operands[i] = array_id(b, arguments.at[i]);

    Object data = NONE;
    const Object *values = arguments.at + arguments.count;
    for (int i = 0; i < arguments.keyword_count; i++)
        if (!is_policy(arguments.keywords[i]))
            set_attribute(b, op, &attrs, &data, arguments.keywords[i], values[i]);
    if (op == OP_CONSTANT) attrs.data = as_data(b, data, attrs.dtype, &attrs.shape);
    Policy outer = b->ir->policy;
    for (int i = 0; i < arguments.keyword_count; i++)
        if (is_policy(arguments.keywords[i]))
            builder_enter_policy(b, CALL(b, arguments.keywords[i], values[i]).policy);
    Id id = graph_add(b->ir, op, operands, count, &attrs);
    b->ir->policy = outer;
    return array_of(b, id);
}

/* prim.port(name, type) annotates an input whose name is no identifier. */
static Object call_port(GraphBuilder *b, UNUSED const Callable *self, Arguments arguments) {
    if (arguments.count != 2 || arguments.keyword_count) FAIL("prim.port takes a name and a type");
    Annotation *annotation = NEW(b->arena, Annotation, 1);
    *annotation =
        (Annotation){as_annotation(arguments.at[1]).type, as_text(arguments.at[0], "a port's name")};
    return (Object){.kind = KIND_OPAQUE, .opaque = annotation};
}

static Object call_print(GraphBuilder *b, UNUSED const Callable *self, Arguments arguments) {
    if (arguments.keyword_count != 1) FAIL("prim.print takes arrays, and then format=");
    const char *format = as_text(arguments.at[arguments.count], "the format");
    Ids operands = array_ids(b, (Items){(Object *)arguments.at, arguments.count});
    struct CustomCall call = {PRINT_CALL, .config = format, .config_bytes = strlen(format) + 1};
    graph_add(b->ir, OP_CUSTOM_CALL, operands.at, operands.count, &(Attrs){.custom = &call});
    return NONE;
}

Object primitive_function(Tracer *t, const char *name) {
    static const Callable port = {"prim.port", call_port, NULL}, print = {"prim.print", call_print, NULL};
    if (!strcmp(name, "port")) return object_function(&port);
    if (!strcmp(name, "print")) return object_function(&print);
    Op op = op_named(name);
    if (op == OP_NONE || op == OP_INPUT) {
        const char *names[OP_COUNT];
        for (int i = OP_INPUT + 1; i < OP_COUNT; i++) names[i] = op_info[i].name;
        FAIL("there is no prim.%s%s", name,
             suggestion(name, names + OP_INPUT + 1, OP_COUNT - OP_INPUT - 1).at);
    }
    Primitive *primitive = NEW(t->arena, Primitive, 1);
    *primitive = (Primitive){{op_info[op].name, call_primitive, NULL}, op};
    return object_function(&primitive->callable);
}
