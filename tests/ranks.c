/* Collectives: alone, among ranks on this machine, and when the ranks disagree. */
#include "tests/harness/ranks.h"

#include <string.h>

#include "tests/harness/programs.h"

static void write_program(const char *name, const char *source) { temp_file(name, source, strlen(source)); }

/* Each rank checks its own results, and a last collective joins the verdicts. */
static const char sums[] = "def main():\n"
                           "    n, r = world_size(), rank().astype(f32)\n"
                           "    total = n * (n - 1) / 2\n"
                           "    looped = fori_loop(0, 3, lambda i, x: all_reduce(x + r), 0.0)\n"
                           "    checks = [all(all_reduce(r + arange(5)) == total + n * arange(5)),\n"
                           "              all(all_gather(stack([r, -r]))[:, 1] == -arange(n)),\n"
                           "              looped == total * (1 + n + n * n)]\n"
                           "    return {'right': all(all_gather(stack(checks))), 'ranks': n}\n";

static void assert_right_on(int ranks, CommandResult result) {
    if (result.status != 0) fail_msg("%s", result.err);
    const char *verdict = strstr(result.out, "True");
    assert_non_null(verdict);
    assert_contains(verdict, arena_printf(test_arena(), "%d", ranks));
    assert_null(strstr(verdict + 1, "True"));
}

TEST_ON_DEVICES(alone_a_program_is_a_world_of_one) { assert_xir_gives(device, sums, 0, 1, 1); }

TEST(ranks_sum_and_gather_inside_loops_too) {
    write_program("sums.xir", sums);
    assert_right_on(3, run_command("%s -n 3 xjit run -d cpu sums.xir", mpirun_command()));
    assert_right_on(3, run_command("%s -n 3 xjit run -d cpu sums.xir", mpich_command()));
    assert_right_on(2, run_command("%s -pmi-port -n 2 xjit run -d cpu sums.xir", mpich_command()));
}

TEST(every_type_and_op_reduces_and_nan_propagates) {
    write_program("types.xir",
                  "def main():\n"
                  "    r = rank()\n"
                  "    x = (r + 2) * array([1, 3])\n"
                  "    checks = [all(all_reduce(x.astype(t), op) == array(want))\n"
                  "              for t in (i8, u16, i32, i64, f16, bf16, f64)\n"
                  "              for op, want in [('sum', [5, 15]), ('prod', [6, 54]), ('min', [2, 6]),\n"
                  "              ('max', [3, 9])]]\n"
                  "    checks += [isnan(all_reduce(where(r == k, nan, 1.0), op)) for k in (0, 1)\n"
                  "            for op in ('min', 'max')]\n"
                  "    checks += [all_reduce(zeros(0)).size == 0,\n"
                  "            grad(lambda w: all_reduce(w * (r + 1)))(1.0) == 2 * (r + 1)]\n"
                  "    return {'right': all(all_gather(stack(checks))), 'ranks': world_size()}\n");
    assert_right_on(2, run_command("%s -n 2 xjit run -d cpu types.xir", mpirun_command()));
    assert_right_on(2, run_command("%s -n 2 xjit run -d cpu types.xir", mpich_command()));
}

/* One by one in the type, each 1 is lost or a partial result overflows, whatever the order. */
TEST(half_types_accumulate_in_f32) {
    write_program(
        "halves.xir",
        "def main():\n"
        "    def each(t, *values): return roll(array(values, t), rank())\n"
        "    checks = [all_reduce(each(bf16, 256, 1, 1)) == 258, all_reduce(each(f16, 2048, 1, 1)) == 2050,\n"
        "              all_reduce(each(f16, 60000, 60000, -60000)) == 60000]\n"
        "    if PRODUCTS: checks += [all_reduce(each(f16, 1024, 1024, 2**-10), 'prod') == 1024]\n"
        "    typed = all_reduce(ones(1, bf16)).dtype == bf16\n"
        "    return {'right': all(all_gather(stack(checks))) & typed, 'ranks': world_size()}\n"
        "PRODUCTS = True\n");
    assert_right_on(3, run_command("%s -n 1 xjit run -d interp halves.xir : -n 2 xjit run -d cpu halves.xir",
                                   mpirun_command()));
    CommandResult result =
        run_command("XJIT_NCCL=%s %s -n 3 xjit-emulated run -d libraries halves.xir --set PRODUCTS=False",
                    built_path("standin/libnccl.so.2"), mpirun_command());
    assert_right_on(3, result);
    assert_null(strstr(result.err, "warning"));
}

static CommandResult run_pair(const char *launcher, const char *first, const char *second) {
    write_program("first.xir", arena_printf(test_arena(), "def main():\n    return %s\n", first));
    write_program("second.xir", arena_printf(test_arena(), "def main():\n    return %s\n", second));
    CommandResult result =
        run_command("%s -n 1 xjit run -d cpu first.xir : -n 1 xjit run -d cpu second.xir", launcher);
    assert_true(result.status != 0 && result.status != 124); /* which is timeout's */
    return result;
}

TEST(ranks_at_different_collectives_end_with_a_message) {
    assert_contains(run_pair(mpirun_command(), "all_reduce(ones(3))", "all_reduce(ones(4))").err,
                    "rank 0 came to all_reduce (sum) of f32[3], but rank 1 to all_reduce (sum) of f32[4]");
}

TEST(a_rank_that_ends_early_frees_the_others) {
    assert_contains(run_pair(mpirun_command(), "all_gather(all_reduce(ones(3)))", "all_reduce(ones(3))").err,
                    "but rank 1 to its end");
    assert_contains(run_pair(mpich_command(), "all_reduce(ones(3))", "ones(3)").err, "but rank 1 to its end");
}

TEST(a_rank_that_fails_ends_the_job) {
    assert_contains(run_pair(mpirun_command(), "all_reduce(ones(3))", "misspelt").err, "misspelt");
    assert_contains(run_pair(mpich_command(), "all_reduce(ones(3))", "misspelt").err, "misspelt");
}

/* srun --mpi=pmi2 lets the other tasks wait on, unless it hears of an abort. mpirun speaks the same protocol.
 */
TEST(under_slurm_a_rank_that_fails_aborts_the_job) {
    Phrase launcher = phrase_printf("SLURM_STEP_NUM_TASKS=2 %s -verbose", mpich_command());
    assert_contains(run_pair(launcher.at, "all_reduce(ones(3))", "misspelt").out, "abort");
}

TEST(gpus_talk_through_nccl_or_all_fall_back_to_the_host) {
    write_program("sums.xir", sums);
    const char *job =
        arena_printf(test_arena(), "XJIT_NCCL=%s %s -n 2 xjit-emulated run -d libraries sums.xir",
                     built_path("standin/libnccl.so.2"), mpirun_command());
    CommandResult result = run_command("%s", job);
    assert_right_on(2, result);
    assert_null(strstr(result.err, "warning"));
    result = run_command("STANDIN_NCCL_FAILS=1 %s", job);
    assert_right_on(2, result);
    assert_contains(result.err, "on rank 1, ncclCommInitRank failed");
}

TEST(a_job_that_cannot_be_joined_is_not_run_as_a_world_of_one) {
    write_program("sums.xir", sums);
    CommandResult result = run_command("OMPI_COMM_WORLD_SIZE=2 XJIT_MPI=absent.so xjit run -d cpu sums.xir");
    assert_int_equal(result.status, 1);
    assert_contains(result.err, "cannot open MPI");
    mpich_command();
    static const char *const launchers[] = {"PMI_SIZE=2 PMI_RANK=0", "SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=0",
                                            "SLURM_PROCID=1"};
    for (int i = 0; i < COUNT_OF(launchers); i++) {
        result = run_command("ASAN_OPTIONS=detect_leaks=0 UCX_TLS=self,sm %s xjit run -d cpu sums.xir",
                             launchers[i]);
        assert_int_equal(result.status, 1);
        assert_contains(result.err, "one of several tasks, but MPI finds it alone");
    }
}

TEST(without_collectives_each_launchers_tasks_know_their_ranks_and_need_no_mpi) {
    static const char *const cases[][2] = {
        {"SLURM_NTASKS=4 SLURM_STEP_NUM_TASKS=3 SLURM_PROCID=2", "y2.npy 2 3\n"},
        {"SLURM_NTASKS=4 SLURM_PROCID=0", "one.npy y0.npy 0 1\n"}, /* a batch script */
        {"SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=0 PMI_SIZE=5 PMI_RANK=3 PMI_FD=9", "y3.npy 3 5\n"},
        {"SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=1 OMPI_COMM_WORLD_SIZE=3 OMPI_COMM_WORLD_RANK=0",
         "one.npy y0.npy 0 3\n"}};
    write_program("p.xir", "def main():\n    return stack([rank(), world_size()])\n");
    for (int i = 0; i < COUNT_OF(cases); i++) {
        CommandResult result =
            run_command("rm -f *.npy; export XJIT_MPI=absent.so XJIT_DEVICE=interp %s\n"
                        "xjit run p.xir -o one.npy >/dev/null && xjit run p.xir -o 'y{rank}.npy' >/dev/null "
                        "&& echo *.npy $(od -An -j128 -td4 y*.npy)",
                        cases[i][0]);
        assert_string_equal(result.out, cases[i][1]);
    }
}

TEST(a_tasks_place_on_its_machine_picks_its_gpu) {
    static const char *const launchers[] = {"PMI_SIZE=8 PMI_RANK=0 MPI_LOCALRANKID=2 SLURM_LOCALID=1",
                                            "PMI_SIZE=8 PMI_RANK=0 SLURM_STEP_NUM_TASKS=8 SLURM_LOCALID=2"};
    write_program("p.xir", "def main():\n    return ones(2)\n");
    for (int i = 0; i < COUNT_OF(launchers); i++)
        assert_contains(run_command("%s STANDIN_gpus=4 XJIT_LIBCUDA=%s xjit explain p.xir", launchers[i],
                                    built_path("standin/libcuda.so.1"))
                            .out,
                        "on cuda:2");
}

static void check_host(const char *compiler, const char *launcher) {
#ifdef XJIT_SANITIZED
    skip_because("it links the library as a user does, without a sanitizer");
#endif
    if (run_command("command -v %s", compiler).status != 0)
        skip_because("an MPI's compiler is not installed");
    CommandResult result =
        run_command("%s -I%s -I%s %s -L%s -lxjit -Wl,-rpath,%s -o host && %s -n 2 ./host", compiler,
                    project_path("include"), project_path(""), project_path("tests/hosts/mpi.c"),
                    built_path(""), built_path(""), launcher);
    if (result.status) fail_msg("status %d: %s", result.status, result.err);
    assert_string_equal(result.out, "3 of 2\n3 of 2\n");
}

TEST(a_host_may_start_and_use_open_mpi_itself) { check_host("mpicc.openmpi", mpirun_command()); }
TEST(a_host_may_start_and_use_mpich_itself) { check_host("mpicc.mpich", mpich_command()); }
