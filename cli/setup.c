/* The subcommands that tell of the set-up: devices, doctor and cache. */
#include "cli/cli.h"

#include <string.h>

static void print_size(int64_t bytes) {
    bool large = bytes >= 1 << 30;
    printf("%.1f %s", (double)bytes / (large ? 1 << 30 : 1 << 20), large ? "GiB" : "MiB");
}

static void print_device(const xj_device_info *info, void *unused) {
    (void)unused;
    printf("%-8s %s", info->name, info->kind);
    if (info->total_bytes > 0) {
        printf(", ");
        print_size(info->total_bytes);
    }
    printf("\n");
}

static void print_device_json(const xj_device_info *info, void *count) {
    printf("%s{\"name\": \"%s\", \"platform\": \"%s\", \"id\": %d, \"kind\": ", (*(int *)count)++ ? ", " : "",
           info->name, info->platform, info->id);
    print_json_string(info->kind);
    printf(", \"vendor\": ");
    print_json_string(info->vendor);
    printf(", \"total_bytes\": %ld}", info->total_bytes);
}

void command_devices(const Options *options) {
    if (!options->json) return exit_unless_ok(xj_device_list(print_device, NULL));
    printf("{\"devices\": [");
    xj_status status = xj_device_list(print_device_json, &(int){0});
    printf("]}\n");
    exit_unless_ok(status);
}

static const char *const health_names[] = {
    [XJ_HEALTH_OK] = "ok", [XJ_HEALTH_ABSENT] = "absent", [XJ_HEALTH_FAILED] = "failed"};

static void print_check(const xj_check *check, void *unused) {
    (void)unused;
    printf("%-7s %-16s %s\n", health_names[check->health], check->part, check->detail);
    fflush(stdout);
}

static void print_check_json(const xj_check *check, void *count) {
    printf("%s{\"part\": \"%s\", \"health\": \"%s\", \"detail\": ", (*(int *)count)++ ? ", " : "",
           check->part, health_names[check->health]);
    print_json_string(check->detail);
    printf("}");
}

void command_doctor(const Options *options) {
    if (!options->json) return exit_unless_ok(xj_doctor(print_check, NULL));
    printf("{\"checks\": [");
    xj_status status = xj_doctor(print_check_json, &(int){0});
    printf("], \"ok\": %s}\n", status ? "false" : "true");
    exit_unless_ok(status);
}

void command_cache(const Options *options) {
    const char *action = options->operand ?: "show";
    bool clear = strcmp(action, "clear") == 0;
    if (!clear && strcmp(action, "show") != 0)
        exit_usage("`xjit cache` takes show or clear, not '%s'", action);

    xj_cache_info info = XJ_INIT(xj_cache_info);
    if (clear) exit_unless_ok(xj_cache_clear());
    exit_unless_ok(xj_cache_get_info(&info));
    if (options->json) {
        printf("{\"directory\": ");
        print_json_string(info.directory);
        printf(", \"entries\": %ld, \"bytes\": %ld, \"limit_bytes\": %ld}\n", info.entries, info.bytes,
               info.limit_bytes);
    } else {
        printf("%s: %ld program%s, ", info.directory, info.entries, info.entries == 1 ? "" : "s");
        print_size(info.bytes);
        printf(" of ");
        print_size(info.limit_bytes);
        printf("\n");
    }
}
