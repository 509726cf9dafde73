/* What to write for a function of JAX's that the library lacks. The nearest name is a poor guide there: `mod`
 * is not `fmod`, nor `median` `mean`. */
#include "frontend/library.h"

#include <string.h>

/* The names, between spaces, and what to write; or NULL where that is long. */
static const char *const substitutes[][2] = {
    {" add subtract multiply divide true_divide floor_divide negative ", "Python's operators"},
    {" equal not_equal less less_equal greater greater_equal ", "Python's comparisons"},
    {" bitwise_and bitwise_or bitwise_xor bitwise_not invert left_shift right_shift ", "Python's operators"},
    {" mod remainder ", "a % b"},
    {" pow ", "a ** b"},
    {" reciprocal ", "1 / x"},
    {" logical_xor ", "a != b, of bools"},
    {" absolute ", "abs"},
    {" amax ", "max"},
    {" amin ", "min"},
    {" asin acos atan atan2 asinh acosh atanh ", "the name with arc: arcsin, arctan2, arccosh"},
    {" erf_inv ", "erfinv"},
    {" lgamma ", "gammaln"},
    {" bessel_i0e bessel_i1e ", "i0e or i1e"},
    {" bitcast_convert_type ", "bitcast"},
    {" convert_element_type ", "x.astype(dtype)"},
    {" asarray ", "array"},
    {" identity ", "eye"},
    {" logspace ", "10 ** linspace(start, stop, count)"},
    {" hstack vstack concat append ", "concatenate, with an axis"},
    {" select ", "where"},
    {" swish ", "silu"},
    {" logistic expit ", "sigmoid"},
    {" log_sigmoid ", "-softplus(-x)"},
    {" elu ", "where(x > 0, x, expm1(minimum(x, 0)))"},
    {" leaky_relu ", "where(x >= 0, x, 0.01 * x)"},
    {" psum ", "all_reduce(x)"},
    {" pmean ", "all_reduce(x) / world_size()"},
    {" map ", "tree_map, vmap or a comprehension"},
    {" leaves ", "tree_leaves"},
    {" at.mul ", "multiply"},
    {" median quantile nansum nanmean nanmax nanmin cummax cummin searchsorted interp kron cross selu "
     "linalg.pinv linalg.lstsq linalg.matrix_power ",
     NULL},
};

void refuse_with_advice(const char *name) {
    static const char *const modules[] = {"random", "linalg"};
    for (int i = 0; i < COUNT_OF(modules); i++)
        if (library_has(phrase_printf("%s.%.100s", modules[i], name).at))
            FAIL("the name '%s' is not defined; did you mean '%s.%s'?", name, modules[i], name);
    Phrase word = phrase_printf(" %.100s ", name);
    for (int i = 0; i < COUNT_OF(substitutes); i++) {
        if (!strstr(substitutes[i][0], word.at)) continue;
        if (substitutes[i][1]) FAIL("xjit has no '%s': write %s", name, substitutes[i][1]);
        FAIL("xjit has no '%s': write it with other functions, or export the program from JAX as StableHLO",
             name);
    }
}
