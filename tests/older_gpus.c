/* The code for older cards, run on whatever real one there is: its driver compiles their PTX too. */
#include "runtime/device.h"
#include "tests/harness/programs.h"

static const char SOURCE[] =
    "def main(x: f32[1024, 1024], h: bf16[300, 520], q: f32[4, 256, 64]):\n"
    "    noise, whole = random.normal(random.key(1), x.shape), floor(4 * h)\n"
    "    products = gelu(x @ noise), whole @ whole.T, matmul(x, x[:, :256], precision='tf32')\n"
    "    attention = softmax(q @ q.mT / 8) @ q\n"
    "    loops = softmax(x + x.T), x.var(0), exp(h.astype(f16)), cumsum(x, 1), argsort(x[:3])\n"
    "    return products, attention, loops, linalg.slogdet(noise.reshape(-1, 8, 8) + 9 * eye(8))\n";

static void check_as_card(const char *name) {
    xj_device *card = test_device("cuda"), *device = NULL;
    Target target;
    assert_ok(target_named(name, &target));
    if (card->target.sm < target.sm) skip_because("the GPU is older still");
    assert_ok(xj_device_open("cuda", &device));
    device->target =
        target_gpu(target.sm, card->driver_version, card->target.multiprocessors, target.shared_bytes);
    Outputs got = run_xir(device, SOURCE, NULL);
    xj_device_close(device);
    assert_outputs_match(got, run_xir(test_device("cpu"), SOURCE, NULL), 1e-5);
}

TEST(code_for_sm_61_runs_right_on_a_newer_card) { check_as_card("sm_61"); }
TEST(code_for_sm_80_runs_right_on_a_newer_card) { check_as_card("sm_80"); }
