/* ---- Loading .xir and StableHLO ---- */
#pragma once

#include "types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* An array that the caller could pass to the program. Loading reads its type and shape for what the source
 * leaves open: free dimensions, parameters with no annotation, and `dict` parameters.
 *
 * An input of the loaded graph always has the name of the offer that it took, so arrays are matched to a
 * program's inputs by name. An offer named "w.bias" is the member "bias" of the `dict` parameter `w`; only
 * the members that the program uses become inputs, after the other parameters.
 *
 * A declared shape must agree with its offer. A declared type wins, and the caller converts the array. A
 * parameter that is declared in full needs no offer. */
typedef struct xj_offer {
    const char *name;
    xj_dtype dtype; /* XJ_DTYPE_DEFAULT for a type that xjit lacks: an error only if the program needs it */
    xj_shape shape;
    /* A loose offer, such as a member of a whole archive, may match no parameter, and yields to one of the
     * same name that is not loose. If there is exactly one `dict` parameter and no offer names it, the loose
     * ones are its members. */
    bool loose;
    const char *refusal; /* with XJ_DTYPE_DEFAULT, why: "is complex, ...". May be NULL. */
} xj_offer;

/* By default, StableHLO is known by a name that ends in .mlir, or by how the text begins. */
typedef enum xj_language { XJ_LANGUAGE_DEFAULT, XJ_LANGUAGE_XIR, XJ_LANGUAGE_STABLEHLO } xj_language;

typedef struct xj_load_options {
    size_t size;
    xj_language language;
    const char *name; /* of the source, in messages; by default its path, or "<text>" */

    /* Each is "NAME=VALUE", and overrides a top-level constant or binds a free dimension. VALUE is a .xir
     * expression (1024, 0.5, True, bf16, (2, 3)); a word that means nothing there is a string. */
    const char *const *settings;
    int setting_count;

    const xj_offer *offers;
    int offer_count;
} xj_load_options;

/* Traces a .xir or StableHLO file into a new graph, which the caller frees. StableHLO's inputs are named
 * arg0, arg1, ... and its outputs out0, out1, ... The options may be NULL, and need not outlast the call. */
xj_status xj_graph_load(const char *path, const xj_load_options *options, xj_graph **graph);

/* Likewise from `length` bytes of source text. */
xj_status xj_graph_load_text(const char *text, size_t length, const xj_load_options *options,
                             xj_graph **graph);

#ifdef __cplusplus
}
#endif
