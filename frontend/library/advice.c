/* What to write for a function of JAX's that the library lacks. The nearest name is a poor guide there:
 * `cummax` is not `cumsum`. */
#include "frontend/library.h"

#include <string.h>

/* The names, between spaces, and what to write. */
static const char *const substitutes[][2] = {
    {" erf_inv ", "erfinv"},
    {" lgamma ", "gammaln"},
    {" bessel_i0e bessel_i1e ", "i0e or i1e"},
    {" bitcast_convert_type ", "bitcast"},
    {" convert_element_type ", "x.astype(dtype)"},
    {" logistic ", "sigmoid"},
    {" psum ", "all_reduce(x)"},
    {" pmean ", "all_reduce(x) / world_size()"},
    {" leaves ", "tree_leaves"},
    {" at.subtract ", "add(-x)"},
    {" cummax cummin ", "lax.cummax or lax.cummin, after `from jax import lax`"},
};

void refuse_with_advice(const char *name) {
    static const char *const modules[] = {"random", "linalg", "fft"};
    for (int i = 0; i < COUNT_OF(modules); i++)
        if (library_has(phrase_printf("%s.%.100s", modules[i], name).at))
            FAIL("the name '%s' is not defined; did you mean '%s.%s'?", name, modules[i], name);
    Phrase word = phrase_printf(" %.100s ", name);
    for (int i = 0; i < COUNT_OF(substitutes); i++) {
        if (strstr(substitutes[i][0], word.at)) FAIL("xjit has no '%s': write %s", name, substitutes[i][1]);
    }
}
