/* Compiles JAX's programs, and runs them. */
#include "pjrt/plugin.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* The loaded executable, and the bare one that can be had from it. */
struct Executable {
    atomic_int references;
    Client *client;
    xj_program *program;
    int input_count, output_count;
    struct Donation {
        int input, output;
    } *donations;
    int donation_count;
    const char **memory_kinds; /* for each input, or each output */
    size_t *kind_lengths;
};

static void executable_release(Executable *e) {
    if (!e || --e->references) return;
    xj_program_free(e->program);
    free(e->donations);
    free((void *)e->memory_kinds);
    free(e->kind_lengths);
    free(e);
}

/* Without memory, the input is just not donated. */
static void note_donation(int input, int output, void *user) {
    Executable *e = user;
    struct Donation *more = reallocarray(e->donations, e->donation_count + 1, sizeof *more);
    if (more) (e->donations = more)[e->donation_count++] = (struct Donation){input, output};
}

/* A signal's handler can end a Python function before its first line. */
static const char *call_back(const xj_host_call *call, void *user) {
    const char *reason = "a signal ended it";
    ((const Client *)user)->call_python(call, &reason);
    return reason;
}

static Error *build(Executable *e, List code) {
    const Client *client = e->client;
    xj_binding callbacks = {"xla_ffi_python_cpu_callback", call_back, e->client};
    xj_load_options options = {sizeof options,
                               XJ_LANGUAGE_STABLEHLO,
                               "<StableHLO>",
                               .bindings = &callbacks,
                               .binding_count = client->call_python != NULL,
                               .donate = note_donation,
                               .user = e};
    xj_graph *graph = NULL;
    xj_status status = xj_graph_load_text(code.at, code.count, &options, &graph)
                           ?: (policy_file ? xj_policy_apply(policy_file, graph) : XJ_OK) ?: xj_compile(graph, client->device, &client->policies, &e->program);
    xj_graph_free(graph);
    if (status) return error_of(status);
    e->input_count = xj_program_input_count(e->program);
    e->output_count = xj_program_output_count(e->program);
    int count = e->input_count + e->output_count + 1;
    e->memory_kinds = (const char **)calloc(count, sizeof *e->memory_kinds);
    e->kind_lengths = calloc(count, sizeof *e->kind_lengths);
    if (!e->memory_kinds || !e->kind_lengths) return no_memory();
    while (count--) e->kind_lengths[count] = strlen(e->memory_kinds[count] = "device");
    return NULL;
}

static Error *compile(CompileArgs *args) {
    Executable *e = malloc(sizeof *e);
    if (!e) return no_memory();
    *e = (Executable){1, args->client};
    Error *error = build(e, args->program->code);
    if (error) executable_release(e);
    args->executable = error ? NULL : e;
    return error;
}

/* ---- Running ---- */

static void take_donations(const ExecuteArgs *args, xj_array **outputs) {
    const Executable *e = args->executable;
    for (const struct Donation *d = e->donations; d < e->donations + e->donation_count; d++) {
        bool allowed = d->input < e->input_count && (unsigned)d->output < (unsigned)e->output_count;
        for (size_t i = 0; i < args->options->kept_count; i++) allowed &= args->options->kept[i] != d->input;
        if (allowed && !outputs[d->output]) outputs[d->output] = buffer_donate(args->inputs[0][d->input]);
    }
}

/* An interrupted run gives buffers with no arrays, and no error: Python is about to raise its own. */
static Error *run_held(const ExecuteArgs *args, xj_array **arrays) {
    const Executable *e = args->executable;
    xj_array **outputs = arrays + e->input_count;
    Buffer **results = e->output_count ? args->outputs[0] : NULL;
    bool made = true;
    for (int i = 0; i < e->input_count; i++) arrays[i] = args->inputs[0][i]->array;
    for (int i = 0; i < e->output_count; i++) {
        results[i] = buffer_new(e->client, xj_program_output_dtype(e->program, i),
                                xj_program_output_shape(e->program, i));
        made &= results[i] != NULL;
    }
    if (made) take_donations(args, outputs);
    xj_status status = made ? run_interruptibly(e->client, e->program, arrays, outputs) : XJ_OK;
    Error *error = made ? error_of(status == XJ_INTERRUPTED ? XJ_OK : status) : no_memory();
    for (int i = 0; i < e->output_count; i++) {
        if (status) xj_array_free(outputs[i]);
        if (error)
            free(results[i]);
        else if (!status)
            results[i]->array = outputs[i];
    }
    return error;
}

static Error *execute(ExecuteArgs *args) {
    const Executable *e = args->executable;
    if (args->device_count != 1 || args->input_count != (size_t)e->input_count)
        return error_new(CODE_INVALID_ARGUMENT, "a run takes one device, and a buffer for each input");
    xj_array **arrays = (xj_array **)calloc(e->input_count + e->output_count + 1, sizeof(xj_array *));
    Error *error = arrays ? NULL : no_memory();
    int held = 0;
    while (!error && held < e->input_count) held += !(error = buffer_hold(args->inputs[0][held]));
    if (!error) error = run_held(args, arrays);
    while (held--) buffer_release(args->inputs[0][held]);
    free((void *)arrays);
    if (args->done) args->done[0] = event_of(NULL);
    return error;
}

/* ---- Describing ---- */

static Error *memory_kinds(MemoryKindsArgs *args, int count) {
    const Executable *e = args->executable;
    *args = (MemoryKindsArgs){args->header, args->executable, count, e->memory_kinds, e->kind_lengths};
    return NULL;
}

static Error *input_kinds(MemoryKindsArgs *args) { return memory_kinds(args, args->executable->input_count); }
static Error *output_kinds(MemoryKindsArgs *args) {
    return memory_kinds(args, args->executable->output_count);
}

/* A protocol buffer: one replica, one computation, and device 0. */
static Error *device_assignment(LoanArgs *args) {
    static const char bytes[] = {0x08, 1, 0x10, 1, 0x1A, 3, 0x0A, 1, 0};
    *args = (LoanArgs){args->header, args->self, {bytes, sizeof bytes}, NULL, (Function)do_nothing};
    return NULL;
}

static const int first_replica_and_partition[2] = {0, 0};

ANSWER(destroy, Executable, executable_release(self))
ANSWER(share, Executable, self->references++; query->object = self)
ANSWER(name, Executable, query->list = ((List){"main", strlen("main")}))
ANSWER(one, Executable, query->count = 1)
ANSWER(is_deleted, Executable, query->flag = false)
ANSWER(output_count, Executable, query->count = self->output_count)
ANSWER(devices, Executable, query->list = ((List){(void *)&self->client->self, 1}))
ANSWER(logical_ids, Executable, query->list = ((List){first_replica_and_partition, 1}))

void serve_executables(Api *api) {
    SERVE(CLIENT_COMPILE, compile);
    SERVE(LOADED_EXECUTE, execute);
    SERVE(LOADED_DESTROY, destroy);
    SERVE(LOADED_EXECUTABLE, share);
    SERVE(LOADED_IS_DELETED, is_deleted);
    SERVE(LOADED_DEVICES, devices);
    SERVE(LOADED_LOGICAL_IDS, logical_ids);
    SERVE(LOADED_DEVICE_ASSIGNMENT, device_assignment);
    SERVE(EXECUTABLE_DESTROY, destroy);
    SERVE(EXECUTABLE_NAME, name);
    SERVE(EXECUTABLE_REPLICAS, one);
    SERVE(EXECUTABLE_PARTITIONS, one);
    SERVE(EXECUTABLE_OUTPUTS, output_count);
    SERVE(EXECUTABLE_PARAMETER_MEMORY_KINDS, input_kinds);
    SERVE(EXECUTABLE_OUTPUT_MEMORY_KINDS, output_kinds);
}
