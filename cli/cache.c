/* xjit cache: shows or clears the cache of compiled programs. */
#include "cli/cli.h"

#include <string.h>

xj_status command_cache(const Options *options) {
    const char *action = options->operand ?: "show";
    bool clear = strcmp(action, "clear") == 0;
    if (!clear && strcmp(action, "show") != 0)
        exit_usage("`xjit cache` takes show or clear, not '%s'", action);

    xj_cache_info info = XJ_INIT(xj_cache_info);
    xj_status status = clear ? xj_cache_clear() : XJ_OK;
    if (!status) status = xj_cache_get_info(&info);
    if (status) return status;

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
    return XJ_OK;
}
