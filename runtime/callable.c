/* Calls with arrays of any shape: a bounded table of programs, and padding to buckets. */
#include "runtime/callable.h"
#include "runtime/files/host.h"

#include <string.h>

enum { DEFAULT_PROGRAMS = 32 };

typedef struct {
    xj_callable *f;
    Arena *arena;
    const char *const *names;
    xj_array *const *arrays;
    int count;
    int64_t *true_sizes;
    Signature signature;
} Invocation;

/* ---- Life ---- */

static void entry_free(Entry *entry) {
    xj_program_free(entry->program);
    arena_free(entry->arena);
}

static void close_device(void *device) { xj_device_close(device); }

xj_callable *callable_new(Arena *arena, xj_device *device, const xj_callable_options *options) {
    xj_callable *f = NEW(arena, xj_callable, 1);
    *f = (xj_callable){arena, device, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    fail_unless_ok(SIZED_READ(xj_callable_options, &f->options, options));
    if (f->options.max_programs <= 0) f->options.max_programs = DEFAULT_PROGRAMS;
    if (device) device->references++;
    arena_defer(arena, close_device, device);
    return f;
}

void xj_callable_free(xj_callable *f) {
    for (Entry *entry = f ? f->entries : NULL, *next; entry; entry = next) {
        next = entry->next;
        entry_free(entry);
    }
    if (f) arena_free(f->arena);
}

void callable_name_outputs(xj_callable *f, const Plan *plan) {
    for (int i = f->output_names.count; i < plan->outputs.count; i++)
        PUSH(f->arena, f->output_names, arena_printf(f->arena, "%s", plan->outputs.at[i].name));
}

const char *xj_callable_output_name(xj_callable *f, int index) {
    if (!f) return NULL;
    pthread_mutex_lock(&f->lock);
    const char *name = index >= 0 && index < f->output_names.count ? f->output_names.at[index] : NULL;
    pthread_mutex_unlock(&f->lock);
    return name;
}

xj_status xj_callable_get_info(xj_callable *f, xj_callable_info *given) {
    if (!f || !given) return NULL_ARGUMENT("the callable or its info");
    pthread_mutex_lock(&f->lock);
    xj_callable_info info = {sizeof info, f->compiles, .output_count = f->output_names.count};
    for (const Entry *entry = f->entries; entry; entry = entry->next) info.programs++;
    pthread_mutex_unlock(&f->lock);
    return SIZED_WRITE(xj_callable_info, given, &info);
}

/* ---- Signatures ---- */

static int find_argument(const Invocation *call, const char *name) {
    int i = call->count;
    while (i-- && strcmp(call->names[i], name) != 0) continue;
    return i;
}

static int64_t true_size(const Invocation *call, const Dimension *dimension) {
    const PaddedAxis *first = NULL;
    int64_t size = 0;
    FOR_EACH(padded, dimension->axes) {
        int given = find_argument(call, padded->input);
        const Shape *shape = given >= 0 ? &call->arrays[given]->type.shape
                                        : inputs_shape(call->f->options.inputs, padded->input);
        if (!shape) continue;
        if (padded->axis >= shape->rank)
            fail(XJ_INVALID_ARGUMENT, "the input '%s' has %d axes, so '%s' cannot be its axis %d",
                 padded->input, shape->rank, dimension->name, padded->axis);
        if (first && shape->dims[padded->axis] != size)
            fail(XJ_INVALID_ARGUMENT, "the dimension '%s' is %ld in the input '%s', but %ld in '%s'",
                 dimension->name, size, first->input, shape->dims[padded->axis], padded->input);
        first = padded;
        size = shape->dims[padded->axis];
    }
    if (!first) fail(XJ_INVALID_ARGUMENT, "no input that has the dimension '%s' is given", dimension->name);
    return size;
}

static int64_t bucket_for(const Dimension *dimension, int64_t size) {
    FOR_EACH(bucket, dimension->sizes)
        if (*bucket >= size) return *bucket;
    fail(XJ_INVALID_ARGUMENT,
         "the dimension '%s' is %ld, and its largest bucket is %ld: shorten the input, or add a bucket",
         dimension->name, size, dimension->sizes.at[dimension->sizes.count - 1]);
}

Type padded_type(const xj_callable *f, const char *input, Type type, const int64_t *sizes) {
    FOR_EACH(dimension, f->dimensions)
        FOR_EACH(padded, dimension->axes)
            if (padded->axis < type.shape.rank && !strcmp(padded->input, input))
                type.shape.dims[padded->axis] = sizes[dimension - f->dimensions.at];
    return type;
}

/* Makes the signature, and returns its digest. */
static Digest sign(Invocation *call) {
    const xj_callable *f = call->f;
    int64_t *sizes = NEW(call->arena, int64_t, f->dimensions.count);
    call->true_sizes = NEW(call->arena, int64_t, f->dimensions.count);
    call->signature.sizes = sizes;
    for (int i = 0; i < call->count; i++)
        if (!call->names[i] || !call->arrays[i])
            fail(XJ_INVALID_ARGUMENT, "xj_callable_call: input %d or its name is NULL", i);
    for (int i = 0; i < f->dimensions.count; i++)
        sizes[i] =
            bucket_for(&f->dimensions.at[i], call->true_sizes[i] = true_size(call, &f->dimensions.at[i]));

    Text key = {.arena = call->arena};
    text_append(&key, sizes, f->dimensions.count * sizeof *sizes);
    for (int i = 0; i < call->count; i++) {
        const xj_array *array = call->arrays[i];
        Argument a = {call->names[i], padded_type(f, call->names[i], array->type, sizes),
                      .strides = array->strides};
        /* An array that has buckets is copied at every size, so that one program serves its bucket. */
        bool has_buckets = false;
        FOR_EACH(dimension, f->dimensions)
            FOR_EACH(padded, dimension->axes) has_buckets |= !strcmp(padded->input, a.name);
        a.is_view = array->strided && !has_buckets && f->can_view && f->can_view(&a.type.shape, &a.strides);
        PUSH(call->arena, call->signature.arguments, a);
        text_append(&key, a.name, strlen(a.name) + 1);
        text_append(&key, (int[]){a.type.dtype, a.type.shape.rank, a.is_view}, 3 * sizeof(int));
        text_append(&key, a.type.shape.dims, a.type.shape.rank * sizeof(int64_t));
        text_append(&key, a.strides.dims, a.is_view ? a.type.shape.rank * sizeof(int64_t) : 0);
    }
    return digest(key.at, key.length);
}

/* ---- The table ---- */

static xj_array *shared_array(xj_callable *f, const PlanPort *port) {
    const Shape *given = inputs_shape(f->options.inputs, port->name);
    if (!given && !inputs_are_random(f->options.inputs))
        fail(XJ_INVALID_ARGUMENT, "the input '%s' (%s) is not given", port->name,
             type_text(port->type.dtype, &port->type.shape).at);
    Type type = {port->type.dtype, given ? *given : port->type.shape};
    Phrase type_name = type_text(type.dtype, &type.shape);
    Digest key[] = {digest(port->name, strlen(port->name)), digest(type_name.at, strlen(type_name.at))};
    xj_array **known = (xj_array **)map_slot(f->arena, &f->shared, key, sizeof key);
    if (*known) return *known;
    xj_array **slot = array_slots(f->arena, 1);
    *slot = inputs_read(f->options.inputs, f->device, port->name, type);
    return *known = *slot;
}

/* Finds where each of the program's inputs comes from. The lock is held. */
static void connect_inputs(const Invocation *call, Entry *entry) {
    xj_callable *f = call->f;
    const Plan *plan = entry->program->plan;
    entry->sources = NEW(entry->arena, int, plan->inputs.count);
    entry->shared = NEW(entry->arena, xj_array *, plan->inputs.count);
    for (int i = 0; !f->can_view && i < call->count; i++)
        if (xj_program_input_index(entry->program, call->names[i]) < 0)
            fail(XJ_INVALID_ARGUMENT, "the program has no input '%s'", call->names[i]);
    for (int i = 0; i < plan->inputs.count; i++) {
        const PlanPort *port = &plan->inputs.at[i];
        entry->sources[i] = find_argument(call, port->name);
        bool is_known = entry->sources[i] >= 0;
        for (int d = 0; !is_known && d < f->dimensions.count; d++)
            if ((is_known = !strcmp(port->name, true_size_name(&f->dimensions.at[d]).at)))
                entry->sources[i] = -1 - d;
        if (!is_known) entry->shared[i] = shared_array(f, port);
    }
    callable_name_outputs(f, plan);
}

/* Takes the entry out of the list, if it is there. */
static Entry *unlink_entry(xj_callable *f, Digest key) {
    Entry **link = &f->entries;
    while (*link && memcmp(&(*link)->key, &key, sizeof key) != 0) link = &(*link)->next;
    Entry *entry = *link;
    if (entry) *link = entry->next;
    return entry;
}

/* The first thread to want a signature compiles it, without the lock, and the others wait. If that fails,
 * each tries in turn, and so gets the message. */
static xj_status hold_entry(const Invocation *call, Digest key, Entry *fresh, Entry **held) {
    xj_callable *f = call->f;
    pthread_mutex_lock(&f->lock);
    for (;; pthread_cond_wait(&f->changed, &f->lock)) {
        *held = unlink_entry(f, key) ?: fresh;
        (*held)->next = f->entries;
        f->entries = *held;
        if (*held == fresh || (*held)->is_ready) break;
    }
    (*held)->users++;
    pthread_mutex_unlock(&f->lock);
    if (*held != fresh) return XJ_OK;

    xj_status status;
    TRY(status) f->make(f, &call->signature, fresh);
    pthread_mutex_lock(&f->lock);
    if (!status) {
        TRY(status) connect_inputs(call, fresh);
    }
    fresh->is_ready = !status;
    f->compiles += !status;
    if (status) unlink_entry(f, key);
    pthread_cond_broadcast(&f->changed);
    pthread_mutex_unlock(&f->lock);
    return status;
}

/* Then frees those past the bound that no call is using. */
static void release_entry(xj_callable *f, Entry *entry) {
    Entry *dropped = NULL;
    pthread_mutex_lock(&f->lock);
    entry->users--;
    int count = 0;
    for (Entry **link = &f->entries; (entry = *link);) {
        if (++count <= f->options.max_programs || entry->users) {
            link = &entry->next;
            continue;
        }
        *link = entry->next;
        entry->next = dropped;
        dropped = entry;
    }
    pthread_mutex_unlock(&f->lock);
    for (; (entry = dropped); entry_free(entry)) dropped = entry->next;
}

/* ---- Calls ---- */

/* The array for one of the program's inputs. If it must be made, that is in `own`. */
static xj_array *input_array(const Invocation *call, const Entry *entry, int input, xj_array **own) {
    const xj_callable *f = call->f;
    const PlanPort *port = &entry->program->plan->inputs.at[input];
    int source = entry->sources[input];
    xj_array *array = entry->shared[input] ?: source >= 0 ? call->arrays[source] : NULL;
    if (!array) {
        Bits size[2] = {bits_convert(call->true_sizes[-1 - source], XJ_I64, port->type.dtype)};
        fail_unless_ok(xj_array_from_host(f->device, port->type.dtype, XJ_SCALAR_SHAPE, size, own));
        return *own;
    }
    fail_unless_ok(array_check_device(array, f->device, "input", port->name));
    if (source >= 0 && call->signature.arguments.at[source].is_view) {
        Footprint span = footprint_of(&array->type.shape, &array->strides);
        char *first = (char *)array->data + span.first * dtype_bytes(array->type.dtype);
        fail_unless_ok(xj_array_wrap(f->device, array->type.dtype, XJ_SHAPE(span.count), first, NULL, own));
        return *own;
    }
    if (!f->dimensions.count) return array;
    Type type = padded_type(f, port->name, array->type, call->signature.sizes);
    if (shape_equal(&type.shape, &array->type.shape)) return array;
    fail_unless_ok(xj_array_new(f->device, type.dtype, type.shape, own));
    fail_unless_ok(copy_view(f->device, view_of(*own), view_of(array), array->type));
    return *own;
}

static Type trimmed_type(const Invocation *call, const Entry *entry, int output) {
    Type type = entry->program->plan->outputs.at[output].type;
    FOR_EACH(trim, entry->trims)
        if (trim->output == output)
            type.shape.dims[trim->axis] = MIN(type.shape.dims[trim->axis], call->true_sizes[trim->dimension]);
    return type;
}

static int *choose_outputs(Arena *arena, const xj_program *program, const char *const *names, int count) {
    int *chosen = NEW(arena, int, count);
    if (!names && count != xj_program_output_count(program))
        fail(XJ_INVALID_ARGUMENT,
             "the callable has %d outputs, but there is room for %d: make room for all, or name those that "
             "are wanted",
             xj_program_output_count(program), count);
    for (int i = 0; i < count; i++) {
        chosen[i] = names ? xj_program_output_index(program, names[i]) : i;
        if (chosen[i] < 0) fail(XJ_INVALID_ARGUMENT, "the callable has no output '%s'", names[i] ?: "");
        for (int earlier = 0; names && earlier < i; earlier++)
            if (chosen[earlier] == chosen[i])
                fail(XJ_INVALID_ARGUMENT, "the output '%s' is named twice", names[i]);
    }
    return chosen;
}

static void run_entry(const Invocation *call, const Entry *entry, const char *const *names,
                      xj_array **outputs, int count) {
    xj_device *device = call->f->device;
    const Plan *plan = entry->program->plan;
    xj_array **own = array_slots(call->arena, plan->inputs.count),
             **inputs = NEW(call->arena, xj_array *, plan->inputs.count);
    for (int i = 0; i < plan->inputs.count; i++) inputs[i] = input_array(call, entry, i, &own[i]);

    const int *chosen = choose_outputs(call->arena, entry->program, names, count);
    xj_array **results = array_slots(call->arena, plan->outputs.count),
             **given = array_slots(call->arena, count);
    for (int i = 0; i < count; i++) {
        PlanPort port = {plan->outputs.at[chosen[i]].name, trimmed_type(call, entry, chosen[i])};
        if (outputs[i]) fail_unless_ok(array_check_output(outputs[i], device, &port));
        given[i] = array_hold(outputs[i]);
        if (type_equal(port.type, plan->outputs.at[chosen[i]].type))
            results[chosen[i]] = array_hold(outputs[i]);
        else if (!given[i])
            fail_unless_ok(xj_array_new(device, port.type.dtype, port.type.shape, &given[i]));
    }
    fail_unless_ok(xj_run(entry->program, inputs, plan->inputs.count, results, plan->outputs.count));
    for (int i = 0; i < count; i++) {
        xj_array *result = results[chosen[i]];
        if (!given[i]) given[i] = array_hold(result);
        if (given[i] != result)
            fail_unless_ok(copy_view(device, view_of(given[i]), view_of(result), given[i]->type));
    }
    for (int i = 0; i < count; i++) outputs[i] = outputs[i] ?: array_hold(given[i]);
}

static void invoke(Invocation *call, const char *const *names, xj_array **outputs, int count) {
    Digest key = sign(call);
    Entry *fresh = NULL, *entry = NULL;
    xj_status status;
    TRY_IN_KEPT_ARENA(status, arena) {
        fresh = arena_copy(arena, &(Entry){.key = key, .arena = arena}, sizeof *fresh);
    }
    fail_unless_ok(status);
    status = hold_entry(call, key, fresh, &entry);
    if (status || entry != fresh) entry_free(fresh);
    fail_unless_ok(status);
    TRY(status) run_entry(call, entry, names, outputs, count);
    release_entry(call->f, entry);
    fail_unless_ok(status);
}

xj_status xj_callable_call(xj_callable *callable, const char *const *input_names, xj_array *const *inputs,
                           int input_count, const char *const *output_names, xj_array **outputs,
                           int output_count) {
    if (!callable || !callable->device) return NULL_ARGUMENT("the callable or its device");
    if (input_count < 0 || output_count < 0 || (input_count && (!inputs || !input_names)) ||
        (output_count && !outputs))
        return set_error(XJ_INVALID_ARGUMENT, "xj_callable_call: a list is NULL, or its count is negative");
    xj_status status;
    TRY_IN_ARENA(status, arena) {
        invoke(&(Invocation){callable, arena, input_names, inputs, input_count}, output_names, outputs,
               output_count);
    }
    return status;
}
