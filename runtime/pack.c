/* One walk both packs and unpacks. Files of every release must open, so a field is only ever added, under a
 * new version; and the numbers of homes, accesses and kinds of step are part of the format. */
#include "runtime/pack.h"

#include <string.h>

enum { VERSION = 1, BULK_ALIGNMENT = 64 };
static const char magic[8] = XJ_SAVED_MAGIC;

typedef struct {
    char magic[8];
    uint64_t version, bytes;
    Digest checksum; /* of all that follows */
} Header;

typedef struct {
    Text packed;
    const char *start, *next, *end; /* NULL when packing */
    const char *name;
} Archive;

static void need(const Archive *a, bool holds) {
    if (!holds) fail(XJ_INVALID_FILE, "%s is damaged: copy or compile it again", a->name);
}

static const void *take(Archive *a, uint64_t bytes) {
    need(a, bytes <= (uint64_t)(a->end - a->next));
    a->next += bytes;
    return a->next - bytes;
}

/* LEB128. It may be at most `most`. */
static uint64_t move_number(Archive *a, uint64_t number, uint64_t most) {
    if (!a->next) {
        uint8_t bytes[10], *last = bytes;
        for (uint64_t rest = number; *last = rest & 0x7f, rest >>= 7;) *last++ |= 0x80;
        text_append(&a->packed, bytes, last + 1 - bytes);
        return number;
    }
    uint8_t byte = 0x80;
    number = 0;
    for (int shift = 0; byte & 0x80; shift += 7) {
        need(a, shift < 64);
        byte = *(const uint8_t *)take(a, 1);
        number |= (uint64_t)(byte & 0x7f) << shift;
    }
    need(a, number <= most);
    return number;
}

#define UP_TO(a, field, most) ((field) = (__typeof__(field))move_number(a, field, most))
#define BELOW(a, field, count) (need(a, (count) > 0), UP_TO(a, field, (count) - 1))
#define MOVE(a, field) UP_TO(a, field, sizeof(field) == 8 ? INT64_MAX : sizeof(field) == 4 ? INT32_MAX : 1)
#define MOVE_SIGNED(a, field) UP_TO(a, field, UINT64_MAX)

static void *move_list(Archive *a, void *items, int *count, size_t size) {
    UP_TO(a, *count, a->next ? (uint64_t)MIN(a->end - a->next, INT32_MAX) : 0);
    return a->next ? arena_alloc(a->packed.arena, *count, size) : items;
}

/* Moves a vector's count, and then points `item` at each element. */
#define MOVE_EACH(a, item, vec)                                        \
    (vec).at = move_list(a, (vec).at, &(vec).count, sizeof *(vec).at); \
    FOR_EACH(item, vec)

/* Its length counts a final NUL, and is 0 for NULL. */
static const char *move_text(Archive *a, const char *text, size_t *bytes) {
    MOVE(a, *bytes);
    if (!a->next && *bytes) text_append(&a->packed, text, *bytes);
    if (!a->next || !*bytes) return text;
    text = arena_copy(a->packed.arena, take(a, *bytes), *bytes);
    need(a, !text[*bytes - 1]);
    return text;
}

static const char *move_string(Archive *a, const char *string) {
    return move_text(a, string, &(size_t){string ? strlen(string) + 1 : 0});
}

static const char *move_name(Archive *a, const char *name) { return move_string(a, name) ?: ""; }

static void move_bulk(Archive *a, Bytes *bytes) {
    static const char padding[BULK_ALIGNMENT];
    MOVE(a, bytes->count);
    if (a->next) {
        take(a, -(size_t)(a->next - a->start) % BULK_ALIGNMENT);
        bytes->at = take(a, bytes->count);
        return;
    }
    text_append(&a->packed, padding, -a->packed.length % BULK_ALIGNMENT);
    if (bytes->count) text_append(&a->packed, bytes->at, bytes->count);
}

static void move_type(Archive *a, Type *type) {
    UP_TO(a, type->dtype, UINT8_MAX), UP_TO(a, type->shape.rank, XJ_MAX_RANK);
    for (int i = 0; i < type->shape.rank; i++) MOVE(a, type->shape.dims[i]);
    need(a, !type_check(type->dtype, &type->shape));
}

/* ---- Plans ---- */

static void move_types(Archive *a, const Type **types, int *count) {
    Type *list = move_list(a, (void *)*types, count, sizeof *list);
    for (int i = 0; i < *count; i++) move_type(a, &list[i]);
    *types = list;
}

static void move_call(Archive *a, Call *call) {
    Arena *arena = a->packed.arena;
    Attrs *attrs = arena_copy(arena, call->attrs ?: &(Attrs){0}, sizeof *attrs);
    call->op = op_named(move_name(a, op_info[call->op].name));
    need(a, op_class(call->op) == CLASS_LINALG || op_class(call->op) == CLASS_CALL);
    attrs->combine = combine_named(move_name(a, attrs->combine ? combine_name(attrs->combine) : NULL));
    MOVE(a, attrs->length), MOVE(a, attrs->lower), MOVE(a, attrs->unit_diagonal), MOVE(a, attrs->complete),
        MOVE(a, attrs->vectors);
    move_types(a, &call->operands, &call->operand_count);
    move_types(a, &call->results, &call->result_count);
    call->attrs = attrs;
    if (call->op != OP_CUSTOM_CALL) return;
    struct CustomCall *custom = arena_copy(arena, attrs->custom ?: &(struct CustomCall){0}, sizeof *custom);
    custom->name = move_name(a, custom->name);
    custom->config = move_text(a, custom->config, &custom->config_bytes);
    attrs->custom = custom;
}

static void move_launch(Archive *a, const Plan *plan, Step *step) {
    BELOW(a, step->kernel, plan->kernels.count);
    MOVE(a, step->launch.tasks), MOVE(a, step->launch.threads), MOVE(a, step->launch.work),
        MOVE(a, step->launch.polls);
    MOVE_EACH(a, map, step->maps) {
        BELOW(a, map->parameter, step->buffers.count), UP_TO(a, map->element_bytes, 4),
            MOVE(a, map->box_lines), MOVE(a, map->offset);
        for (int i = 0; i < COUNT_OF(map->extents); i++) MOVE(a, map->extents[i]);
        for (int i = 0; i < COUNT_OF(map->strides); i++) MOVE(a, map->strides[i]);
    }
    need(a, step->maps.count <= MAX_TENSOR_MAPS && step->buffers.count <= MAX_KERNEL_BUFFERS);
}

/* What only reports read. */
static void move_notes(Archive *a, Step *step) {
    Launch *launch = &step->launch;
    launch->skeleton = move_name(a, launch->skeleton);
    launch->method = move_string(a, launch->method);
    MOVE_SIGNED(a, launch->flops), MOVE_SIGNED(a, launch->bytes), MOVE(a, step->origin.scope);
    launch->tensor_passes = (double)move_number(a, (uint64_t)(2 * launch->tensor_passes), INT32_MAX) / 2;
    MOVE_EACH(a, line, step->origin.lines) MOVE(a, *line);
}

static void move_step(Archive *a, const Plan *plan, Step *step) {
    UP_TO(a, step->kind, STEP_BRANCH);
    MOVE_EACH(a, use, step->buffers) {
        BELOW(a, use->buffer, plan->buffers.count), UP_TO(a, use->access, ACCESS_UPDATE);
    }
    UP_TO(a, step->end, plan->steps.count), UP_TO(a, step->middle, step->end), MOVE(a, step->trip_count);
    need(a, step->end > step - plan->steps.at);
    if (step->kind == STEP_LAUNCH) move_launch(a, plan, step);
    if (step->kind == STEP_CALL) move_call(a, &step->call);
    move_notes(a, step);
}

static void move_port(Archive *a, PlanPort *port) {
    port->name = move_name(a, port->name);
    move_type(a, &port->type);
    MOVE_SIGNED(a, port->time);
}

static Plan *move_plan(Archive *a, Plan *plan) {
    if (a->next) plan = NEW(a->packed.arena, Plan, 1);
    MOVE_EACH(a, port, plan->inputs) move_port(a, port);
    MOVE_EACH(a, port, plan->outputs) move_port(a, port);
    MOVE_EACH(a, pair, plan->overwrites) {
        BELOW(a, pair->output, plan->outputs.count), BELOW(a, pair->input, plan->inputs.count);
    }
    MOVE(a, plan->scratch_bytes), MOVE(a, plan->counter_bytes);
    move_bulk(a, &plan->constants);
    MOVE_EACH(a, buffer, plan->buffers) {
        UP_TO(a, buffer->home, HOME_WEIGHTS), MOVE(a, buffer->at), MOVE(a, buffer->bytes);
    }
    MOVE_EACH(a, kernel, plan->kernels) {
        UP_TO(a, kernel->scratch_bytes, INT32_MAX), MOVE(a, kernel->bounds_registers);
        move_bulk(a, &kernel->code);
    }
    MOVE_EACH(a, step, plan->steps) move_step(a, plan, step);
    return plan;
}

static Archive reading(Arena *arena, Bytes packed, const char *name) {
    return (Archive){{.arena = arena}, packed.at, packed.at, (const char *)packed.at + packed.count, name};
}

Bytes plan_pack(Arena *arena, Plan *plan) {
    Archive archive = {.packed.arena = arena, .name = "a plan"};
    move_plan(&archive, plan);
    return (Bytes){archive.packed.at, archive.packed.length};
}

Plan *plan_unpack(Arena *arena, Bytes packed) {
    return move_plan((Archive[]){reading(arena, packed, "a plan")}, NULL);
}

/* ---- Saved programs ---- */

static void move_variant(Archive *a, const Bundle *bundle, Variant *v) {
    Target *t = &v->target;
    MOVE(a, t->gpu), MOVE(a, t->level), MOVE(a, t->fma), MOVE(a, t->bf16_pairs), MOVE(a, t->amx),
        MOVE(a, t->sm), MOVE(a, t->ptx), MOVE(a, t->sm_90a);
    MOVE_EACH(a, size, v->sizes) MOVE(a, *size);
    need(a, v->sizes.count == bundle->dimensions.count && t->level <= MAX_X86_LEVEL);
    v->plan = move_plan(a, v->plan);
    FOR_EACH(kernel, v->plan->kernels)
        need(a, !t->gpu || (kernel->code.count && !((const char *)kernel->code.at)[kernel->code.count - 1]));
    MOVE_EACH(a, trim, v->trims) {
        BELOW(a, trim->output, v->plan->outputs.count);
        BELOW(a, trim->axis, v->plan->outputs.at[trim->output].type.shape.rank);
        BELOW(a, trim->dimension, bundle->dimensions.count);
    }
}

static void move_bundle(Archive *a, Bundle *bundle) {
    MOVE_EACH(a, dimension, bundle->dimensions) {
        dimension->name = move_name(a, dimension->name);
        MOVE_EACH(a, size, dimension->sizes) MOVE(a, *size);
        MOVE_EACH(a, padded, dimension->axes) {
            padded->input = move_name(a, padded->input), BELOW(a, padded->axis, XJ_MAX_RANK);
        }
        need(a, dimension->sizes.count);
    }
    MOVE_EACH(a, variant, bundle->variants) move_variant(a, bundle, variant);
    move_bulk(a, &bundle->weights);
}

Bytes bundle_pack(Arena *arena, Bundle *bundle) {
    Archive archive = {.packed.arena = arena, .name = "a plan"};
    Header header = {XJ_SAVED_MAGIC, VERSION};
    text_append(&archive.packed, &header, sizeof header);
    move_bundle(&archive, bundle);
    header.bytes = archive.packed.length;
    header.checksum = digest(archive.packed.at + sizeof header, header.bytes - sizeof header);
    return (Bytes){memcpy(archive.packed.at, &header, sizeof header), header.bytes};
}

Bundle *bundle_unpack(Arena *arena, Bytes packed, const char *name) {
    if (packed.count < sizeof magic || memcmp(packed.at, magic, 5) != 0)
        fail(XJ_INVALID_FILE, "%s is not a saved program: make one with `xjit compile`", name);
    if (memcmp(packed.at, magic, sizeof magic) != 0)
        fail(XJ_INVALID_FILE, "%s was changed as if it were text: copy it again, as a binary file", name);
    Archive archive = reading(arena, packed, name);
    const Header *header = take(&archive, sizeof *header);
    if (header->version > VERSION)
        fail(XJ_VERSION_MISMATCH,
             "%s is of format version %lu, and this xjit reads up to %d: use a newer one, or compile it with "
             "this one",
             name, header->version, VERSION);
    if (packed.count < header->bytes)
        fail(XJ_INVALID_FILE, "%s is cut short, at %zu of its %lu bytes: copy it again", name, packed.count,
             header->bytes);
    need(&archive, header->version && header->bytes >= sizeof *header);
    archive.end = archive.start + header->bytes;
    Digest checksum = digest(archive.next, archive.end - archive.next);
    need(&archive, !memcmp(&checksum, &header->checksum, sizeof checksum));
    Bundle *bundle = NEW(arena, Bundle, 1);
    move_bundle(&archive, bundle);
    return bundle;
}
