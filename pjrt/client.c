/* Opens the device as the environment says, and describes it. */
#include "pjrt/plugin.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

xj_policy *policy_file;

/* A process compiles many programs, so only at its end is a rule known to be idle. */
static void check_policy_file(void) {
    if (xj_policy_check(policy_file)) fprintf(stderr, "xjit: warning: %s\n", xj_last_error());
}

static Error *read_policies(xj_compile_options *policies) {
    const char *name, *value;
    xj_status status = XJ_OK;
#define READ(variable, parse, member) \
    if (!status && (value = getenv(name = (variable))) && *value) status = parse(value, &policies->member)
    READ("XJIT_PRECISION", xj_precision_parse, precision);
    READ("XJIT_MATH", xj_math_parse, math);
    READ("XJIT_COMPUTE", xj_compute_parse, compute);
    READ("XJIT_FUSION", xj_fusion_parse, fusion);
#undef READ
    if ((value = getenv("XJIT_ROUNDING_SEED"))) policies->rounding_seed = strtoull(value, NULL, 10);
    if (!status && !policy_file && (value = getenv(name = "XJIT_POLICY")) && *value &&
        !(status = xj_policy_load(value, &policy_file)))
        atexit(check_policy_file);
    if (!status) return NULL;
    char message[512];
    snprintf(message, sizeof message, "%s: %s", name, xj_last_error());
    return error_new(CODE_INVALID_ARGUMENT, message);
}

/* Leaves a function's address at `place`. */
static void read_option(const CreateArgs *args, const char *name, void *place) {
    for (const NamedValue *option = args->options; option < args->options + args->option_count; option++)
        if (option->kind == VALUE_INTEGER && option->name_length == strlen(name) &&
            !memcmp(option->name, name, option->name_length))
            memcpy(place, &option->integer, sizeof option->integer);
}

static void client_free(Client *client) {
    xj_device_close(client->device);
    free(client);
}

static Error *create(CreateArgs *args) {
    Client *client = malloc(sizeof *client);
    if (!client) return no_memory();
    *client =
        (Client){.self = client, .info = XJ_INIT(xj_device_info), .policies = XJ_INIT(xj_compile_options)};
    Error *error = read_policies(&client->policies)
                       ?: error_of(xj_device_open(NULL, &client->device)
                                       ?: xj_device_get_info(client->device, &client->info));
    if (error) {
        client_free(client);
        return error;
    }
    read_option(args, "call_python", (void *)&client->call_python);
    read_option(args, "interruptible", (void *)&client->interruptible);
    client->on_host = strcmp(client->info.platform, "cuda") != 0;
    snprintf(client->version, sizeof client->version, "xjit %d.%d.%d", XJ_VERSION_MAJOR, XJ_VERSION_MINOR,
             XJ_VERSION_PATCH);
    snprintf(client->description, sizeof client->description, "XjitDevice(%s)", client->info.name);
    args->client = client;
    return NULL;
}

static Error *look_up(LookupArgs *args) {
    args->device = args->client;
    return args->id ? error_new(CODE_INVALID_ARGUMENT, "xjit has one device in a process, number 0") : NULL;
}

static Error *memory_stats(MemoryStatsArgs *args) {
    xj_device_info info = XJ_INIT(xj_device_info);
    xj_status status = xj_device_get_info(args->client->device, &info);
    *args = (MemoryStatsArgs){args->header,
                              args->client,
                              info.allocated_bytes,
                              .peak = {info.peak_bytes, true},
                              .limit = {info.total_bytes, true},
                              .pool = {info.allocated_bytes + info.cached_bytes, true}};
    return error_of(status);
}

static Error *no_attributes(LoanArgs *args) {
    *args = (LoanArgs){args->header, args->self, .give_back = (Function)do_nothing};
    return NULL;
}

static List text(const char *string) { return (List){string, strlen(string)}; }

ANSWER(destroy, Client, client_free(self))
ANSWER(platform_name, Client, query->list = text("xjit"))
ANSWER(platform_version, Client, query->list = text(self->version))
ANSWER(device_kind, Client, query->list = text(self->info.kind))
ANSWER(description, Client, query->list = text(self->description))
ANSWER(memory_kind, Client, query->list = text("device"))
ANSWER(itself, Client, query->object = self)
ANSWER(only_itself, Client, query->list = ((List){(void *)&self->self, 1}))
ANSWER(nothing, Client, query->list = (List){0})
ANSWER(zero, Client, query->number = 0)
ANSWER(yes, Client, query->flag = true)

void serve_clients(Api *api) {
    SERVE(CLIENT_CREATE, create);
    SERVE(CLIENT_DESTROY, destroy);
    SERVE(CLIENT_PLATFORM_NAME, platform_name);
    SERVE(CLIENT_PLATFORM_VERSION, platform_version);
    SERVE(CLIENT_PROCESS_INDEX, zero);
    SERVE(CLIENT_DEVICES, only_itself);
    SERVE(CLIENT_ADDRESSABLE_DEVICES, only_itself);
    SERVE(CLIENT_ADDRESSABLE_MEMORIES, only_itself);
    SERVE(CLIENT_LOOKUP_DEVICE, look_up);
    SERVE(CLIENT_LOOKUP_ADDRESSABLE_DEVICE, look_up);
    SERVE(DESCRIPTION_ID, zero);
    SERVE(DESCRIPTION_PROCESS_INDEX, zero);
    SERVE(DESCRIPTION_ATTRIBUTES, nothing);
    SERVE(DESCRIPTION_KIND, device_kind);
    SERVE(DESCRIPTION_DEBUG_STRING, description);
    SERVE(DESCRIPTION_TO_STRING, description);
    SERVE(DEVICE_DESCRIPTION, itself);
    SERVE(DEVICE_ATTRIBUTES, no_attributes);
    SERVE(DEVICE_IS_ADDRESSABLE, yes);
    SERVE(DEVICE_HARDWARE_ID, zero);
    SERVE(DEVICE_MEMORIES, only_itself);
    SERVE(DEVICE_DEFAULT_MEMORY, itself);
    SERVE(DEVICE_MEMORY_STATS, memory_stats);
    SERVE(MEMORY_ID, zero);
    SERVE(MEMORY_KIND, memory_kind);
    SERVE(MEMORY_KIND_ID, zero);
    SERVE(MEMORY_DEBUG_STRING, description);
    SERVE(MEMORY_TO_STRING, description);
    SERVE(MEMORY_DEVICES, only_itself);
}
