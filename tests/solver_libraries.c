/* Finding the solver libraries, and every state that cuSOLVER can be in, played by a stand-in. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/cpu/machine.h"
#include "runtime/shared_library.h"
#include "tests/harness/harness.h"

/* Calls each routine for one matrix and for a batch, in each type, and checks what it gives. */
static const char every_routine[] =
    "def errors(batch, n, t):\n"
    "    x = random.uniform(random.key(0), (batch, n, n)) - 0.5\n"
    "    a = complex(x, x[:, ::-1]).astype(t) / n + roll(eye(n), 1, 0)\n"
    "    b, c, p = a[..., :3], a[:, :3, :3], a @ conj(a.mT)\n"
    "    l, (q, r), (w, v), (u, s, vt) = linalg.cholesky(p), linalg.qr(b), linalg.eigh(p), linalg.svd(c)\n"
    "    pairs = [(a @ linalg.solve(a, b), b), (l @ linalg.solve_triangular(l, b, lower=True), b),\n"
    "             (l @ conj(l.mT), p), (q @ r, b), (v * w[:, None] @ conj(v.mT), p),\n"
    "             (u * s[:, None] @ vt, c),\n"
    "             (linalg.svd(c, compute_uv=False), s), (abs(linalg.det(a)) ** 2, prod(w, axis=1))]\n"
    "    return stack([max(abs(x - y)) < 1e-4 for x, y in pairs])\n"
    "def main():\n"
    "    return {'right': all(stack([errors(1, 66, f32), errors(2, 66, f64), errors(3, 4, f32),\n"
    "            errors(1, 66, c128), errors(2, 66, c64), errors(3, 4, c128)]))}\n";

static const char one_routine[] =
    "def main():\n"
    "    return {'right': all(linalg.solve(2 * stack([eye(66)] * 2), ones(66)) == 0.5)}\n";

static CommandResult run_with(const char *environment, const char *device, const char *source) {
    temp_file("program.xir", source, strlen(source));
    return run_command("%s xjit-emulated run -d %s program.xir", environment, device);
}

static const char *standin_failing_at(long call) {
    return arena_printf(test_arena(), "XJIT_CUSOLVER=%s STANDIN_CUSOLVER_FAILS=%ld",
                        built_path("standin/libcusolver.so.12"), call);
}

static void assert_right(CommandResult result, int warnings) {
    if (result.status != 0) fail_msg("%s", result.err);
    assert_contains(result.out, "True");
    for (const char *at = result.err; (at = strstr(at, "warning")); at++) warnings--;
    if (warnings != 0) fail_msg("wrong number of warnings in: %s", result.err);
}

TEST(every_routine_works_through_cusolver) {
    CommandResult result = run_with(standin_failing_at(0), "libraries", every_routine);
    assert_right(result, 0);
    assert_contains(result.err, "calls, 0 handles open");
}

TEST(a_missing_cusolver_means_one_warning_and_the_host) {
    CommandResult result = run_with("XJIT_CUSOLVER=absent.so", "libraries", one_routine);
    assert_right(result, 1);
    assert_contains(result.err, "set XJIT_CUSOLVER");
    assert_contains(run_with("XJIT_CUSOLVER=libm.so.6", "libraries", one_routine).err,
                    "lacks cusolverDnCreate");
}

TEST(a_failed_cusolver_call_is_retried_and_then_made_on_the_host) {
    const char *report = strstr(run_with(standin_failing_at(0), "libraries", one_routine).err, "cusolver: ");
    assert_non_null(report);
    long calls = strtol(report + strlen("cusolver: "), NULL, 10);
    assert_true(calls > 5);
    for (long call = 1; call <= calls; call++) {
        bool for_good = call % 2;
        CommandResult result =
            run_with(standin_failing_at(for_good ? -call : call), "libraries", one_routine);
        assert_right(result, for_good);
        assert_contains(result.err, "calls, 0 handles open");
        if (for_good) assert_contains(result.err, " free: it needs");
    }
}

TEST(what_cusolver_gives_up_on_is_found_on_the_host) {
    static const char *const cases[][3] = {{"40", "linalg.eigvalsh(a)", "eigh did not converge for matrix 2"},
                                           {"4", "linalg.eigvalsh(a)", "eigh did not converge for matrix 2"},
                                           {"4", "linalg.svd(a)[1]", "svd did not converge for matrix 2"}};
    char *environment = arena_printf(test_arena(), "%s STANDIN_CUSOLVER_DIVERGES=1", standin_failing_at(0));
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Phrase source = phrase_printf("def main():\n"
                                      "    a = stack([k * eye(%s) for k in (1, 2, 4)])\n"
                                      "    return {'right': all(%s.T == array([1, 2, 4]))}\n",
                                      cases[i][0], cases[i][1]);
        CommandResult result = run_with(environment, "libraries", source.at);
        assert_right(result, 1);
        assert_contains(result.err, cases[i][2]);
    }
}

TEST(the_batched_routines_that_an_old_cusolver_gets_wrong_are_avoided) {
    char *environment = arena_printf(test_arena(), "%s STANDIN_CUSOLVER_OLD=1", standin_failing_at(0));
    assert_right(run_with(environment, "libraries", every_routine), 0);
}

TEST(the_remedy_names_the_pip_package_for_the_driver_and_the_card) {
    static const char *const cases[][3] = {
        {"STANDIN_sm=75", "nvidia-cusolver,", "nvidia-nccl-cu13"},
        {"STANDIN_sm=70", "nvidia-cusolver-cu12", "nvidia-nccl-cu12"},
        {"STANDIN_version=12080", "nvidia-cusolver-cu12", "nvidia-nccl-cu12"},
        {"STANDIN_version=11080", "nvidia-cusolver-cu11", "nvidia-nccl-cu11"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Phrase environment =
            phrase_printf("%s XJIT_CUSOLVER=absent XJIT_NCCL=absent OMPI_COMM_WORLD_SIZE=1", cases[i][0]);
        assert_contains(run_with(environment.at, "libraries", one_routine).err, cases[i][1]);
        assert_contains(
            run_with(environment.at, "libraries", "def main():\n    return all_reduce(1.0)\n").err,
            cases[i][2]);
    }
}

TEST(a_message_gives_a_card_its_own_compute_capability) {
    char *environment = arena_printf(test_arena(), "%s STANDIN_sm=120", standin_failing_at(-1));
    assert_contains(run_with(environment, "libraries", one_routine).err, "on an sm_120 GPU");
}

TEST(a_library_is_found_in_pips_folders) {
    const char *folder = "venv/lib/python3.12/site-packages/nvidia/cusolver/lib";
    assert_int_equal(run_command("mkdir -p %s && cp %s %s/libsought.so.1", folder,
                                 built_path("standin/libnccl.so.2"), folder)
                         .status,
                     0);
    void *function = NULL;
    SharedLibrary library = {.title = "it",
                             .variable = "XJIT_SOUGHT",
                             .symbols = (LibrarySymbol[]){{"ncclGroupEnd", (void *)&function, false}, {0}}};
    setenv("VIRTUAL_ENV", temp_path("venv"), true);
    xj_status status =
        shared_library_open(&library, (const char *[]){"libsought.so.2", "libsought.so.1", NULL}, "");
    unsetenv("VIRTUAL_ENV");
    assert_ok(status);
    assert_non_null(function);
}

TEST(a_missing_lapacke_is_named_and_small_matrices_do_without) {
    CommandResult result = run_with("XJIT_LAPACKE=absent.so", "cpu", one_routine);
    assert_int_equal(result.status, 1);
    assert_contains(result.err, "cannot open LAPACKE");
    assert_contains(result.err, "set XJIT_LAPACKE");
    assert_right(
        run_with("XJIT_LAPACKE=absent.so", "cpu", "def main():\n    return linalg.det(2 * eye(3)) == 8\n"),
        0);
}

static const char *debian_library(const char *name) {
    const char *path = arena_printf(test_arena(), "/usr/lib/x86_64-linux-gnu/%s", name);
    if (access(path, F_OK)) skip_because("that build of LAPACK is not installed");
    return path;
}

TEST(a_lapacke_with_64_bit_integers_is_refused) {
    Phrase environment = phrase_printf("XJIT_LAPACKE=%s", debian_library("liblapacke64.so.3"));
    CommandResult result = run_with(environment.at, "cpu", one_routine);
    assert_int_equal(result.status, 1);
    assert_contains(result.err, "64-bit integers");
    result = run_command("%s xjit doctor", environment.at);
    assert_int_equal(result.status, 1);
    assert_contains(result.out, "64-bit integers");
}

static const char many_matrices[] =
    "def main():\n    return all(linalg.det(ones((64, 1, 1)) * eye(200)) == 1)\n";

/* OpenMP tells of each team that it starts. */
TEST(openmp_starts_a_team_for_one_large_matrix_but_none_in_a_worker) {
    if (allowed_processors() < 2) skip_because("OpenBLAS would start no team");
    Phrase environment = phrase_printf("LD_LIBRARY_PATH=%s XJIT_THREADS=3 OMP_NUM_THREADS=2 "
                                       "OMP_DISPLAY_AFFINITY=true OMP_AFFINITY_FORMAT='team of %%N'",
                                       debian_library("openblas-openmp"));
    CommandResult result = run_with(environment.at, "cpu", many_matrices);
    assert_right(result, 0);
    assert_string_equal(result.err, "");
    result = run_with(environment.at, "cpu", "def main():\n    return linalg.det(eye(400)) == 1\n");
    assert_right(result, 0);
    assert_contains(result.err, "team of 2");
}

TEST(openblas_has_no_more_callers_than_it_was_built_for) {
    static const char *const cases[][2] = {{"MAX_THREADS=3", "3 at once\n"},
                                           {"SINGLE_THREADED", "1 at once\n"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Phrase environment =
            phrase_printf("XJIT_THREADS=8 XJIT_LAPACKE=%s STANDIN_OPENBLAS='OpenBLAS 0.3 %s'",
                          built_path("standin/liblapacke.so.3"), cases[i][0]);
        assert_string_equal(run_with(environment.at, "cpu", many_matrices).err, cases[i][1]);
    }
}

TEST(under_a_cap_on_address_space_lapack_answers_or_says_why_not) {
#ifdef XJIT_SANITIZED
    skip_because("a sanitizer cannot start under the cap");
#endif
    const char source[] = "def main():\n    return all(linalg.slogdet(ones((4, 1, 1)) * eye(100))[1] == 0)\n";
    temp_file("p.xir", source, strlen(source));
    CommandResult result =
        run_command("export OPENBLAS_NUM_THREADS=2; xjit run p.xir -d cpu --threads 2\n"
                    "for mib in 300 400 500 600 700 800 2000; do\n"
                    "  (ulimit -v $((mib * 1024)); timeout 20 xjit run p.xir -d cpu --threads 2 || echo $?)\n"
                    "done | sort -u");
    assert_string_equal(result.out, "out: bool = True\n1\nout: bool = True\n");
    assert_contains(result.err, "out of address space");
}
