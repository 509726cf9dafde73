/* The derivatives of linear algebra, against finite differences in f64. */
#include "tests/harness/programs.h"

/* Gives the errors of the first and the second derivative of `f` at `x`, forward and in reverse. */
#define CHECKER                                                           \
    "def like(seed, x):\n"                                                \
    "    return random.normal(random.key(seed), x.shape, f64)\n"          \
    "def joined(results):\n"                                              \
    "    return concatenate([y.ravel() for y in tree_leaves(results)])\n" \
    "def errors(f, x):\n"                                                 \
    "    v, h = like(1, x), 1e-6\n"                                       \
    "    slope = (f(x + h * v) - f(x - h * v)) / (2 * h)\n"               \
    "    w, size = like(2, slope), linalg.norm(slope)\n"                  \
    "    backward = grad(lambda x: sum(f(x) * w))\n"                      \
    "    forward = jvp(f, (x,), (v,))[1]\n"                               \
    "    return backward, [linalg.norm(forward - slope) / size,\n"        \
    "            abs(sum(backward(x) * v) - sum(slope * w)) / size]\n"    \
    "def check(f, x):\n"                                                  \
    "    gradient, first = errors(lambda x: joined(f(x)), x)\n"           \
    "    return stack(first + errors(gradient, x)[1])\n"                  \
    "def matrices(*shape):\n"                                             \
    "    return like(0, zeros(shape)) / 4 + eye(shape[-2], shape[-1], dtype=f64)[::-1]\n"

static void assert_derivatives(xj_device *device, const char *function, const char *at) {
    char *source =
        arena_printf(test_arena(), CHECKER "def main():\n    return check(lambda x: %s, %s)\n", function, at);
    Outputs errors = run_xir(device, source, NULL);
    for (int i = 0; i < 4; i++)
        if (!(output_at(&errors.at[0], i) < 1e-6))
            fail_msg("derivative %d of %s at %s is off by %g %s", 1 + i / 2, function, at,
                     output_at(&errors.at[0], i), i % 2 ? "in reverse" : "forward");
}

TEST(every_rule_matches_finite_differences_to_second_order) {
    static const char *const cases[][2] = {
        {"linalg.det(x) ** 2", "matrices(2, 1, 1)"},
        {"linalg.det(x)", "matrices(2, 4, 4)"},
        {"linalg.det(x)", "matrices(2, 6, 6)"},
        {"linalg.det(x / 1.3)", "matrices(34, 34)"},
        {"linalg.slogdet(x)", "matrices(2, 3, 3)"},
        {"linalg.inv(x)", "matrices(2, 3, 3)"},
        {"linalg.solve(x, sin(x[..., :2])), linalg.solve(x[0], x[1, 0])", "matrices(2, 3, 3)"},
        {"linalg.solve_triangular(x + 2, x, 1), linalg.solve_triangular(x, x, 0, True, True)",
         "matrices(2, 3, 3)"},
        {"linalg.cholesky(x + 3 * eye(3)), linalg.cholesky(x + 3 * eye(3), symmetrize_input=False)",
         "matrices(2, 3, 3)"},
        {"linalg.qr(x), linalg.qr(x.mT), linalg.qr(x.mT, 'complete')", "matrices(2, 5, 3)"},
        {"linalg.eigvalsh(x), linalg.eigh(x, 'U', False)[0], linalg.eigh(x)[1] ** 2", "matrices(2, 4, 4)"},
        {"[y ** 2 for a in (x, x.mT, x[:, :3]) for y in linalg.svd(a, False)]", "matrices(2, 5, 3)"},
        {"linalg.svd(x, compute_uv=False), linalg.norm(x, 2), linalg.norm(x[0], 3)", "matrices(3, 4)"},
        {"[prim.result(prim.lu(a), index=0) for a in (x, x.mT, x[:, :3])]", "matrices(2, 5, 3)"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char *results = arena_printf(test_arena(), "(%s)", cases[i][0]);
        assert_derivatives(test_device("interp"), results, cases[i][1]);
    }
}

/* The parts are x[0] and x[1]. Phases of vectors are arbitrary, so they are taken in products that have none.
 */
TEST(every_rule_holds_for_complex_matrices) {
    static const char *const cases[][2] = {
        {"linalg.det(z), linalg.det(z[:3, :3]), linalg.slogdet(z), linalg.inv(z)", "5, 5"},
        {"linalg.solve_triangular(z + 2, z, 'C'), prim.result(prim.lu(z), index=0)", "3, 3"},
        {"linalg.cholesky(z + 4 * eye(3)), linalg.cholesky(z + 4 * eye(3), symmetrize_input=False)", "3, 3"},
        {"linalg.qr(z), linalg.qr(z.T), linalg.qr(z, pivoting=True)[:2]", "4, 3"},
        {"linalg.eigvalsh(z), [outer(v, conj(v)) for v in linalg.eigh(z, 'U', False)[1].T]", "3, 3"},
        {"[(s, outer(u[:, 0], vh[0]), abs(vh)) for u, s, vh in (linalg.svd(a, False) for a in (z, z.T))]",
         "4, 3"},
        {"linalg.eig(z), linalg.eig(x[0]), linalg.eigvals(z), linalg.norm(z, 2), linalg.norm(z)", "4, 4"},
        {"linalg.tridiagonal_solve(z[0], z[1], z[2], z)", "4, 4"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_derivatives(
            test_device("interp"),
            phrase_printf("[(y.real, y.imag) for z in [complex(*x)] for y in tree_leaves((%s))]", cases[i][0])
                .at,
            phrase_printf("matrices(2, %s)", cases[i][1]).at);
}

/* Each function is the same at every scale, so its slope is inversely as the scale. */
TEST(derivatives_scale_with_the_matrix) {
    const char *source =
        "def errors(t, power):\n"
        "    a, w = [random.normal(random.key(i), (5, 4), t) for i in range(2)]\n"
        "    square = lambda m: m[:4] + m[:4].T\n"
        "    unit = lambda x: x / x[0]\n"
        "    fs = [lambda m: linalg.svd(m, False).U, lambda m: linalg.svd(m, False).Vh,\n"
        "          lambda m: linalg.qr(m).Q,\n"
        "          lambda m: linalg.eigh(square(m))[1], lambda m: unit(linalg.svd(m, compute_uv=False)),\n"
        "          lambda m: linalg.solve(m[:4], m[4]), lambda m: m / linalg.norm(m, 'nuc'),\n"
        "          lambda m: linalg.cholesky(square(m) + 9 * max(m) * eye(4)) / sqrt(max(m))]\n"
        "    def worst(f):\n"
        "        total = lambda m: sum(f(m) ** 2 * w.ravel()[:f(m).size].reshape(f(m).shape))\n"
        "        slopes = lambda s: stack([grad(total)(a * s), jacfwd(total)(a * s)]) * s\n"
        "        both = vmap(slopes)(array([1, 2.0 ** power, 2.0 ** -power], t))\n"
        "        return max(abs(both - both[0])) / max(abs(both[0]))\n"
        "    return all(stack([worst(f) for f in fs]) < 1e-4)\n"
        "def main():\n"
        "    return errors(f32, 80), errors(f64, 600)\n";
    assert_xir_gives(test_device("interp"), source, 0, 1, 1);
}

TEST(a_small_det_is_smooth_where_it_is_singular) {
    assert_derivatives(test_device("interp"), "linalg.det(x)", "diag(array([2, 0, 3], dtype=f64))");
}

/* A shift has rank n - 1, though every pivot is zero: its one cofactor is in the corner. */
TEST_ON_DEVICES(the_gradient_of_det_is_the_cofactors_at_any_rank) {
    assert_xir_gives(
        device,
        "def main():\n"
        "    a = stack([2 * eye(6, k=1), zeros((6, 6)), diag(array([2.0, 0, 1, 3, 1, 1]))[::-1]])\n"
        "    g = vmap(grad(linalg.det))(a)\n"
        "    return g[0, 5, 0], g[2, 4, 1], sum(abs(g), axis=(1, 2))\n",
        1e-6, -32, -6, 32, 0, 6);
}

TEST(derivatives_keep_full_precision_under_a_dot_policy) {
    const char *source = "def main(a: f32[4, 4]):\n"
                         "    return grad(lambda a: sum(linalg.inv(a + eye(4))) + sum(linalg.qr(a)[0]))(a)\n";
    xj_device *interp = test_device("interp");
    assert_outputs_match(run_xir(interp, source, OPTIONS(.precision = XJ_PRECISION_BF16)),
                         run_xir(interp, source, NULL), 0);
}
