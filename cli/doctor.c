/* xjit doctor: tries each part of the set-up, and says how to mend what fails. */
#include "cli/cli.h"

static const char *const health_names[] = {
    [XJ_HEALTH_OK] = "ok", [XJ_HEALTH_ABSENT] = "absent", [XJ_HEALTH_FAILED] = "failed"};

static void print_text(const xj_check *check, void *unused) {
    (void)unused;
    printf("%-7s %-16s %s\n", health_names[check->health], check->part, check->detail);
    fflush(stdout);
}

static void print_json(const xj_check *check, void *count) {
    printf("%s{\"part\": \"%s\", \"health\": \"%s\", \"detail\": ", (*(int *)count)++ ? ", " : "",
           check->part, health_names[check->health]);
    print_json_string(check->detail);
    printf("}");
}

xj_status command_doctor(const Options *options) {
    if (!options->json) return xj_doctor(print_text, NULL);
    printf("{\"checks\": [");
    xj_status status = xj_doctor(print_json, &(int){0});
    printf("], \"ok\": %s}\n", status ? "false" : "true");
    return status;
}
