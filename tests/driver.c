/* Every state of the CUDA driver ends in a result or in one message with the cause and the remedy. Each runs
 * in a process of its own, on the stand-in driver. */
#include <string.h>

#include "runtime/cuda/driver.h"
#include "tests/harness/harness.h"

static const char SOURCE[] = "def main():\n    return cumsum(arange(N) % 5)[-1]\nN = 10\n";

/* `settings` are the stand-in's, as in "sm=61 gpus=2". */
static CommandResult on_standin(const char *settings, const char *command) {
    temp_file("p.xir", SOURCE, strlen(SOURCE));
    return run_command("mkdir -p lib; for name in cuda nvidia-ml; do ln -sf %s lib/lib$name.so.1; done; "
                       "for setting in %s; do export STANDIN_$setting; done; unset CUDA_VISIBLE_DEVICES; "
                       "export LD_LIBRARY_PATH=$PWD/lib XJIT_LIBCUDA=libcuda.so.1 XJIT_CACHE_DIR=$PWD/cache "
                       "XJIT_CUSOLVER=none; %s",
                       built_path("standin/libcuda.so.1"), settings, command);
}

static void check_refusal(const char *settings, const char *command, const char *reason) {
    CommandResult result = on_standin(settings, command);
    assert_contains(result.err, reason);
    assert_int_equal(result.status, 1);
}

/* `auto` gives the same reason, and the right answer from the CPU. */
static void check_unusable(const char *settings, const char *reason) {
    check_refusal(settings, "xjit run -d cuda p.xir", reason);
    CommandResult result = on_standin(settings, "xjit run p.xir");
    assert_contains(result.err, reason);
    assert_contains(result.err, "CPU");
    assert_contains(result.out, "20");
    result = on_standin(settings, "xjit doctor");
    assert_contains(result.out, reason);
    assert_int_equal(result.status, 1);
}

static void walk(const char *settings, const char *scenario) {
    CommandResult result =
        on_standin(settings, phrase_printf("%s %s", built_path("programs/driver_walk"), scenario).at);
    assert_string_equal(result.err, "");
    assert_int_equal(result.status, 0);
}

TEST(with_no_driver_the_message_says_how_to_get_one) {
    Driver driver;
    driver_open(&driver, (const char *[]){"/absent/libcuda.so.1", "libcuda.absent.1", NULL});
    assert_int_equal(driver.device_count, 0);
    assert_contains(xj_last_error(), "no NVIDIA driver (libcuda.absent.1");
    check_refusal("", "XJIT_LIBCUDA=/absent xjit run -d cuda p.xir", "XJIT_LIBCUDA");
    check_refusal("", "XJIT_LIBCUDA=libm.so.6 xjit run -d cuda p.xir", "lacks cuDriverGetVersion");
}

TEST(with_no_gpu_auto_takes_the_cpu_quietly) {
    check_refusal("gpus=0", "CUDA_VISIBLE_DEVICES=9 xjit run -d cuda p.xir", "CUDA_VISIBLE_DEVICES is '9'");
    CommandResult result = on_standin("gpus=0", "xjit run p.xir && xjit doctor");
    assert_string_equal(result.err, "");
    assert_contains(result.out, "sees no GPU");
}

TEST(the_toolkits_stub_is_named) { check_unusable("every_result=34", "toolkit's stub"); }
TEST(a_driver_too_old_is_named) { check_unusable("version=10020", "for CUDA 10.2"); }
TEST(a_card_too_old_is_named) { check_unusable("sm=52", "sm_52"); }
TEST(mismatched_driver_parts_are_named) { check_unusable("init_result=803", "Reboot"); }
TEST(a_missing_jit_is_named) { check_unusable("jit_result=221", "libnvidia-ptxjitcompiler"); }

TEST(no_room_for_the_context_names_the_needed_and_free_memory) {
    check_unusable("free_mib=100", "needs about 526.0 MiB, with 100.0 MiB free");
}

TEST(no_room_for_the_program_sends_auto_to_the_cpu) {
    check_refusal("free_mib=501", "xjit run -d cuda p.xir --set N=1000000", "MiB, with 1");
    CommandResult result = on_standin("free_mib=501", "xjit run p.xir --set N=1000000");
    assert_contains(result.err, "out of memory on cuda:0");
    assert_contains(result.out, "2000000");
}

TEST(a_jit_failure_shows_its_log) {
    check_refusal("kernel_result=218", "xjit run -d cuda p.xir", "line 12; error : planted");
}

TEST(a_failed_launch_is_explained) {
    check_refusal("launch_result=701", "xjit run -d cuda p.xir", "cuLaunchKernel failed");
    check_refusal("launch_result=702", "xjit run -d cuda p.xir", "watchdog");
}

TEST(an_error_that_outlasts_its_call_means_a_lost_gpu) {
    static const int results[] = {214, 226, 700, 702, 710, 714, 719, 721, 810, 911};
    for (int i = 0; i < COUNT_OF(results); i++) walk("", phrase_printf("lost %d", results[i]).at);
}

TEST(each_of_four_gpus_can_be_chosen) {
    assert_contains(on_standin("gpus=4", "xjit devices").out, "cuda:3");
    assert_int_equal(on_standin("gpus=4", "xjit run -d cuda:3 p.xir").status, 0);
    check_refusal("gpus=4", "xjit run -d cuda:4 p.xir", "the last is cuda:3");
    assert_contains(on_standin("gpus=4 full_gpus=2", "xjit bench p.xir --json").out, "cuda:2");
}

TEST(the_doctor_checks_what_a_gpu_computes) {
    assert_contains(on_standin("", "xjit doctor").out, "gave 3 instead of 9");
}

TEST(a_driver_that_sees_no_gpu_hides_no_other) { walk("", "wsl"); }
TEST(a_cuda_11_3_driver_with_an_sm_61_card_works) { walk("version=11030 sm=61", "target 61 73"); }
TEST(a_gpu_newer_than_llvm_knows_works) { walk("sm=120", "target 90 85"); }
TEST(steps_replay_as_graphs_and_a_counted_loop_never_waits) { walk("", "replay"); }
TEST(graphs_can_be_turned_off) { walk("", "no_graphs"); }
TEST(a_cache_hit_runs_no_jit) { walk("", "cache"); }
TEST(freed_memory_is_reused_given_back_under_pressure_and_not_held_when_idle) {
    walk("free_mib=600", "memory");
}
TEST(work_is_ordered_on_the_callers_stream) { walk("", "stream"); }
TEST(a_forked_child_finds_its_gpu_lost) { walk("", "fork"); }
TEST(each_driver_call_may_fail_in_turn) { walk("", "calls"); }
TEST(each_allocation_for_a_gpu_may_fail_in_turn) { walk("", "allocations"); }

#if __has_include(<cuda.h>)
#include <cuda.h>
#endif

#if CUDA_VERSION >= 13000
#define SAME_VALUE(ours, theirs, value) assert_int_equal(ours, theirs);
#define SAME_TYPE(name, suffix, parameters) \
    assert_true(__builtin_types_compatible_p(CudaResult parameters, __typeof__(name##suffix)));

/* cuda.h's macros give the symbol that a name stands for. */
#define TEXT_OF(name) #name
#define SAME_SYMBOL(name, suffix, parameters) \
    if (strcmp(#name, "cuEventElapsedTime") != 0) assert_string_equal(#name #suffix, TEXT_OF(name));

#define ALL_FUNCTIONS(X) DRIVER_FUNCTIONS(X) DRIVER_NEWER_FUNCTIONS(X) DRIVER_CONDITIONAL_FUNCTIONS(X)

TEST(our_declarations_are_those_of_cuda_h) {
    assert_int_equal(sizeof(ConditionalNode), sizeof(CUgraphNodeParams));
    assert_int_equal(offsetof(ConditionalNode, kind), offsetof(CUgraphNodeParams, conditional.type));
    assert_int_equal(offsetof(ConditionalNode, bodies), offsetof(CUgraphNodeParams, conditional.phGraph_out));
    assert_int_equal(offsetof(ConditionalNode, context), offsetof(CUgraphNodeParams, conditional.ctx));
    DRIVER_CONSTANTS(SAME_VALUE) ALL_FUNCTIONS(SAME_TYPE) ALL_FUNCTIONS(SAME_SYMBOL)
}
#else
TEST(our_declarations_are_those_of_cuda_h) {
    skip_because("the CUDA toolkit, of 13.0 or later, is not installed");
}
#endif
