/* That the GPU emulator notices the faults that it is relied on to notice. */
#include "tests/support/emulator.h"

#include "tests/harness/harness.h"

enum { THREADS = 2 * WARP, SHARED_BYTES = 64 };

static xj_status launch(void (*kernel)(void)) {
    return emulator_launch(
        &(Dispatch){.kernel = (void *)kernel, .tasks = 2, .threads = THREADS, .scratch_bytes = SHARED_BYTES});
}

static void pass_indices_round(void) {
    int thread = emulator_thread();
    const uint64_t *all = emulator_exchange(&(uint64_t){thread}, 1);
    if (all[(thread + 1) % WARP] != (uint64_t)(thread - thread % WARP + (thread + 1) % WARP))
        emulator_fault("a wrong word");
}

static void wait_in_odd_threads(void) {
    if (emulator_thread() % 2) emulator_sync(WARP);
}

static void overrun_shared_memory(void) { emulator_shared()[SHARED_BYTES] = 0; }

TEST(a_launch_fails_if_threads_diverge_at_a_sync_or_overrun_shared_memory) {
    assert_error(launch(wait_in_odd_threads), XJ_DEVICE_ERROR, "that others skip");
    assert_error(launch(overrun_shared_memory), XJ_DEVICE_ERROR, "past the end");
    assert_ok(launch(pass_indices_round));
}
