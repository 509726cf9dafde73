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
}

TEST(every_type_and_op_reduces_and_nan_propagates) {
    write_program("types.xir",
                  "def main():\n"
                  "    r = rank()\n"
                  "    x = (r + 2) * array([1, 3])\n"
                  "    checks = [all(all_reduce(x.astype(t), op) == array(want))\n"
                  "              for t in (i8, u16, i64, f16, bf16, f64)\n"
                  "              for op, want in [('sum', [5, 15]), ('prod', [6, 54]), ('min', [2, 6]),\n"
                  "              ('max', [3, 9])]]\n"
                  "    checks += [isnan(all_reduce(where(r == k, nan, 1.0), op)) for k in (0, 1)\n"
                  "            for op in ('min', 'max')]\n"
                  "    checks += [all_reduce(zeros(0)).size == 0,\n"
                  "            grad(lambda w: all_reduce(w * (r + 1)))(1.0) == 2 * (r + 1)]\n"
                  "    return {'right': all(all_gather(stack(checks))), 'ranks': world_size()}\n");
    assert_right_on(2, run_command("%s -n 2 xjit run -d cpu types.xir", mpirun_command()));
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

static CommandResult run_pair(const char *first, const char *second) {
    write_program("first.xir", arena_printf(test_arena(), "def main():\n    return %s\n", first));
    write_program("second.xir", arena_printf(test_arena(), "def main():\n    return %s\n", second));
    CommandResult result =
        run_command("%s -n 1 xjit run -d cpu first.xir : -n 1 xjit run -d cpu second.xir", mpirun_command());
    assert_int_equal(result.status, 1);
    return result;
}

TEST(ranks_at_different_collectives_end_with_a_message) {
    assert_contains(run_pair("all_reduce(ones(3))", "all_reduce(ones(4))").err,
                    "rank 0 came to all_reduce (sum) of f32[3], but rank 1 to all_reduce (sum) of f32[4]");
}

TEST(a_rank_that_ends_early_frees_the_others) {
    assert_contains(run_pair("all_gather(all_reduce(ones(3)))", "all_reduce(ones(3))").err,
                    "but rank 1 to its end");
}

TEST(a_rank_that_fails_ends_the_job) {
    assert_contains(run_pair("all_reduce(ones(3))", "misspelt").err, "misspelt");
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
    assert_contains(result.err, "cannot open Open MPI");
    assert_contains(run_command("PMI_SIZE=2 xjit run -d cpu sums.xir").err, "use Open MPI's mpirun");
}
