/* A set of named files, arrays and numbers, and how each becomes an input of a program. */
#include "runtime/files/file.h"
#include "runtime/program.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { RANDOM_INTEGERS = 10, MAX_NAMED = 8 };

/* Where an offer's elements are: in a file's member, or else here. */
typedef struct {
    const xj_file *file;
    const Member *member;
    const void *elements;
    DType dtype;
    bool is_number;
} Given;

struct xj_inputs {
    Arena *arena;
    xj_inputs_options options;
    VEC(xj_offer) offers;
    VEC(Given) given; /* one for each offer */
    Map by_name[2];   /* an offer's index plus one, for the named and for the loose */
};

/* ---- Collecting ---- */

xj_status xj_inputs_new(const xj_inputs_options *options, xj_inputs **inputs) {
    if (!inputs) return NULL_ARGUMENT("the place for the inputs");
    *inputs = NULL;
    xj_status status;
    TRY_IN_KEPT_ARENA(status, arena) {
        xj_inputs *made = NEW(arena, xj_inputs, 1);
        made->arena = arena;
        fail_unless_ok(SIZED_READ(xj_inputs_options, &made->options, options));
        *inputs = made;
    }
    return status;
}

void xj_inputs_free(xj_inputs *inputs) {
    if (inputs) arena_free(inputs->arena);
}

static void add(xj_inputs *inputs, xj_offer offer, Given given) {
    offer.name = arena_printf(inputs->arena, "%s", offer.name);
    int64_t *slot = map_slot(inputs->arena, &inputs->by_name[offer.loose], offer.name, strlen(offer.name));
    if (*slot && !offer.loose)
        fail(XJ_INVALID_ARGUMENT, "the input '%s' is given twice: leave one out", offer.name);
    if (*slot) { /* it matters only to a program that needs it */
        const char *refusal =
            arena_printf(inputs->arena, "is in both %s and %s: leave one out, or give it by name",
                         inputs->given.at[*slot - 1].file->path, given.file->path);
        inputs->offers.at[*slot - 1] =
            (xj_offer){offer.name, .loose = true, .archive = offer.archive, .refusal = refusal};
        return;
    }
    inputs->given.count = inputs->offers.count; /* they differ after running out of memory below */
    PUSH(inputs->arena, inputs->given, given);
    PUSH(inputs->arena, inputs->offers, offer);
    *slot = inputs->offers.count;
}

static void close_file(void *file) { xj_file_close(file); }

static const char *offer_name(Arena *arena, const char *name, const xj_file *file, const Member *member) {
    if (file->is_archive) return name ? arena_printf(arena, "%s.%s", name, member->name) : member->name;
    const char *base = basename(file->path);
    return name
               ?: arena_printf(arena, "%.*s", (int)((strrchr(base, '.') ?: strchr(base, '\0')) - base), base);
}

xj_status xj_inputs_add_file(xj_inputs *inputs, const char *name, const char *path) {
    xj_status status;
    TRY(status) {
        REQUIRE_ARGUMENT(inputs);
        xj_file *file = NULL;
        fail_unless_ok(xj_file_open(path, &file));
        arena_defer(inputs->arena, close_file, file);
        FOR_EACH(member, file->members) {
            xj_offer offer = {offer_name(inputs->arena, name, file, member),
                              member->type.dtype,
                              member->type.shape,
                              .loose = file->is_archive && !name,
                              .archive = file->path,
                              .refusal = member->refusal};
            add(inputs, offer, (Given){file, member, .dtype = offer.dtype});
        }
    }
    return status;
}

xj_status xj_inputs_add_array(xj_inputs *inputs, const char *name, const xj_array *array) {
    xj_status status;
    TRY(status) {
        REQUIRE_ARGUMENT(inputs), REQUIRE_ARGUMENT(name), REQUIRE_ARGUMENT(array);
        void *elements = NEW(inputs->arena, char, xj_array_bytes(array));
        fail_unless_ok(xj_array_to_host(array, elements, xj_array_bytes(array)));
        xj_offer offer = {name, xj_array_dtype(array), xj_array_shape(array)};
        add(inputs, offer, (Given){.elements = elements, .dtype = offer.dtype});
    }
    return status;
}

/* Returns the widest type of the number's kind. */
static DType parse_number(const char *number, Bits *bits) {
    *bits = strcasecmp(number, "true") == 0;
    if (*bits || strcasecmp(number, "false") == 0) return XJ_BOOL;
    char *end;
    errno = 0;
    *bits = *number == '-' ? (Bits)strtoll(number, &end, 10) : strtoull(number, &end, 10);
    if (end > number && !*end && !errno) return *number != '-' && *bits > INT64_MAX ? XJ_U64 : XJ_I64;
    *bits = bits_of_real(XJ_F64, strtod(number, &end));
    if (end == number || *end) fail(XJ_INVALID_ARGUMENT, "'%s' is not a number", number);
    return XJ_F64;
}

xj_status xj_inputs_add_number(xj_inputs *inputs, const char *name, const char *number) {
    xj_status status;
    TRY(status) {
        REQUIRE_ARGUMENT(inputs), REQUIRE_ARGUMENT(name), REQUIRE_ARGUMENT(number);
        Bits *bits = NEW(inputs->arena, Bits, 1);
        DType held = parse_number(number, bits), offered = held == XJ_F64 ? XJ_F32 : held;
        if (held == XJ_I64 && (int64_t)*bits == (int32_t)*bits) offered = XJ_I32;
        add(inputs, (xj_offer){name, offered}, (Given){.elements = bits, .dtype = held, .is_number = true});
    }
    return status;
}

xj_status xj_inputs_offer(const xj_inputs *inputs, xj_load_options *options) {
    if (!inputs || !options) return NULL_ARGUMENT("the set or the options");
    options->offers = inputs->offers.at;
    options->offer_count = inputs->offers.count;
    return XJ_OK;
}

/* ---- Binding ---- */

/* The offer's index, or -1. */
static int find_offer(const xj_inputs *inputs, const char *name) {
    if (!inputs) return -1;
    size_t length = strlen(name);
    int64_t found =
        map_get(&inputs->by_name[false], name, length) ?: map_get(&inputs->by_name[true], name, length);
    return (int)found - 1;
}

const char *inputs_drawn(Arena *arena, const xj_inputs *inputs, const xj_program *program) {
    Text names = {.arena = arena};
    for (int i = 0, count = 0; i < xj_program_input_count(program) && count <= MAX_NAMED; i++) {
        const char *name = xj_program_input_name(program, i);
        if (find_offer(inputs, name) >= 0) continue;
        text_printf(&names, "%s%s", count ? ", " : "", count < MAX_NAMED ? name : "...");
        count++;
    }
    return names.at;
}

/* SplitMix64. Any element can be had from its index, and no compiling is needed to make it. */
static uint64_t random_word(uint64_t stream, int64_t index) {
    uint64_t word = stream + (uint64_t)index * 0x9e3779b97f4a7c15;
    word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9;
    word = (word ^ word >> 27) * 0x94d049bb133111eb;
    return word ^ word >> 31;
}

static Bits random_element(DType dtype, uint64_t word) {
    if (!is_float(dtype)) return word % (dtype == XJ_BOOL ? 2 : RANDOM_INTEGERS);
    int digits = fraction_bits(dtype) + 1;
    return bits_of_real(dtype, (double)(word >> (64 - digits)) / (double)(UINT64_C(1) << digits));
}

static void draw(void *elements, Type type, const char *name, uint64_t seed) {
    uint64_t stream = random_word(digest(name, strlen(name)).low ^ seed, 1);
    int64_t count = shape_size(&type.shape) * dtype_parts(type.dtype);
    type.dtype = real_dtype(type.dtype);
    if (type.dtype == XJ_F32)
        for (int64_t i = 0; i < count; i++)
            ((float *)elements)[i] = (float)(int)(random_word(stream, i) >> 40) * 0x1p-24F;
    else
        for (int64_t i = 0; i < count; i++)
            bits_store(type.dtype, elements, i, random_element(type.dtype, random_word(stream, i)));
}

/* A long double holds every value of every type. */
static long double exact_value(DType dtype, const void *elements, int64_t index, int part) {
    Bits bits = element_part(dtype, elements, index, part);
    if (is_inexact(dtype)) return bits_as_real(dtype, bits);
    return is_signed(dtype) ? (long double)bits_as_int(dtype, bits) : (long double)bits;
}

static void convert_given(const xj_inputs *inputs, const Given *given, const void *from, void *to, Type type,
                          const char *name) {
    int64_t count = shape_size(&type.shape);
    convert_elements(to, type.dtype, from, given->dtype, count);
    if (inputs->options.cast || given->dtype == type.dtype) return;
    for (int64_t i = 0, parts = dtype_parts(given->dtype); i < count * parts; i++) {
        long double before = exact_value(given->dtype, from, i / parts, (int)(i % parts));
        long double after = exact_value(type.dtype, to, i / parts, (int)(i % parts));
        bool rounded_number = given->is_number && is_inexact(type.dtype) && isfinite(after);
        if (before == after || (isnan(before) && isnan(after)) || rounded_number) continue;
        fail(XJ_INVALID_ARGUMENT,
             "the input '%s' is declared %s but given as %s, and converting would change %.17Lg to %.17Lg; "
             "give it as %s, or allow this with --cast-inputs (in C, `cast`)",
             name, xj_dtype_name(type.dtype), xj_dtype_name(given->dtype), before, after,
             xj_dtype_name(type.dtype));
    }
}

static void bind_random(Arena *arena, const xj_inputs *inputs, const char *name, Type type, xj_device *device,
                        xj_array **slot) {
    if (inputs && !inputs->options.random)
        fail(XJ_INVALID_ARGUMENT, "the input '%s' (%s) is not given: pass -i %s=FILE, or --random-inputs",
             name, type_text(type.dtype, &type.shape).at, name);
    void *elements = array_begin_filling(arena, device, type, slot);
    draw(elements, type, name, inputs ? inputs->options.seed : 0);
    array_end_filling(*slot, elements);
}

static void bind_offer(Arena *arena, const xj_inputs *inputs, int index, Type type, xj_device *device,
                       xj_array **slot) {
    const xj_offer *offer = &inputs->offers.at[index];
    const Given *given = &inputs->given.at[index];
    if (offer->refusal) fail(XJ_UNSUPPORTED, "the input '%s' %s", offer->name, offer->refusal);
    if (!shape_equal(&offer->shape, &type.shape))
        fail(XJ_INVALID_ARGUMENT, "the input '%s' is declared %s but given as %s", offer->name,
             type_text(type.dtype, &type.shape).at, type_text(offer->dtype, &offer->shape).at);
    if (given->member && given->dtype == type.dtype) {
        member_read(arena, given->file, given->member, device, slot);
        return;
    }
    const void *from = given->elements;
    if (given->member) {
        void *decoded = NEW(arena, char, type_bytes(given->dtype, &type.shape));
        member_decode(arena, given->file, given->member, decoded);
        from = decoded;
    }
    void *elements = array_begin_filling(arena, device, type, slot);
    convert_given(inputs, given, from, elements, type, offer->name);
    array_end_filling(*slot, elements);
}

const Shape *inputs_shape(const xj_inputs *inputs, const char *name) {
    int offer = find_offer(inputs, name);
    return offer < 0 ? NULL : &inputs->offers.at[offer].shape;
}

bool inputs_are_random(const xj_inputs *inputs) { return inputs && inputs->options.random; }

xj_array *inputs_read(const xj_inputs *inputs, xj_device *device, const char *name, Type type) {
    xj_array *array = NULL;
    xj_status status;
    TRY_IN_ARENA(status, arena) {
        xj_array **slot = array_slots(arena, 1);
        int offer = find_offer(inputs, name);
        if (offer >= 0)
            bind_offer(arena, inputs, offer, type, device, slot);
        else
            bind_random(arena, inputs, name, type, device, slot);
        array = array_hold(*slot);
    }
    fail_unless_ok(status);
    return array;
}

xj_status xj_inputs_bind(const xj_inputs *inputs, const xj_program *program, xj_array **arrays, int count) {
    for (int i = 0; arrays && i < count; i++) arrays[i] = NULL;
    xj_status status;
    TRY_IN_ARENA(status, arena) {
        REQUIRE_ARGUMENT(program);
        if (count != xj_program_input_count(program) || (count && !arrays))
            fail(XJ_INVALID_ARGUMENT, "xj_inputs_bind: the program has %d inputs, and there is room for %d",
                 xj_program_input_count(program), arrays ? count : 0);
        xj_array **slots = array_slots(arena, count);
        for (int i = 0; i < count; i++)
            slots[i] = inputs_read(inputs, program->device, program->plan->inputs.at[i].name,
                                   program->plan->inputs.at[i].type);
        for (int i = 0; i < count; i++) arrays[i] = array_hold(slots[i]);
    }
    return status;
}
