/* Paths, temporary files and shell commands for tests. */
#include "tests/harness/harness.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { OPEN_FOLDERS = 16 };

static char temp_folder[PATH_MAX], cache_folder[PATH_MAX];
static pid_t cache_owner;

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk) {
    (void)info, (void)kind, (void)walk;
    return remove(path);
}

static void remove_folder(void *path) {
    nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
    *(char *)path = '\0';
}

static void make_folder(char path[PATH_MAX]) {
    (void)snprintf(path, PATH_MAX, "%s/xjit-test-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    if (!mkdtemp(path)) fail_msg("cannot make %s", path);
}

static void remove_cache(void) {
    if (getpid() == cache_owner) remove_folder(cache_folder);
}

void use_temporary_cache(void) {
    make_folder(cache_folder);
    cache_owner = getpid();
    setenv("XJIT_CACHE_DIR", cache_folder, true);
    (void)atexit(remove_cache);
}

const char *built_path(const char *relative) {
    char path[PATH_MAX];
    assert_non_null(realpath("/proc/self/exe", path));
    return arena_printf(test_arena(), "%.*s%s", (int)(basename(path) - path), path, relative);
}

const char *project_path(const char *relative) {
    const char *roots[] = {built_path(".."), built_path("."), "."};
    for (int i = 0; i < COUNT_OF(roots); i++) {
        char path[PATH_MAX];
        bool is_checkout = access(arena_printf(test_arena(), "%s/tests/harness", roots[i]), F_OK) == 0;
        if (is_checkout && realpath(roots[i], path))
            return arena_printf(test_arena(), "%s/%s", path, relative);
    }
    fail_msg("cannot find the checkout: run the tests from its root");
}

const char *temp_path(const char *name) {
    if (!*temp_folder) {
        make_folder(temp_folder);
        arena_defer(test_arena(), remove_folder, temp_folder);
    }
    return arena_printf(test_arena(), "%s/%s", temp_folder, name);
}

const char *temp_file(const char *name, const void *data, size_t bytes) {
    const char *path = temp_path(name);
    FILE *file = fopen(path, "wb");
    if (!file) fail_msg("cannot write %s", path);
    size_t written = fwrite(data, 1, bytes, file);
    assert_int_equal(fclose(file), 0);
    assert_int_equal(written, bytes);
    return path;
}

char *read_whole_file(const char *path, size_t *bytes) {
    FILE *file = fopen(path, "rb");
    if (!file) fail_msg("cannot read %s", path);
    Text text = {.arena = test_arena()};
    char chunk[BUFSIZ];
    do {
        text_append(&text, chunk, fread(chunk, 1, sizeof chunk, file));
    } while (!feof(file) && !ferror(file));
    (void)fclose(file);
    if (bytes) *bytes = text.length;
    return text.at;
}

CommandResult run_command(const char *format, ...) {
    Text script = {.arena = test_arena()};
    text_printf(&script, "cd '%s' && PATH='%s':$PATH && {\n", temp_path(""), built_path(""));
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&script, format, arguments);
    va_end(arguments);
    text_printf(&script, "\n} >.stdout 2>.stderr </dev/null");
    int status = system(script.at);
    return (CommandResult){WIFEXITED(status) ? WEXITSTATUS(status) : -1,
                           read_whole_file(temp_path(".stdout"), NULL),
                           read_whole_file(temp_path(".stderr"), NULL)};
}

void run_python(const char *script) {
    if (run_command("/usr/bin/python3 -c 'import importlib.util as u; exit(not u.find_spec(\"numpy\"))'")
            .status)
        skip_because("NumPy is not installed");
    CommandResult result = run_command("/usr/bin/python3 - <<'END'\nimport numpy as np\n%s\nEND", script);
    if (result.status) fail_msg("the script failed:\n%s", result.err);
}
