/* Optional libraries, which are found and opened on first use and stay open. */
#pragma once

#include "base/text.h"

#include <pthread.h>

typedef struct {
    const char *name;
    void *pointer; /* to the variable that takes its address */
    bool optional;
} LibrarySymbol;

/* Looks them up in order, up to one with no name. Returns the first that is needed and missing, or NULL. */
const char *find_symbols(void *handle, const LibrarySymbol *symbols);

typedef struct {
    const char *title, *variable; /* the environment variable that names its file, instead of a search */

    /* A process has only one, which the caller may have linked already. Its symbols are found as the loader
     * finds them: an executable holds its own copies of the library's objects, and only those are live. */
    bool global;
    const LibrarySymbol *symbols; /* up to one with no name */

    bool tried, opened;
    Phrase problem;
} SharedLibrary;

/* Opens the first of `files` (up to a NULL) that has all the symbols. It looks where the loader does, and
 * where CUDA toolkits, conda and pip keep libraries. Later calls repeat the outcome of the first. */
xj_status shared_library_open(SharedLibrary *library, const char *const *files, const char *remedy);
