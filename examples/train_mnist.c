/* Trains a two-layer network on images in MNIST's idx format, and saves its weights.
 *
 *     train_mnist [FOLDER [CHECKPOINT [EPOCHS]]]
 *     mpirun -n 4 train_mnist ...      the same training, with each batch shared among the ranks
 *
 * FOLDER holds {train,t10k}-{images-idx3,labels-idx1}-ubyte, gzipped or not. The default is where Debian's
 * dataset-fashion-mnist puts them. XJIT_DEVICE picks the device. */
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
#include <xjit.h>
#include <zlib.h>

enum { HIDDEN = 256, BATCH = 128, DEFAULT_EPOCHS = 10, STEPS_PER_REPORT = 50 };
#define LEARNING_RATE 0.1
#define MOMENTUM 0.9

/* The arrays of a training step: it updates the first STATE_COUNT in place, and reads the others. */
enum { W1, B1, W2, B2, WEIGHT_COUNT };
enum {
    VELOCITIES = WEIGHT_COUNT,
    STEP = 2 * WEIGHT_COUNT,
    LOSS,
    STATE_COUNT,
    IMAGES = STATE_COUNT,
    LABELS,
    ARRAY_COUNT
};
static const char *const names[ARRAY_COUNT] = {"w1",  "b1",  "w2",   "b2",   "vw1",    "vb1",
                                               "vw2", "vb2", "step", "loss", "images", "labels"};

__attribute__((format(printf, 1, 2))) static _Noreturn void die(const char *format, ...) {
    va_list args;
    va_start(args, format);
    fputs("train_mnist: ", stderr);
    vfprintf(stderr, format, args);
    fputs("\n", stderr);
    va_end(args);
    exit(1);
}

static void check(xj_status status) {
    if (status) die("%s", xj_last_error());
}

static void print_warning(const char *message, void *user) {
    (void)user;
    fprintf(stderr, "train_mnist: warning: %s\n", message);
}

/* ---- Data ---- */

typedef struct {
    xj_array *images, *labels; /* u8[count, pixels] and u8[count] */
    int64_t count, pixels, classes;
} Dataset;

static int64_t read_big_endian(gzFile file) {
    uint8_t bytes[4];
    if (gzread(file, bytes, 4) != 4) return 0;
    return (int64_t)bytes[0] << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3];
}

/* Returns the bytes of an idx file of `rank` axes: `count` items of `size` each. */
static uint8_t *read_idx(const char *folder, const char *part, const char *kind, int rank, int64_t *count,
                         int64_t *size) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s-%s-idx%d-ubyte", folder, part, kind, rank);
    if (access(path, F_OK) != 0)
        snprintf(path, sizeof path, "%s/%s-%s-idx%d-ubyte.gz", folder, part, kind, rank);
    gzFile file = gzopen(path, "rb");
    if (!file) die("cannot open %s: name a folder of idx files, or install dataset-fashion-mnist", path);
    if (read_big_endian(file) != 0x800 + rank) die("%s is not an idx file of bytes with %d axes", path, rank);
    *count = read_big_endian(file);
    *size = 1;
    for (int axis = 1; axis < rank && *size <= INT32_MAX; axis++) *size *= read_big_endian(file);
    if (*count < 1 || *size < 1 || *size > INT32_MAX / *count)
        die("%s must hold some %s, under 2 GiB in all", path, kind);
    uint8_t *data = malloc(*count * *size);
    if (!data) die("there is no memory for %s", path);
    if (gzread(file, data, (unsigned)(*count * *size)) != *count * *size || gzgetc(file) != -1 ||
        gzclose(file) != Z_OK)
        die("%s is damaged, or not as long as its header says", path);
    return data;
}

static Dataset load_dataset(xj_device *device, const char *folder, const char *part) {
    Dataset set = {0};
    int64_t label_count = 0, label_size = 0;
    uint8_t *images = read_idx(folder, part, "images", 3, &set.count, &set.pixels);
    uint8_t *labels = read_idx(folder, part, "labels", 1, &label_count, &label_size);
    if (label_count != set.count)
        die("%s has %lld %s images but %lld labels", folder, (long long)set.count, part,
            (long long)label_count);
    for (int64_t i = 0; i < set.count; i++)
        if (labels[i] >= set.classes) set.classes = labels[i] + 1;
    check(xj_array_from_host(device, XJ_U8, XJ_SHAPE(set.count, set.pixels), images, &set.images));
    check(xj_array_from_host(device, XJ_U8, XJ_SHAPE(set.count), labels, &set.labels));
    free(images);
    free(labels);
    return set;
}

/* ---- The programs ---- */

static xj_value times(xj_value x, double factor) { return xj_mul(x, xj_scalar(x.graph, factor)); }

static xj_value logits_of(const xj_value *weights, xj_value images) {
    xj_value x = times(xj_astype(images, XJ_F32), 1.0 / 255);
    xj_value hidden = xj_relu(xj_add(xj_matmul(x, weights[W1]), weights[B1]));
    return xj_add(xj_matmul(hidden, weights[W2]), weights[B2]);
}

/* A graph that has an input like each of the arrays. */
static xj_graph *graph_over(xj_array *const *arrays, xj_value *inputs) {
    xj_graph *g = xj_graph_new();
    for (int i = 0; i < ARRAY_COUNT; i++)
        inputs[i] = xj_input(g, names[i], xj_array_dtype(arrays[i]), xj_array_shape(arrays[i]));
    return g;
}

static xj_program *compile(xj_graph *g, xj_device *device) {
    xj_program *program = NULL;
    check(xj_compile(g, device, NULL, &program));
    xj_graph_free(g);
    return program;
}

static void initialize(xj_device *device, const Dataset *set, xj_array **state) {
    xj_shape shapes[WEIGHT_COUNT] = {XJ_SHAPE(set->pixels, HIDDEN), XJ_SHAPE(HIDDEN),
                                     XJ_SHAPE(HIDDEN, set->classes), XJ_SHAPE(set->classes)};
    xj_graph *g = xj_graph_new();
    for (int i = 0; i < WEIGHT_COUNT; i++) {
        double spread = shapes[i].rank == 2 ? sqrt(2.0 / (double)shapes[i].dims[0]) : 0;
        xj_output(g, names[i], times(xj_random_normal(xj_random_key(g, i), XJ_F32, shapes[i]), spread));
        check(xj_array_new(device, XJ_F32, shapes[i], &state[VELOCITIES + i]));
    }
    xj_program *program = compile(g, device);
    check(xj_run(program, NULL, 0, state, WEIGHT_COUNT));
    xj_program_free(program);
    check(xj_array_new(device, XJ_I32, XJ_SCALAR_SHAPE, &state[STEP]));
    check(xj_array_new(device, XJ_F32, XJ_SCALAR_SHAPE, &state[LOSS]));
}

/* Every rank draws the same batch, and takes its own share of it. */
static xj_value draw_rows(xj_value step, int64_t count, int ranks) {
    xj_value key = xj_random_fold_in(xj_random_key(step.graph, WEIGHT_COUNT), step);
    return xj_take(xj_random_randint(key, XJ_SHAPE(ranks, BATCH / ranks), 0, count), xj_rank(step.graph), 0);
}

/* Gradient descent with momentum, at a rate that falls to 0 over `steps`. The loss is added to LOSS. */
static xj_program *compile_step(xj_device *device, xj_array *const *arrays, const Dataset *set, int64_t steps,
                                int ranks) {
    xj_value in[ARRAY_COUNT], out[STATE_COUNT], gradients[WEIGHT_COUNT];
    xj_graph *g = graph_over(arrays, in);
    xj_value rows = draw_rows(in[STEP], set->count, ranks);
    xj_value log_chances = xj_log_softmax(logits_of(in, xj_take(in[IMAGES], rows, 0)), -1);
    xj_value wanted = xj_one_hot(xj_take(in[LABELS], rows, 0), set->classes);
    xj_value loss = times(xj_sum(xj_mul(wanted, log_chances), XJ_ALL_AXES, false), -1.0 / BATCH);
    xj_grad(loss, (xj_values){in, WEIGHT_COUNT}, gradients);

    xj_value rate =
        times(xj_astype(xj_sub(xj_int(g, steps), in[STEP]), XJ_F32), LEARNING_RATE / (double)steps);
    for (int i = 0; i < WEIGHT_COUNT; i++) {
        out[VELOCITIES + i] = xj_add(times(in[VELOCITIES + i], MOMENTUM), xj_all_reduce(gradients[i], "sum"));
        out[i] = xj_sub(in[i], xj_mul(rate, out[VELOCITIES + i]));
    }
    out[STEP] = xj_add(in[STEP], xj_int(g, 1));
    out[LOSS] = xj_add(in[LOSS], xj_all_reduce(loss, "sum"));
    for (int i = 0; i < STATE_COUNT; i++) xj_output(g, names[i], out[i]);
    return compile(g, device);
}

static float accuracy_on(xj_device *device, xj_array *const *arrays) {
    xj_value in[ARRAY_COUNT];
    xj_graph *g = graph_over(arrays, in);
    xj_value right = xj_eq(xj_argmax(logits_of(in, in[IMAGES]), -1), in[LABELS]);
    xj_output(g, "accuracy", xj_mean(right, XJ_ALL_AXES, false));
    xj_program *program = compile(g, device);
    xj_array *result = NULL;
    float accuracy = 0;
    check(xj_run(program, arrays, ARRAY_COUNT, &result, 1));
    check(xj_array_to_host(result, &accuracy, sizeof accuracy));
    xj_array_free(result);
    xj_program_free(program);
    return accuracy;
}

/* ---- Training ---- */

static double seconds_now(void) {
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static float read_loss(const xj_array *array) {
    float loss = 0;
    check(xj_array_to_host(array, &loss, sizeof loss));
    return loss;
}

static void train(xj_device *device, xj_array **arrays, const Dataset *set, int epochs) {
    int rank = 0, ranks = 1;
    check(xj_world(&rank, &ranks));
    if (BATCH % ranks) die("a batch of %d cannot be shared evenly among %d ranks", BATCH, ranks);
    int steps = (int)((set->count + BATCH - 1) / BATCH);
    xj_program *program = compile_step(device, arrays, set, (int64_t)epochs * steps, ranks);
    bool live = rank == 0 && isatty(STDERR_FILENO);
    for (int epoch = 1; epoch <= epochs; epoch++) {
        double start = seconds_now();
        check(xj_array_write(arrays[LOSS], &(float){0}, sizeof(float)));
        for (int step = 1; step <= steps; step++) {
            check(xj_run(program, arrays, ARRAY_COUNT, arrays, STATE_COUNT));
            if (live && step % STEPS_PER_REPORT == 0)
                fprintf(stderr, "\repoch %d: step %d of %d, loss %.4f", epoch, step, steps,
                        read_loss(arrays[LOSS]) / (float)step);
        }
        float loss = read_loss(arrays[LOSS]) / (float)steps;
        if (live) fputs("\r\033[K", stderr);
        if (rank == 0)
            printf("epoch %d: loss %.6f, %.3f ms a step\n", epoch, loss,
                   (seconds_now() - start) * 1e3 / steps);
        fflush(stdout);
    }
    xj_program_free(program);
}

int main(int argc, char **argv) {
    const char *folder = argc > 1 ? argv[1] : "/usr/share/datasets/fashion-mnist";
    const char *checkpoint = argc > 2 ? argv[2] : "mnist.safetensors";
    char *rest = "";
    long epochs = argc > 3 ? strtol(argv[3], &rest, 10) : DEFAULT_EPOCHS;
    if (argc > 4 || *folder == '-' || *rest || epochs < 1 || epochs > 10000) {
        fputs("usage: train_mnist [FOLDER [CHECKPOINT [EPOCHS]]]\n", stderr);
        return 2;
    }
    int rank = 0;
    xj_device *device = NULL;
    xj_set_warning_handler(print_warning, NULL);
    check(xj_world(&rank, NULL));
    check(xj_device_open(NULL, &device));
    Dataset training = load_dataset(device, folder, "train"), test = load_dataset(device, folder, "t10k");
    if (test.pixels != training.pixels) die("the training and test images of %s differ in size", folder);

    xj_array *arrays[ARRAY_COUNT] = {[IMAGES] = training.images, [LABELS] = training.labels};
    initialize(device, &training, arrays);
    train(device, arrays, &training, (int)epochs);
    xj_array_free(training.images);
    xj_array_free(training.labels);
    arrays[IMAGES] = test.images;
    arrays[LABELS] = test.labels;
    if (rank == 0) {
        printf("test accuracy %.2f%%\n", 100 * accuracy_on(device, arrays));
        check(xj_file_save(checkpoint, names, arrays, WEIGHT_COUNT));
        printf("saved %s\n", checkpoint);
    }
    for (int i = 0; i < ARRAY_COUNT; i++) xj_array_free(arrays[i]);
    xj_device_close(device);
    return 0;
}
