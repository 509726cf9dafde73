/* Prints VHLO's types and attributes as StableHLO's. */
#include "frontend/stablehlo/bytecode.h"

#include <string.h>

void put(Printer *p, const char *text) {
    text_append(&p->text, text, strlen(text));
    if (p->text.length > p->limit)
        fail(XJ_LIMIT_EXCEEDED,
             "as text, this bytecode passes the limit of %s: pass large arrays as arguments",
             bytes_text((int64_t)p->limit).at);
}

/* ---- Types ---- */

enum {
    BOOL = 0,
    COMPLEX_OF = 1,
    F32 = 4,
    F64 = 5,
    I64 = 14,
    TENSOR = 20,
    BOUNDED_TENSOR = 21,
    TUPLE_OF = 23,
    NO_TYPE = 33
};

// clang-format off
static const struct { const char *name; int bits; } simple_types[] = {
    [BOOL] = {"i1", 1}, [2] = {"bf16", 16}, {"f16", 16}, {"f32", 32}, {"f64", 64}, {"f8E4M3FN", 8}, {"f8E5M2", 8},
    {"!stablehlo.function"}, {"index", 64}, {"i4", 4}, {"i8", 8}, {"i16", 16}, {"i32", 32}, {"i64", 64}, {"ui4", 4},
    {"ui8", 8}, {"ui16", 16}, {"ui32", 32}, {"ui64", 64}, [22] = {"!stablehlo.token"}, [24] = {"!quant.uniform"},
    {"tensor<*xf32>"}, {"!shape.witness"}, {"f8E4M3FNUZ", 8}, {"f8E5M2FNUZ", 8}, {"f8E4M3B11FNUZ", 8},
    {"!quant.uniform"}, {"i2", 2}, {"ui2", 2}, {"none"}, {"tf32", 19}, {"f8E4M3", 8}, {"f8E3M4", 8},
    {"f4E2M1FN", 4}, {"f6E2M3FN", 6}, {"f6E3M2FN", 6}, {"f8E8M0FNU", 8}, {"memref"}, {"!stablehlo.future"}};
// clang-format on

static bool is(Encoded e, uint64_t code) { return e.dialect == DIALECT_VHLO && e.code == code; }

static bool is_simple(Encoded type) {
    return type.dialect == DIALECT_VHLO && type.code < COUNT_OF(simple_types) && simple_types[type.code].name;
}

void print_type(Printer *p, Encoded type) {
    Cursor *c = &type.fields;
    if (is_simple(type)) return put(p, simple_types[type.code].name);
    nest(&p->depth);
    if (is(type, BOUNDED_TENSOR)) take_varint(c);
    int count = 1;
    if (is(type, TENSOR) || is(type, BOUNDED_TENSOR)) {
        put(p, "tensor<");
        for (int rank = take_count(c); rank--;) {
            int64_t extent = take_signed(c);
            text_printf(&p->text, extent < 0 ? "?x" : "%lldx", (long long)extent);
        }
    } else if (is(type, TUPLE_OF) || is(type, COMPLEX_OF)) {
        put(p, is(type, COMPLEX_OF) ? "complex<" : "tuple<");
        if (is(type, TUPLE_OF)) count = take_count(c);
    } else {
        put(p, "!unknown<");
        count = 0;
    }
    for (; count--; put(p, count ? ", " : "")) print_type(p, take_type(p->b, c));
    put(p, ">");
    p->depth--;
}

/* ---- Attributes ---- */

enum { ARRAY = 1, BOOLEAN, DICTIONARY = 6, FLOAT = 8, INTEGER, STRING = 14, DENSE, TYPE = 17 };
enum { BUILTIN_DICTIONARY = 1 };

static const char *const enumerations[][7] = {
    [3] = {"comparison_direction", "EQ", "NE", "GE", "GT", "LE", "LT"},
    [4] = {"comparison_type", "NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"},
    [7] = {"fft_type", "FFT", "IFFT", "RFFT", "IRFFT"},
    [11] = {"precision", "DEFAULT", "HIGH", "HIGHEST"},
    [12] = {"rng_algorithm", "DEFAULT", "THREE_FRY", "PHILOX"},
    [13] = {"rng_distribution", NULL, "UNIFORM", "NORMAL"},
    [16] = {"transpose", NULL, "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"},
};

/* Of an integer or a float attribute: its value, or its bits. */
static int64_t take_number(const Bytecode *b, Cursor *c, Encoded *type) {
    *type = take_type(b, c);
    int bits = is_simple(*type) ? simple_types[type->code].bits : 0;
    if (!bits) bytecode_damaged();
    uint64_t value = bits <= 8 ? take_fixed(c, 1) : (uint64_t)take_signed(c);
    bool is_signed = *simple_types[type->code].name == 'i';
    return is_signed ? (int64_t)(value << (64 - bits)) >> (64 - bits) : (int64_t)value;
}

static int64_t integer_of(const Bytecode *b, Encoded a) {
    if (!is(a, INTEGER)) bytecode_damaged();
    return take_number(b, &a.fields, &(Encoded){0});
}

static void print_number(Printer *p, Encoded a) {
    Encoded type;
    int64_t value = take_number(p->b, &a.fields, &type);
    if (is(a, FLOAT) && (is(type, F32) || is(type, F64)))
        text_printf(&p->text, "%.17e : ", bits_as_real(is(type, F32) ? XJ_F32 : XJ_F64, value));
    else
        text_printf(&p->text, is(a, FLOAT) ? "0x%llX : " : "%lld : ", (long long)value);
    print_type(p, type);
}

enum { MAX_LIST = 4 * XJ_MAX_RANK };

/* The element type of a tensor, and its size if that is at most MAX_LIST, or else -1. */
static Encoded element_of(const Bytecode *b, Encoded type, int *count) {
    *count = is(type, TENSOR) ? 1 : -1;
    if (*count < 0) return (Encoded){0};
    for (int rank = take_count(&type.fields); rank--;) {
        uint64_t extent = take_signed(&type.fields);
        if (*count < 0 || extent > MAX_LIST || (*count *= (int)extent) > MAX_LIST) *count = -1;
    }
    return take_type(b, &type.fields);
}

/* Reads a short tensor of i64 or bool, which may hold one element for all. Returns their count, or -1. */
static int read_list(const Bytecode *b, Encoded a, int64_t list[MAX_LIST]) {
    int count;
    Encoded element = element_of(b, is(a, DENSE) ? take_type(b, &a.fields) : (Encoded){0}, &count);
    if (count < 0 || !(is(element, I64) || is(element, BOOL))) return -1;
    Cursor data = take_bytes(&a.fields, take_varint(&a.fields));
    int size = bytes_left(data), bits = is(element, I64) ? 64 : size == count ? 8 : 1;
    bool one_for_all = size == ceil_div(bits, 8) && (count * bits > 8 * size || !count);
    if (!one_for_all && size != ceil_div((int64_t)count * bits, 8)) bytecode_damaged();
    for (int i = 0; i < count; i++) {
        int bit = one_for_all ? 0 : i * bits;
        list[i] = (int64_t)take_fixed(&(Cursor){data.at + bit / 8, data.end}, (int)ceil_div(bits, 8));
        if (bits < 64) list[i] = list[i] >> bit % 8 & 1;
    }
    return count;
}

static void print_hex(Printer *p, Cursor data) {
    static const char hex[] = "0123456789ABCDEF";
    for (put(p, "\"0x"); bytes_left(data);) {
        char digits[1025], *next = digits;
        for (; bytes_left(data) && next < digits + sizeof digits - 1; data.at++) {
            *next++ = hex[*data.at >> 4];
            *next++ = hex[*data.at & 15];
        }
        *next = '\0';
        put(p, digits);
    }
    put(p, "\"");
}

/* Bools are packed in bits, and one byte of equal bits stands for any number of them. */
static void print_dense(Printer *p, Encoded a) {
    Encoded type = take_type(p->b, &a.fields);
    Cursor data = take_bytes(&a.fields, take_varint(&a.fields));
    put(p, "dense<");
    if (bytes_left(data) == 1 && *data.at % UINT8_MAX == 0 && is(element_of(p->b, type, &(int){0}), BOOL))
        put(p, *data.at ? "true" : "false");
    else
        print_hex(p, data);
    put(p, "> : ");
    print_type(p, type);
}

static void print_members(Printer *p, Cursor c, bool named) {
    nest(&p->depth);
    put(p, named ? "{" : "[");
    for (int count = take_count(&c); count--; put(p, count ? ", " : "")) {
        const char *key = named ? bytecode_string(p->b, take_attribute(p->b, &c), true) : "";
        bool is_bare = *key && !key[strspn(key, "abcdefghijklmnopqrstuvwxyz_.")];
        if (named) text_printf(&p->text, is_bare ? "%s = " : "\"%s\" = ", key);
        print_attribute(p, take_attribute(p->b, &c));
    }
    put(p, named ? "}" : "]");
    p->depth--;
}

/* What nothing reads, such as a sharding, is printed as `unit`. */
void print_attribute(Printer *p, Encoded a) {
    int64_t list[MAX_LIST];
    int count = read_list(p->b, a, list);
    if (count >= 0) {
        put(p, "array<i64");
        for (int i = 0; i < count; i++) text_printf(&p->text, "%c %lld", i ? ',' : ':', (long long)list[i]);
        return put(p, ">");
    }
    if (a.dialect == DIALECT_BUILTIN && a.code == BUILTIN_DICTIONARY) return print_members(p, a.fields, true);
    if (a.dialect != DIALECT_VHLO) return put(p, "unit");
    if (a.code < COUNT_OF(enumerations) && enumerations[a.code][0]) {
        const char *const *row = enumerations[a.code];
        const char *value = row[1 + take_index(&a.fields, COUNT_OF(*enumerations) - 1)];
        if (!value) bytecode_damaged();
        return text_printf(&p->text, "#stablehlo<%s %s>", row[0], value);
    }
    switch (a.code) {
    case ARRAY:
    case DICTIONARY: return print_members(p, a.fields, a.code == DICTIONARY);
    case BOOLEAN: return put(p, take_varint(&a.fields) ? "true" : "false");
    case FLOAT:
    case INTEGER: return print_number(p, a);
    case STRING: return text_printf(&p->text, "\"%s\"", bytecode_string(p->b, a, true));
    case DENSE: return print_dense(p, a);
    case TYPE: return print_type(p, take_type(p->b, &a.fields));
    default: return put(p, "unit");
    }
}

/* ---- Properties ---- */

/* An operation's attributes have no names in the bytecode, and come in this order. "-" is one that no
 * translation reads, as are any after the last. "#" is one of the nine that lay out a convolution. */
static const char *const property_names[][2] = {
    {"all_gather_v1|all_gather_v2", "all_gather_dim - replica_groups"},
    {"all_reduce_v1|all_reduce_v2|collective_broadcast_v1", "- replica_groups"},
    {"all_to_all_v1|all_to_all_v2", "- concat_dimension replica_groups split_count split_dimension"},
    {"batch_norm_grad_v1|batch_norm_inference_v1|batch_norm_training_v1", "epsilon feature_index"},
    {"broadcast_in_dim_v1|dynamic_broadcast_in_dim_v1", "broadcast_dimensions"},
    {"broadcast_v1", "broadcast_sizes"},
    {"call_v1", "callee"},
    {"cbrt_v2|cosine_v2|exponential_v2|exponential_minus_one_v2|log_v2|log_plus_one_v2|logistic_v2|rsqrt_v2|"
     "sine_v2|sqrt_v2|tan_v2|tanh_v2",
     ""},
    {"cholesky_v1", "lower"},
    {"collective_permute_v1", "- source_target_pairs"},
    {"compare_v1", "compare_type comparison_direction"},
    {"composite_v1|composite_v2", "composite_attributes decomposition name version"},
    {"concatenate_v1|get_dimension_size_v1|set_dimension_size_v1", "dimension"},
    {"constant_v1", "value"},
    {"convolution_v1", "batch_group_count feature_group_count # # # # # # lhs_dilation # # # padding "
                       "precision_config rhs_dilation window_reversal window_strides"},
    {"custom_call_v1|custom_call_v2",
     "- backend_config call_target_name called_computations has_side_effect"},
    {"dot_v1", "precision_config"},
    {"dot_general_v1", "lhs_batching_dimensions lhs_contracting_dimensions precision_config "
                       "rhs_batching_dimensions rhs_contracting_dimensions"},
    {"dot_general_v2", "algorithm - lhs_batching_dimensions - lhs_contracting_dimensions lhs_precision_type "
                       "num_primitive_operations precision_config rhs_batching_dimensions - "
                       "rhs_contracting_dimensions"},
    {"dynamic_iota_v1|iota_v1", "iota_dimension"},
    {"dynamic_slice_v1", "slice_sizes"},
    {"fft_v1", "fft_length fft_type"},
    {"func_v1", "arg_attrs - - sym_name"},
    {"gather_v1", "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims slice_sizes "
                  "start_index_map"},
    {"gather_v2", "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims "
                  "operand_batching_dims slice_sizes start_index_map start_indices_batching_dims"},
    {"get_tuple_element_v1", "index"},
    {"map_v1|reduce_v1|reverse_v1", "dimensions"},
    {"pad_v1", "edge_padding_high edge_padding_low interior_padding"},
    {"reduce_precision_v1", "exponent_bits mantissa_bits"},
    {"reduce_scatter_v1", "- replica_groups scatter_dimension"},
    {"reduce_window_v1", "base_dilations padding window_dilations window_dimensions window_strides"},
    {"rng_bit_generator_v1", "rng_algorithm"},
    {"rng_v1", "rng_distribution"},
    {"scatter_v1", "index_vector_dim indices_are_sorted inserted_window_dims scatter_dims_to_operand_dims "
                   "unique_indices update_window_dims"},
    {"scatter_v2", "index_vector_dim indices_are_sorted input_batching_dims inserted_window_dims "
                   "scatter_dims_to_operand_dims scatter_indices_batching_dims unique_indices "
                   "update_window_dims"},
    {"select_and_scatter_v1", "padding window_dimensions window_strides"},
    {"slice_v1", "limit_indices start_indices strides"},
    {"sort_v1", "dimension is_stable"},
    {"transpose_v1", "permutation"},
    {"triangular_solve_v1", "left_side lower transpose_a unit_diagonal"},
};

static const char *names_of(const Printer *p, const char *operation) {
    for (int i = 0; i < COUNT_OF(property_names); i++)
        if (name_is(operation, property_names[i][0])) return property_names[i][1];
    fail(XJ_UNSUPPORTED, "the operation %s, of %.40s, is not supported", operation, p->b->producer);
}

/* Such as [b, 0, 1, f], from the axes of the two letters and the list of the others. */
static void print_layout(Printer *p, const Encoded parts[3], const char *letters) {
    int64_t spatial[MAX_LIST];
    int count = read_list(p->b, parts[2], spatial);
    put(p, "[");
    for (int axis = 0; axis < count + 2; axis++) {
        for (int i = 0; i < 2; i++)
            if (integer_of(p->b, parts[i]) == axis) text_printf(&p->text, "%c", letters[i]);
        for (int i = 0; i < count; i++)
            if (spatial[i] == axis) text_printf(&p->text, "%d", i);
        put(p, axis <= count ? ", " : "");
    }
    put(p, "]");
}

void print_properties(Printer *p, const char *operation, Cursor c) {
    Encoded layout[9];
    int laid_out = 0, printed = 0;
    put(p, " <{");
    for (const char *names = names_of(p, operation); *names; names += strspn(names, " ")) {
        Word name = {names, (int)strcspn(names, " ")};
        names += name.length;
        Encoded a = take_attribute(p->b, &c);
        if (*name.start == '#') layout[laid_out++] = a;
        if (word_is(name, "-|#") ||
            (is(a, TYPE) && is(take_type(p->b, &(Cursor){a.fields.at, a.fields.end}), NO_TYPE)))
            continue;
        text_printf(&p->text, "%s%.*s = %s", printed++ ? ", " : "", name.length, name.start,
                    word_is(name, "callee|decomposition") ? "@" : "");
        (word_is(name, "value") && is(a, DENSE) ? print_dense : print_attribute)(p, a);
    }
    for (size_t i = 0; (int)i < laid_out / 3; i++) {
        put(p, (const char *[]){", dimension_numbers = #stablehlo.conv<", "x", "->"}[i]);
        print_layout(p, layout + 3 * i, i == 1 ? "io" : "bf");
    }
    put(p, laid_out ? ">}>" : "}>");
}

void report_donations(const Bytecode *b, Cursor properties, const xj_load_options *options) {
    Encoded parameters = take_attribute(b, &properties);
    for (int skipped = 0; skipped < 2; skipped++) take_varint(&properties);
    if (strcmp(bytecode_string(b, take_attribute(b, &properties), false), "main") != 0) return;
    for (int input = 0, count = take_count(&parameters.fields); input < count; input++) {
        Cursor members = take_attribute(b, &parameters.fields).fields;
        for (int left = take_count(&members); left--;) {
            const char *key = bytecode_string(b, take_attribute(b, &members), false);
            Encoded value = take_attribute(b, &members);
            if (!strcmp(key, "tf.aliasing_output"))
                options->donate(input, (int)integer_of(b, value), options->user);
        }
    }
}
