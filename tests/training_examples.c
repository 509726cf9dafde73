/* The examples that train: train_mnist, alone and on several ranks, and the normalising flow. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/harness/programs.h"
#include "tests/harness/ranks.h"

enum { COUNT = 640, SIDE = 4, PIXELS = SIDE * SIDE, CLASSES = 5, EPOCHS = 4 };

/* Noisy images, in which the pixel that the label names is bright. The training files are gzipped. */
static void write_dataset(void) {
    uint8_t images[16 + COUNT * PIXELS] = {0, 0, 8, 3,    0, 0, COUNT >> 8, COUNT & 255,
                                           0, 0, 0, SIDE, 0, 0, 0,          SIDE};
    uint8_t labels[8 + COUNT] = {0, 0, 8, 1, 0, 0, COUNT >> 8, COUNT & 255};
    for (uint32_t i = 0; i < COUNT * PIXELS; i++) {
        labels[8 + i / PIXELS] = i / PIXELS % CLASSES;
        images[16 + i] = i % PIXELS == labels[8 + i / PIXELS] ? 255 : (i * i * 2654435761U) >> 26;
    }
    temp_file("train-images-idx3-ubyte", images, sizeof images);
    temp_file("train-labels-idx1-ubyte", labels, sizeof labels);
    temp_file("t10k-images-idx3-ubyte", images, sizeof images);
    temp_file("t10k-labels-idx1-ubyte", labels, sizeof labels);
    assert_int_equal(run_command("gzip train-*").status, 0);
}

static CommandResult train(const char *launcher, const char *checkpoint) {
    return run_command("XJIT_DEVICE=cpu %s %s . %s %d", launcher, built_path("examples/train_mnist"),
                       checkpoint, EPOCHS);
}

static double loss_in(CommandResult result, int epoch) {
    const char *start = arena_printf(test_arena(), "epoch %d: loss ", epoch);
    if (result.status != 0) fail_msg("%s", result.err);
    assert_contains(result.out, start);
    return strtod(strstr(result.out, start) + strlen(start), NULL);
}

TEST(train_mnist_learns_and_saves_the_same_bits_on_every_run) {
    write_dataset();
    CommandResult first = train("XJIT_THREADS=1", "first.safetensors");
    assert_true(loss_in(first, EPOCHS) < loss_in(first, 1) / 4);
    assert_contains(first.out, "test accuracy 100.00%");
    assert_int_equal(train("XJIT_THREADS=3", "second.safetensors").status, 0);
    assert_int_equal(run_command("cmp first.safetensors second.safetensors").status, 0);

    xj_file *file = NULL;
    assert_ok(xj_file_open(temp_path("first.safetensors"), &file));
    assert_int_equal(xj_file_count(file), 4);
    xj_file_close(file);
}

TEST(train_mnist_on_several_ranks_follows_the_loss_of_one) {
    write_dataset();
    CommandResult alone = train("", "alone.npz");
    for (int ranks = 2; ranks <= 4; ranks += 2) {
        CommandResult shared =
            train(arena_printf(test_arena(), "%s -n %d", mpirun_command(), ranks), "shared.npz");
        for (int epoch = 1; epoch <= EPOCHS; epoch++)
            assert_true(fabs(loss_in(shared, epoch) - loss_in(alone, epoch)) < 1e-5);
    }
}

TEST(train_mnist_names_a_missing_or_damaged_file) {
    const char *leaks_unchecked = "ASAN_OPTIONS=detect_leaks=0";
    assert_contains(train(leaks_unchecked, "unused.npz").err, "cannot open ./train-images-idx3-ubyte");
    write_dataset();
    assert_int_equal(run_command("truncate -s -1 t10k-labels-idx1-ubyte").status, 0);
    CommandResult result = train(leaks_unchecked, "unused.npz");
    assert_int_equal(result.status, 1);
    assert_contains(result.err, "t10k-labels-idx1-ubyte is damaged");
}

TEST(the_flow_comes_close_to_the_best_possible_likelihood) {
    Outputs losses =
        run_xir(test_device("cpu"), read_whole_file(project_path("examples/flow.xir"), NULL), NULL);
    double first = output_at(&losses.at[0], 0), last = output_at(&losses.at[1], 0),
           best = output_at(&losses.at[2], 0);
    assert_true(first > best + 2);
    assert_true(fabs(last - best) < 0.3);
}
