/* The version, and the names of the public enums. */
#include "base/dtypes.h"
#include "base/text.h"

#include <string.h>

typedef struct {
    const char *subject;
    const char *names[32]; /* by value; "default" cannot be parsed */
} Names;

static const Names statuses = {"status",
                               {"ok", "invalid argument", "invalid program", "invalid file", "unsupported",
                                "limit exceeded", "out of memory", "input or output error", "unavailable",
                                "device error", "device lost", "interrupted", "version mismatch",
                                "internal error"}};
static const Names maths = {"math mode", {"default", "strict", "fast"}};
static const Names fusions = {"fusion level", {"default", "none", "elementwise", "reduce", "full", "forced"}};
static const Names stages = {"stage", {"graph", "optimized", "plan", "llvm", "asm", "ptx"}};

static const char *name_of(const Names *list, unsigned value) {
    return value < COUNT_OF(list->names) && list->names[value] ? list->names[value] : "unknown";
}

/* GNU C holds an enum without negative values as an unsigned int. */
static xj_status parse_name(const Names *list, const char *name, unsigned *value) {
    if (!name || !value) return set_error(XJ_INVALID_ARGUMENT, "cannot parse a %s: NULL", list->subject);
    Phrase known = {""};
    for (unsigned i = strcmp(list->names[0], "default") == 0; list->names[i]; i++) {
        if (strcmp(name, list->names[i]) == 0) {
            *value = i;
            return XJ_OK;
        }
        known = phrase_printf("%s%s%s", known.at, *known.at ? ", " : "", list->names[i]);
    }
    return set_error(XJ_INVALID_ARGUMENT, "unknown %s '%s': use one of %s", list->subject, name, known.at);
}

int xj_version(void) { return XJ_VERSION; }

const char *xj_status_name(xj_status status) { return name_of(&statuses, status); }
const char *xj_math_name(xj_math math) { return name_of(&maths, math); }
const char *xj_fusion_name(xj_fusion fusion) { return name_of(&fusions, fusion); }

xj_status xj_math_parse(const char *name, xj_math *math) { return parse_name(&maths, name, math); }
xj_status xj_fusion_parse(const char *name, xj_fusion *fusion) { return parse_name(&fusions, name, fusion); }
xj_status xj_stage_parse(const char *name, xj_stage *stage) { return parse_name(&stages, name, stage); }

xj_status xj_dtype_parse(const char *name, xj_dtype *dtype) {
    Names dtypes = {"dtype", {"default"}};
    FOR_DTYPES(t) dtypes.names[t] = xj_dtype_name(t);
    return parse_name(&dtypes, name, dtype);
}
