/* xjit devices: lists this machine's devices, without opening them. */
#include "cli/cli.h"

static void print_text(const xj_device_info *info, void *unused) {
    (void)unused;
    printf("%-8s %s", info->name, info->kind);
    if (info->total_bytes > 0) {
        printf(", ");
        print_size(info->total_bytes);
    }
    printf("\n");
}

static void print_json(const xj_device_info *info, void *count) {
    printf("%s{\"name\": \"%s\", \"platform\": \"%s\", \"id\": %d, \"kind\": ", (*(int *)count)++ ? ", " : "",
           info->name, info->platform, info->id);
    print_json_string(info->kind);
    printf(", \"vendor\": ");
    print_json_string(info->vendor);
    printf(", \"total_bytes\": %ld}", info->total_bytes);
}

xj_status command_devices(const Options *options) {
    if (!options->json) return xj_device_list(print_text, NULL);
    printf("{\"devices\": [");
    xj_status status = xj_device_list(print_json, &(int){0});
    printf("]}\n");
    return status;
}
