/* Finds and opens optional libraries. */
#include "runtime/shared_library.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PIP_FOLDERS "/lib/python3*/*-packages/nvidia/*/lib"

/* Each pattern follows the value of its variable, if it has one. */
static const struct {
    const char *variable, *pattern;
} folders[] = {
    {"CUDA_HOME", "/lib64"},         {"VIRTUAL_ENV", PIP_FOLDERS},     {"CONDA_PREFIX", "/lib"},
    {"CONDA_PREFIX", PIP_FOLDERS},   {NULL, "/usr/local/cuda*/lib64"}, {NULL, "/opt/cuda/lib64"},
    {"HOME", "/.local" PIP_FOLDERS}, {NULL, "/usr/local" PIP_FOLDERS},
};

/* Older wheels keep what cuSOLVER needs in sibling folders, where the loader does not look. */
static void open_siblings(const char *path) {
    char pattern[PATH_MAX];
    int folder = (int)(strrchr(path, '/') - path);
    if (snprintf(pattern, sizeof pattern,
                 "%.*s/../../{nvjitlink,cublas,cusparse}/lib/lib{nvJitLink,cu}*.so.*", folder,
                 path) >= PATH_MAX)
        return;
    glob_t found = {0};
    glob(pattern, GLOB_BRACE, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) dlopen(found.gl_pathv[i], RTLD_LAZY);
    globfree(&found);
}

const char *find_symbols(void *handle, const LibrarySymbol *symbols) {
    for (const LibrarySymbol *symbol = symbols; symbol->name; symbol++) {
        /* SciPy's build of OpenBLAS has a prefix on each name. */
        void *address =
            dlsym(handle, symbol->name) ?: dlsym(handle, phrase_printf("scipy_%s", symbol->name).at);
        memcpy(symbol->pointer, (void *)&address, sizeof address);
        if (!address && !symbol->optional) return symbol->name;
    }
    return NULL;
}

static bool try_file(SharedLibrary *library, const char *path) {
    void *handle = dlopen(path, RTLD_LAZY | (library->global ? RTLD_GLOBAL : RTLD_LOCAL));
    if (!handle) {
        const char *reason = dlerror();
        if (!library->problem.at[0] || strchr(path, '/')) library->problem = phrase_printf("%s", reason);
        return false;
    }
    const char *missing = find_symbols(library->global ? RTLD_DEFAULT : handle, library->symbols);
    if (missing) library->problem = phrase_printf("%s lacks %s", path, missing);
    return !missing;
}

static bool try_folders(SharedLibrary *library, const char *root, const char *folder, const char *file) {
    char pattern[PATH_MAX];
    if (!root || snprintf(pattern, sizeof pattern, "%s%s/%s", root, folder, file) >= PATH_MAX) return false;
    glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    bool opened = false;
    for (size_t i = 0; i < found.gl_pathc && !opened; i++) {
        if (strstr(found.gl_pathv[i], "/nvidia/cusolver/")) open_siblings(found.gl_pathv[i]);
        opened = try_file(library, found.gl_pathv[i]);
    }
    globfree(&found);
    return opened;
}

/* In the Python package, xjit is in site-packages/xjit/lib. */
static bool try_beside_package(SharedLibrary *library, const char *file) {
    Dl_info own;
    const char *package = dladdr(folders, &own) ? strstr(own.dli_fname, "-packages/xjit/") : NULL;
    if (!package) return false;
    char root[PATH_MAX];
    snprintf(root, sizeof root, "%.*s-packages", (int)(package - own.dli_fname), own.dli_fname);
    return try_folders(library, root, "/nvidia/*/lib", file) ||
           try_folders(library, root, "/scipy.libs", file);
}

static bool search(SharedLibrary *library, const char *const *files) {
    if (library->global && !find_symbols(RTLD_DEFAULT, library->symbols)) return true;
    const char *named = secure_getenv(library->variable);
    if (named && *named) return try_file(library, named);
    for (; *files; files++) {
        if (try_file(library, *files)) return true;
        for (int i = 0; i < COUNT_OF(folders); i++) {
            const char *root = folders[i].variable ? secure_getenv(folders[i].variable) : "";
            if (try_folders(library, root, folders[i].pattern, *files)) return true;
        }
        if (try_beside_package(library, *files)) return true;
    }
    return false;
}

xj_status shared_library_open(SharedLibrary *library, const char *const *files, const char *remedy) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    if (!library->tried) {
        library->opened = search(library, files);
        library->tried = true;
    }
    pthread_mutex_unlock(&lock);
    if (library->opened) return XJ_OK;
    return set_error(XJ_UNAVAILABLE, "cannot open %s (%s): %s, or set %s to its file", library->title,
                     library->problem.at, remedy, library->variable);
}
