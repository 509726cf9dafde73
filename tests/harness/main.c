/* xjit-tests [--devices cpu,cuda] [--shard 1/2] [--list] [PATTERN...]
 *
 * Runs the tests whose full name, FILE/NAME[DEVICE], contains one of the patterns and none of those that
 * begin with "-". With --devices, other devices' runs are left out. With --shard K/N, it takes
 * the Kth of every N tests, so that N processes can share them. */
#include "base/clock.h"
#include "tests/harness/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_TESTS = 4096, LONG_TEST_MS = 1500 };

typedef struct {
    char name[192];
    void (*body)(xj_device *);
    const char *device_name; /* or NULL */
} Test;

static Test tests[MAX_TESTS];
static int test_count, passed_count;
static const Test *current_test;
static Arena *current_arena;
static const char *wanted_devices = "interp,cpu,emulated,cuda";

static struct {
    const char *name;
    xj_device *device;
} devices[] = {{"interp"}, {"cpu"}, {"emulated"}, {"cuda"}, {"emulated:80"}, {"emulated:61"}};

enum { USUAL_DEVICES = 4 }; /* those of TEST_ON_DEVICES */

void test_register(const char *file, const char *name, void (*body)(xj_device *), const char *on_devices) {
    const char *subject = basename(file);
    for (int i = 0; i < (*on_devices ? USUAL_DEVICES : 1); i++) {
        if (*on_devices && !strstr(on_devices, devices[i].name)) continue;
        if (test_count == MAX_TESTS) abort();
        Test *test = &tests[test_count++];
        *test = (Test){.body = body, .device_name = *on_devices ? devices[i].name : NULL};
        (void)snprintf(test->name, sizeof test->name, "%.*s/%s%s", (int)strcspn(subject, "."), subject, name,
                       *on_devices ? phrase_printf("[%s]", devices[i].name).at : "");
    }
}

Arena *test_arena(void) { return current_arena; }
const char *test_device_name(void) { return current_test->device_name; }

xj_device *test_device(const char *name) {
    Phrase platform = phrase_printf("%.*s", (int)strcspn(name, ":"), name);
    if (!strstr(wanted_devices, platform.at)) skip_because("--devices leaves out its device");
    for (int i = 0; i < COUNT_OF(devices); i++) {
        if (strcmp(name, devices[i].name) != 0) continue;
        xj_status status = devices[i].device ? XJ_OK : xj_device_open(name, &devices[i].device);
        if (status == XJ_UNAVAILABLE && strcmp(name, "cuda") == 0) skip_because("no usable GPU");
        assert_ok(status);
        return devices[i].device;
    }
    fail_msg("there is no test device called %s", name);
}

static void run_one(void **state) {
    current_test = *state;
    double start = now_ms();
    xj_status status;
    TRY(status) {
        current_arena = arena_new(NULL);
        current_test->body(current_test->device_name ? test_device(current_test->device_name) : NULL);
    }
    assert_ok(status);
    passed_count++;
    if (now_ms() - start > LONG_TEST_MS)
        print_message("took %.1f s: %s\n", (now_ms() - start) / 1000, current_test->name);
}

static int end_test(void **state) {
    (void)state;
    arena_free(current_arena);
    current_arena = NULL;
    return 0;
}

static bool is_selected(const Test *test, char **patterns) {
    if (test->device_name && !strstr(wanted_devices, test->device_name)) return false;
    bool any_wanted = false, wanted = false;
    for (char **pattern = patterns; *pattern; pattern++) {
        if (**pattern != '-') {
            any_wanted = true;
            wanted |= strstr(test->name, *pattern) != NULL;
        } else if (strstr(test->name, *pattern + 1)) {
            return false;
        }
    }
    return wanted || !any_wanted;
}

static int run_selected(const struct CMUnitTest *selected, int count) {
    int failed = _cmocka_run_group_tests("xjit", selected, (size_t)count, NULL, NULL);
    for (int i = 0; i < COUNT_OF(devices); i++)
        if (devices[i].device) xj_device_close(devices[i].device);
    printf("%d passed, %d failed, %d skipped\n", passed_count, failed, count - passed_count - failed);
    return failed > 0 || count == 0;
}

int main(int argc, char **argv) {
    static struct CMUnitTest selected[MAX_TESTS];
    bool list = false;
    int next = 1, count = 0, seen = 0, shard = 1, shards = 1;
    for (; next < argc && strncmp(argv[next], "--", 2) == 0; next++) {
        if (strcmp(argv[next], "--list") == 0) {
            list = true;
        } else if (strcmp(argv[next], "--devices") == 0 && next + 1 < argc) {
            wanted_devices = argv[++next];
        } else if (strcmp(argv[next], "--shard") == 0 && next + 1 < argc &&
                   sscanf(argv[++next], "%d/%d", &shard, &shards) == 2 && shard >= 1 && shard <= shards) {
            continue;
        } else {
            (void)fputs(
                "usage: xjit-tests [--devices cpu,cuda] [--shard 1/2] [--list] [PATTERN...] [-PATTERN...]\n",
                stderr);
            return 2;
        }
    }
    for (Test *test = tests; test < tests + test_count; test++) {
        if (!is_selected(test, argv + next) || seen++ % shards != shard - 1) continue;
        selected[count++] = (struct CMUnitTest){test->name, run_one, NULL, end_test, test};
        if (list) puts(test->name);
    }
    if (list) return 0;
    use_temporary_cache();
    return run_selected(selected, count);
}
