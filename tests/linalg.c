/* Linear algebra's results, on both sides of the size at which generated kernels give way to libraries. */
#include <math.h>
#include <string.h>

#include "tests/harness/programs.h"

#define PRELUDE                                                                        \
    "def noise(seed, *shape):\n"                                                       \
    "    x = random.uniform(random.key(seed), shape, zeros((), T).real.dtype) - 0.5\n" \
    "    return complex(x, flip(x)).astype(T)\n"                                       \
    "def H(x):\n"                                                                      \
    "    return conj(x.mT)\n"                                                          \
    "def gap(x, y):\n"                                                                 \
    "    return max(abs(x - y))\n"

/* Runs `body`, whose outputs are errors, with the type T and the extents B, M and N. */
static void assert_small_errors(xj_device *device, const char *body, DType dtype, int batch, int m, int n) {
    char *source = arena_printf(test_arena(), "T = %s\nB, M, N = %d, %d, %d\n" PRELUDE "%s",
                                xj_dtype_name(dtype), batch, m, n, body);
    Outputs errors = run_xir(device, source, NULL);
    FOR_EACH(error, errors)
        if (!(output_at(error, 0) < (real_dtype(dtype) == XJ_F32 ? 1e-4 : 1e-12)))
            fail_msg("%s is %g for %s[%d, %d, %d]", error->name, output_at(error, 0), xj_dtype_name(dtype),
                     batch, m, n);
}

TEST_ON_DEVICES(solves_and_cholesky_leave_small_residuals) {
    const char *body =
        "def main():\n"
        "    one = eye(N, dtype=T)\n"
        "    a = noise(0, B, N, N) / sqrt(N) + roll(one, 1, axis=0)\n"
        "    b, p = noise(1, B, N, M), a @ H(a) + one\n"
        "    l, upper = linalg.cholesky(p), triu(a, 1) + one\n"
        "    return {'solve': gap(a @ linalg.solve(a, b), b),\n"
        "            'cholesky': gap(l @ H(l), p) + max(abs(triu(l, 1))),\n"
        "            'lower': gap(tril(p) @ linalg.solve_triangular(p, b, lower=True), b),\n"
        "            'unit': gap(upper @ linalg.solve_triangular(a, b, unit_diagonal=True), b)}\n";
    assert_small_errors(device, body, XJ_F32, 19, 3, 5);
    assert_small_errors(device, body, XJ_F64, 3, 37, 32);
    assert_small_errors(device, body, XJ_F32, 9, 2, 45);
    assert_small_errors(device, body, XJ_F32, 2, 1, 70);
    assert_small_errors(device, body, XJ_C64, 19, 19, 6);
    assert_small_errors(device, body, XJ_C128, 3, 1, 19);
    assert_small_errors(device, body, XJ_C64, 2, 2, 70);
}

TEST_ON_DEVICES(lu_gives_the_same_swaps_and_factors_as_lapack) {
    const char *source =
        "def main(a: f32[21, 7, 7], b: f64[3, 18, 18], c: f64[1, 1], d: f32[2, 5, 3]):\n"
        "    return [prim.result(prim.lu(x), index=i) for x in (a, b, c, d) for i in (0, 1)]\n";
    assert_matches_reference(device, source, NULL, 1e-4);
}

TEST_ON_DEVICES(determinants_match_lapack) {
    const char *source =
        "def main(a: f32[37, 10, 10], b: f64[5, 32, 32], c: f64[3, 3], d: f64[2, 70, 70]):\n"
        "    return [linalg.slogdet(x - 0.5) for x in (a, b, d)], linalg.det(b), linalg.det(c)\n";
    assert_matches_reference(device, source, NULL, 1e-4);
}

/* A product of triangles has the product of their diagonals. */
TEST_ON_DEVICES(complex_determinants_have_a_phase) {
    const char *body =
        "def main():\n"
        "    d, rest = exp(noise(0, B, N) * (0.2 + 6j)), noise(1, B, N, N) / N\n"
        "    a = roll((tril(rest, -1) + eye(N)) @ (triu(rest, 1) + d[..., None] * eye(N)), 1, axis=1)\n"
        "    wanted, (sign, size) = prod(d, axis=1) * (-1) ** (N - 1), linalg.slogdet(a)\n"
        "    return {'det': gap(linalg.det(a) / wanted, 1), 'slogdet': gap(sign * exp(size) / wanted, 1)}\n";
    assert_small_errors(device, body, XJ_C64, 37, 10, 10);
    assert_small_errors(device, body, XJ_C128, 9, 32, 32);
    assert_small_errors(device, body, XJ_C128, 2, 70, 70);
}

TEST_ON_DEVICES(eig_pivoted_qr_and_tridiagonal_solves_leave_small_residuals) {
    const char *body =
        "def main():\n"
        "    a, b = noise(0, B, N, N), noise(1, B, N, M)\n"
        "    (w, v), (q, r, order) = linalg.eig(a), linalg.qr(b, pivoting=True)\n"
        "    sizes = abs(diagonal(r, 0, 1, 2))\n"
        "    dl, d, du = a[:, 0] + 2, a[:, 1].at[:, 0].set(0), a[:, 2] - 2\n"
        "    band = dl[..., None] * eye(N, k=-1) + d[..., None] * eye(N) + du[..., None] * eye(N, k=1)\n"
        "    return {'eig': gap(a @ v, v * w[:, None]) + gap(linalg.norm(v, axis=1), 1),\n"
        "            'values': gap(sum(linalg.eigvals(a) ** 2, axis=1), trace(a @ a, 0, 1, 2)),\n"
        "            'qr': gap(q @ r, take_along_axis(b, order[:, None], 2)), 'order': max(sizes[:, 1:] - "
        "sizes[:, :-1]),\n"
        "            'tridiagonal': gap(band @ linalg.tridiagonal_solve(dl, d, du, b), b)}\n";
    assert_small_errors(device, body, XJ_F32, 3, 4, 6);
    assert_small_errors(device, body, XJ_C128, 2, 11, 8);
}

TEST_ON_DEVICES(det_survives_partial_products_out_of_range) {
    assert_xir_gives(device,
                     "def main():\n"
                     "    return [linalg.det(diag(array([x, x, -1 / x, 2 / x], dtype=t))) for t,\n"
                     "            x in [(f32, 1e30), (f64, 1e-200)]]\n",
                     1e-6, -2, -2);
}

TEST_ON_DEVICES(factors_are_orthogonal_and_give_the_matrix_back) {
    const char *body =
        "def skew(q):\n"
        "    return gap(H(q) @ q, eye(q.shape[-1], dtype=T))\n"
        "def main():\n"
        "    a = noise(0, B, M, N) / sqrt(M)\n"
        "    q, r = linalg.qr(a)\n"
        "    full_q, full_r = linalg.qr(a, 'complete')\n"
        "    u, s, vt = linalg.svd(a, full_matrices=False)\n"
        "    full_u, _, full_vt = linalg.svd(a)\n"
        "    w, v = linalg.eigh(a @ H(a))\n"
        "    return {'qr': gap(q @ r, a) + skew(q) + gap(full_q @ full_r, a) + skew(full_q),\n"
        "            'svd': gap(u * s[:, None] @ vt, a) + skew(u) + skew(full_u) + skew(full_vt),\n"
        "            'values': gap(linalg.svd(a, compute_uv=False), s) + gap(w[:, -1], s[:, 0] ** 2),\n"
        "            'eigh': gap(v * w[:, None] @ H(v), a @ H(a)) + skew(v)}\n";
    assert_small_errors(device, body, XJ_F32, 3, 4, 6);
    assert_small_errors(device, body, XJ_F64, 2, 40, 35);
    assert_small_errors(device, body, XJ_C64, 3, 4, 6);
    assert_small_errors(device, body, XJ_C128, 1, 34, 33);
}

TEST_ON_DEVICES(qr_and_svd_stay_orthogonal_at_low_rank_and_any_scale) {
    const char *body =
        "def main():\n"
        "    g, one = noise(0, N, N), eye(N, dtype=T)\n"
        "    a = stack([0 * g, outer(g[0], g[1]), one, 0 * g + 1, g * 10.0 ** -linspace(0, 12, N), g, g]) / "
        "4\n"
        "    scales = array([1, 1, 1, 1, 1, 1e30, 1e-30], dtype=T)[:, None, None]\n"
        "    (u, s, vt), (q, r) = linalg.svd(a * scales), linalg.qr(a * scales)\n"
        "    return {'product': gap(u * (s[:, None] / scales) @ vt, a), 'u': gap(H(u) @ u, one),\n"
        "            'vt': gap(vt @ H(vt), one), 'order': max(s[:, 1:] - s[:, :-1]) - min(s),\n"
        "            'qr': gap(q @ (r / scales), a) + gap(H(q) @ q, one)}\n";
    assert_small_errors(device, body, XJ_F32, 7, 8, 8);
    assert_small_errors(device, body, XJ_F32, 7, 36, 36);
}

/* Whole numbers times a power of two are exact, so each result is that of the plain matrix, scaled. */
TEST_ON_DEVICES(libraries_take_subnormal_and_huge_matrices) {
    const char *source =
        "def main():\n"
        "    powers = array([-136, 0, 118] if T == f32 else [-1060, 0, 1014]).astype(T)\n"
        "    root, one = exp2(powers / 2)[:, None, None], eye(N, dtype=T)\n"
        "    up, down = lambda x: x * root * root, lambda x: x / root / root\n"
        "    a, b = round(noise(0, N, N) * 64) + 768 * roll(one, 1, axis=0), round(noise(1, N, M) * 1800)\n"
        "    p, solve, triangular = round(a.T @ a / 1024), linalg.solve, linalg.solve_triangular\n"
        "    (sign, log), (plain_sign, plain_log) = linalg.slogdet(up(a)), linalg.slogdet(a)\n"
        "    lower = lambda x: tril(prim.result(prim.lu(x), index=0), -1)\n"
        "    values = lambda f, x: gap(down(f(up(x))[:, None])[1:], f(x)) / 768\n"
        "    q, r = linalg.qr(up(a))\n"
        "    return {'solve': gap(solve(up(a), up(b)), solve(a, b)),\n"
        "            'triangular': gap(triangular(up(p), up(b)), triangular(p, b)),\n"
        "            'log': gap(log / N - powers * 0.6931471805599453, plain_log / N) / 8,\n"
        "            'sign': gap(sign, plain_sign), 'lu': gap(lower(up(a)), lower(a)),\n"
        "            'cholesky': gap(linalg.cholesky(up(p)) / root, linalg.cholesky(p)) / 32,\n"
        "            'q': gap(q, linalg.qr(a)[0]), 'r': gap(down(r)[1:], linalg.qr(a)[1]) / 768,\n"
        "            'eigh': values(linalg.eigvalsh, p),\n"
        "            'svd': values(lambda x: linalg.svd(x, compute_uv=False), a)}\n";
    assert_small_errors(device, source, XJ_F32, 3, 2, 33);
    assert_small_errors(device, source, XJ_F64, 3, 2, 33);
}

TEST_ON_DEVICES(scaling_for_a_library_loses_no_small_element) {
    const char *source =
        "def main():\n"
        "    corner = lambda m: eye(33).at[:2, :2].set(array(m))\n"
        "    wide = corner([[2.0 ** 127, 0], [1, 2.0 ** -126]])\n"
        "    tiny = corner([[2.0 ** -140, 0], [2.0 ** -141, 2.0 ** 40]])\n"
        "    weak, steep = corner([[1, 2.0 ** -70], [2.0 ** -70, 0]]), corner([[1, 1], [0, 2.0 ** -100]])\n"
        "    return ([linalg.det(m) for m in (wide, tiny, weak)],\n"
        "            linalg.solve(tiny, tiny[:, 0])[0], linalg.solve(steep, eye(33)[1])[0])\n";
    assert_xir_gives(device, source, 0, 2, 0x1p-100, -0x1p-140, 1, -0x1p100);
}

/* In a batch of a singular, two non-finite and a good matrix, counts the NaNs of each result. */
static void assert_bad_matrices_stay_apart(xj_device *device, int n) {
    char *source = arena_printf(
        test_arena(),
        "def main():\n"
        "    good = 2 * eye(%d)\n"
        "    a = stack([good.at[1, 1].set(0.0), good.at[2, 0].set(inf), good.at[2, 1].set(nan), good])\n"
        "    results = [linalg.inv(a), linalg.solve_triangular(a, good[None], lower=True),\n"
        "            linalg.cholesky(a)[:, -1],\n"
        "               linalg.qr(a)[0], linalg.eigh(a)[1], linalg.svd(a)[2]]\n"
        "    sign, log = linalg.slogdet(a)\n"
        "    return [mean(isnan(x).reshape(4, -1), axis=1)\n"
        "            for x in results], sign, log[:3], linalg.det(a)[:3]\n",
        n);
    assert_xir_gives(device, source, 0, 1, 1, 1, 0, 1, 1, 1, 0, 1, 1, 1, 0, 0, 1, 1, 0, 0, 1, 1, 0, 0, 1, 1,
                     0, 0, NAN, NAN, 1, -INFINITY, NAN, NAN, 0, NAN, NAN);
}

TEST_ON_DEVICES(a_bad_matrix_gives_nan_and_spoils_no_other) {
    assert_bad_matrices_stay_apart(device, 3);
    assert_bad_matrices_stay_apart(device, 70);
}

TEST_ON_DEVICES(a_bad_complex_matrix_does_likewise) {
    for (int n = 3; n <= 70; n += 67) {
        char *source = arena_printf(
            test_arena(),
            "def main():\n"
            "    good = eye(%d, dtype=c64)\n"
            "    a = stack([good.at[1, 1].set(0.0), good.at[2, 0].set(complex(0, inf)), good])\n"
            "    results = [linalg.inv(a), linalg.cholesky(a)[:, -1], linalg.eig(a)[1], "
            "linalg.eigvals(a.imag)]\n"
            "    return [mean(isnan(x).reshape(3, -1), axis=1) for x in results], linalg.slogdet(a)\n",
            n);
        assert_xir_gives(device, source, 0, 1, 1, 0, 1, 1, 0, 0, 1, 0, 0, 1, 0, 0, 0, NAN, NAN, 1, 0,
                         -INFINITY, NAN, 0);
    }
}

TEST_ON_DEVICES(empty_matrices_have_det_one_and_orthogonal_factors) {
    assert_xir_gives(device,
                     "def main():\n"
                     "    z, tall = zeros((2, 0, 0)), zeros((2, 0))\n"
                     "    return (linalg.det(z), linalg.slogdet(z), linalg.inv(z),\n"
                     "            linalg.qr(tall, 'complete'), linalg.svd(tall),\n"
                     "            linalg.solve(eye(70), zeros((70, 0))), linalg.norm(tall,\n"
                     "            2), grad(lambda z: sum(linalg.det(z)))(z))\n",
                     0, 1, 1, 1, 1, 0, 0, 1, 0, 0, 1, 1, 0, 0, 1, 0);
}

TEST(norms_take_every_order) {
    assert_xir_gives(
        test_device("interp"),
        "def main():\n"
        "    v, m = array([3, 0, -4]), array([[1.0, -2.0], [2.0, 1.0], [0.0, 0.0]]) * array([1.0, 2.0])\n"
        "    return ([linalg.norm(v, p) for p in (None, 0, 1, 3, inf, -inf)],\n"
        "            [linalg.norm(m, p) for p in ('fro', 'nuc', 1, -1, 2, -2, inf, -inf)],\n"
        "            linalg.norm(m, 1, axis=(1, 0)))\n",
        1e-6, 5, 2, 7, cbrt(91), 4, 0, 5, 3 * sqrt(5), 6, 3, 2 * sqrt(5), sqrt(5), 5, 0, 5);
}

TEST(keywords_choose_triangles_and_batches_broadcast) {
    assert_xir_gives(
        test_device("interp"),
        "def main():\n"
        "    a = array([[4.0, 2.0], [0.0, 4.0]])\n"
        "    return (linalg.cholesky(a.T + diag(array([0, 1])), upper=True, symmetrize_input=False),\n"
        "            linalg.eigvalsh(a), linalg.eigvalsh(a, 'U', symmetrize_input=False),\n"
        "            linalg.solve_triangular(a, array([4, 6]), 'T'),\n"
        "            linalg.solve(a, array([[[6], [4]], [[4], [0]]])), linalg.solve(stack([a,\n"
        "            2 * a]), array([6, 4])))\n",
        1e-6, 2, 1, 0, 2, 3, 5, 2, 6, 1, 1, 1, 1, 1, 0, 1, 1, 0.5, 0.5);
}

TEST(wrong_operands_are_named) {
    static const char *const cases[][2] = {
        {"linalg.det(ones((2, 3)))", "det needs square matrices, not f32[2, 3]"},
        {"linalg.cholesky(ones(3))", "a matrix or a batch of them, not f32[3]"},
        {"linalg.svd(ones((2, 2), bf16))", "f32 or f64"},
        {"linalg.solve(eye(3), ones((2, 4)))", "needs 3 rows"},
        {"linalg.tridiagonal_solve(ones(2), ones(3), ones(3), ones((3, 1)))", "not f32[2] and f32[3, 1]"},
        {"linalg.qr(eye(3), 'thin')", "\"thin\""},
        {"linalg.norm(ones((2, 2, 2)), 1)", "axis="},
        {"grad(lambda x: sum(linalg.svd(x)[0]))(ones((3, 2)))", "full_matrices=False"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char *source = arena_printf(test_arena(), "def main():\n    return %s\n", cases[i][0]);
        const char *path = temp_file("wrong.xir", source, strlen(source));
        xj_graph *graph = NULL;
        assert_error(xj_graph_load(path, NULL, &graph), XJ_INVALID_PROGRAM, cases[i][1]);
    }
}

TEST(the_c_functions_build_what_xir_does) {
    xj_graph *g = xj_graph_new();
    xj_value a = xj_input(g, "a", XJ_F32, XJ_SHAPE(3, 3)), results[20];
    xj_linalg_slogdet(a, &results[0]);
    xj_linalg_qr(a, true, &results[2]);
    xj_linalg_eigh(a, &results[4]);
    xj_linalg_svd(a, false, &results[6]);
    xj_linalg_eig(a, &results[18]);
    xj_value singles[] = {xj_linalg_det(a),
                          xj_linalg_solve(a, xj_exp(a)),
                          xj_linalg_inv(a),
                          xj_linalg_solve_triangular(a, a, true),
                          xj_linalg_cholesky(a),
                          xj_linalg_eigvalsh(a),
                          xj_linalg_norm(a, XJ_AXES(1), true),
                          xj_linalg_norm(a, XJ_ALL_AXES, false),
                          xj_linalg_eigvals(a)};
    memcpy(&results[9], singles, sizeof singles);
    for (int i = 0; i < COUNT_OF(results); i++)
        xj_output(g, arena_printf(test_arena(), "out%d", i), results[i]);
    xj_device *interp = test_device("interp");
    Outputs got = run_program(interp, compile_graph(interp, g, NULL));
    xj_graph_free(g);
    const char *source =
        "def main(a: f32[3, 3]):\n"
        "    return [*linalg.slogdet(a), *linalg.qr(a, 'complete'), *linalg.eigh(a),\n"
        "            *linalg.svd(a, False), linalg.det(a),\n"
        "            linalg.solve(a, exp(a)), linalg.inv(a), linalg.solve_triangular(a, a,\n"
        "            lower=True), linalg.cholesky(a),\n"
        "            linalg.eigvalsh(a), linalg.norm(a, axis=1, keepdims=True), linalg.norm(a),\n"
        "            linalg.eigvals(a), *linalg.eig(a)]\n";
    assert_outputs_match(got, run_xir(interp, source, NULL), 0);
}
