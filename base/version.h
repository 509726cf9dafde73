/* The check of the caller's header against this library. */
#pragma once

#include "base/error.h"

/* A patch release adds nothing to the API, so only the major and minor versions count. */
static inline xj_status version_check(int header) {
    if (header / 100 <= XJ_VERSION / 100) return XJ_OK;
    return set_error(XJ_VERSION_MISMATCH,
                     "this program was built with xjit.h %d.%d, but the library is %d.%d: update libxjit",
                     header / 10000, header / 100 % 100, XJ_VERSION_MAJOR, XJ_VERSION_MINOR);
}
