/* Callables, which take any shape; and strided memory. */
#include "tests/harness/programs.h"

#include "runtime/device.h"

#include <pthread.h>
#include <string.h>

static void free_callable(void *f) { xj_callable_free(f); }
static void free_array(void *array) { xj_array_free(array); }

static xj_callable *callable_of(xj_device *device, const char *source, xj_callable_options options) {
    xj_callable *f;
    options.size = sizeof options;
    assert_ok(xj_callable_load_text(source, strlen(source), device, &options, &f));
    arena_defer(test_arena(), free_callable, f);
    return f;
}

static xj_callable_info info_of(xj_callable *f) {
    xj_callable_info info = XJ_INIT(xj_callable_info);
    assert_ok(xj_callable_get_info(f, &info));
    return info;
}

/* 0, 1, 2, ... */
static xj_array *counting(xj_device *device, Shape shape) {
    float *data = NEW(test_arena(), float, shape_size(&shape));
    for (int i = 0; i < shape_size(&shape); i++) data[i] = (float)i;
    xj_array *array;
    assert_ok(xj_array_from_host(device, XJ_F32, shape, data, &array));
    arena_defer(test_arena(), free_array, array);
    return array;
}

static const float *elements_of(const xj_array *array) {
    float *data = NEW(test_arena(), float, xj_array_bytes(array));
    assert_ok(xj_array_to_host(array, data, xj_array_bytes(array)));
    return data;
}

static xj_status call_x(xj_callable *f, xj_array *x, const char *output, xj_array **result) {
    return xj_callable_call(f, (const char *[]){"x"}, &x, 1, output ? &output : NULL, result, 1);
}

static xj_array *result_of(xj_callable *f, xj_array *x, const char *output) {
    xj_array *result = NULL;
    assert_ok(call_x(f, x, output, &result));
    arena_defer(test_arena(), free_array, result);
    return result;
}

TEST_ON_DEVICES(a_callable_compiles_once_for_each_shape_and_keeps_the_latest) {
    xj_inputs *shared;
    assert_ok(xj_inputs_new(NULL, &shared) ?: xj_inputs_add_number(shared, "scale", "2"));
    xj_callable *f = callable_of(device, "def main(x, scale: f32):\n    return scale * sum(x)\n",
                                 (xj_callable_options){.inputs = shared, .max_programs = 2});
    const int lengths[] = {3, 5, 3, 7, 3, 5}, compiles[] = {1, 2, 2, 3, 3, 4};
    for (int i = 0; i < COUNT_OF(lengths); i++) {
        assert_true(*elements_of(result_of(f, counting(device, XJ_SHAPE(lengths[i])), NULL)) ==
                    (float)(lengths[i] * (lengths[i] - 1)));
        assert_int_equal(info_of(f).compiles, compiles[i]);
    }
    assert_int_equal(info_of(f).programs, 2);
    xj_inputs_free(shared);
}

static const char padded[] =
    "def main(x: f32[rows, n], true_n: i32):\n"
    "    return {'outer': x[:, :, None] + 100 * x[0], 'mean': sum(x, 1) / true_n, 'padded': n}\n";
static const xj_buckets buckets = {"n", (const int64_t[]){16, 4, 64}, 3};

TEST_ON_DEVICES(buckets_are_padded_and_trimmed) {
    xj_callable *f =
        callable_of(device, padded, (xj_callable_options){.buckets = &buckets, .bucket_count = 1});
    for (int n = 0; n < 7; n++) {
        xj_array *x = counting(device, XJ_SHAPE(4, n)), *outer = result_of(f, x, "outer");
        assert_true(shape_equal((Shape[]){xj_array_shape(outer)}, (Shape[]){XJ_SHAPE(4, n, n)}));
        const float *values = elements_of(outer);
        for (int i = 0; i < 4 * n * n; i++) assert_int_equal(values[i], i / n + 100 * (i % n));
        assert_true(!n || *elements_of(result_of(f, x, "mean")) == (float)(n - 1) / 2);
        assert_int_equal(*(const int32_t *)elements_of(result_of(f, x, "padded")), n <= 4 ? 4 : 16);
    }
    assert_int_equal(info_of(f).compiles, 2);
    xj_array *given = counting(device, XJ_SHAPE(4, 1, 1)), *none = NULL;
    assert_ok(call_x(f, counting(device, XJ_SHAPE(4, 1)), "outer", &given));
    assert_error(call_x(f, counting(device, XJ_SHAPE(4, 2)), "outer", &given), XJ_INVALID_ARGUMENT,
                 "output 'outer' is f32[4, 2, 2], but its array is f32[4, 1, 1]");
    assert_error(call_x(f, counting(device, XJ_SHAPE(4, 65)), "outer", &none), XJ_INVALID_ARGUMENT,
                 "its largest bucket is 64");
    assert_error(call_x(f, counting(device, XJ_SHAPE(4)), "outer", &none), XJ_INVALID_ARGUMENT,
                 "cannot be its axis 1");
    assert_error(call_x(f, counting(device, XJ_SHAPE(4, 2)), "inner", &none), XJ_INVALID_ARGUMENT,
                 "no output 'inner'");
    assert_error(call_x(f, counting(device, XJ_SHAPE(4, 2)), NULL, &none), XJ_INVALID_ARGUMENT,
                 "has 3 outputs");
    assert_null(none);
}

TEST(what_cannot_be_trimmed_or_compiled_is_an_error_each_time) {
    xj_device *cpu = test_device("cpu");
    xj_callable *f = callable_of(cpu, "def main(x: f32[n]):\n    return x[1:]\n",
                                 (xj_callable_options){.buckets = &buckets, .bucket_count = 1});
    xj_array *result = NULL;
    for (int i = 0; i < 2; i++)
        assert_error(call_x(f, counting(cpu, XJ_SHAPE(3)), NULL, &result), XJ_UNSUPPORTED,
                     "depends on 'n' but is not it");
    assert_int_equal(info_of(f).programs, 0);
    const char broken[] = "def main(x: f32[n]:\n";
    assert_error(xj_callable_load_text(broken, strlen(broken), cpu,
                                       &(xj_callable_options){sizeof(xj_callable_options),
                                                              .buckets = &buckets, .bucket_count = 1},
                                       &f),
                 XJ_INVALID_PROGRAM, "<text>:1:");
}

static void build_totals(xj_graph *g, const xj_offer *offers, int count, void *builds) {
    *(_Atomic int *)builds += count;
    xj_value x = xj_input(g, offers->name, offers->dtype, offers->shape);
    xj_output(g, "y", xj_add(xj_cumsum(x, 0), xj_input(g, "true_n", XJ_I32, XJ_SCALAR_SHAPE)));
}

typedef struct {
    xj_device *device;
    xj_callable *f;
    unsigned seed;
    int right;
} Client;

static void *make_requests(void *argument) {
    Client *c = argument;
    float ones[64], y[64];
    for (int i = 0; i < 64; i++) ones[i] = 1;
    for (int request = 0; request < 125; request++) {
        int n = 1 + (int)((c->seed = c->seed * 1103515245 + 12345) >> 16) % 64;
        xj_array *x = NULL, *result = NULL;
        c->right += !xj_array_from_host(c->device, XJ_F32, XJ_SHAPE(n), ones, &x) &&
                    !call_x(c->f, x, NULL, &result) && !xj_array_to_host(result, y, n * sizeof *y) &&
                    y[n - 1] == (float)(2 * n);
        xj_array_free(x), xj_array_free(result);
    }
    return NULL;
}

static void serve_many(xj_device *device, xj_callable *f) {
    Client clients[8];
    pthread_t threads[8];
    for (int i = 0; i < 8; i++)
        clients[i] = (Client){device, f, i}, pthread_create(&threads[i], NULL, make_requests, &clients[i]);
    for (int i = 0; i < 8; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < 8; i++) assert_int_equal(clients[i].right, 125);
}

TEST_ON_COMPILED(many_threads_cause_one_compile_for_each_bucket) {
    _Atomic int builds = 0;
    xj_callable_options options = {sizeof options, .buckets = &(xj_buckets){"n", buckets.sizes, 3, "x[0]"},
                                   .bucket_count = 1};
    xj_callable *f, *saved;
    assert_ok(xj_callable_build(build_totals, (void *)&builds, device, &options, &f));
    arena_defer(test_arena(), free_callable, f);
    serve_many(device, f);
    assert_int_equal(info_of(f).compiles, 3);
    if (device->target.emulated) return;

    xj_inputs *examples;
    assert_ok(xj_inputs_new(NULL, &examples)
                  ?: xj_inputs_add_array(examples, "x", counting(device, XJ_SHAPE(1))));
    assert_ok(xj_callable_save(f, &(xj_save_options){sizeof(xj_save_options), .inputs = examples},
                               temp_path("f.xjit")));
    xj_inputs_free(examples);
    assert_ok(xj_callable_open(
        temp_path("f.xjit"), device,
        &(xj_callable_options){sizeof options, .max_programs = device->target.gpu ? 3 : 1}, &saved));
    arena_defer(test_arena(), free_callable, saved);
    serve_many(device, saved);
}

/* ---- Strides ---- */

static xj_array *view(xj_array *base, int offset, Shape shape, Shape strides) {
    xj_array *array;
    xj_wrap_options options = {sizeof options, .strides = strides.dims};
    assert_ok(
        xj_array_wrap(base->device, XJ_F32, shape, (float *)xj_array_data(base) + offset, &options, &array));
    arena_defer(test_arena(), free_array, array);
    return array;
}

TEST_ON_DEVICES(strided_memory_is_read_as_it_lies) {
    const struct {
        int offset;
        Shape strides;
    } cases[] = {{0, XJ_SHAPE(1, 3, 15)},     {4, XJ_SHAPE(100, 12, 1)}, {1, XJ_SHAPE(101, 17, 2)},
                 {299, XJ_SHAPE(-40, 8, -1)}, {0, XJ_SHAPE(0, 7, 1)},    {0, XJ_SHAPE(1, 1, 1)},
                 {9, XJ_SHAPE(0, 0, 0)}};
    const char *source = "def main(x: f32[3, 5, 7]):\n    return x + 1\n";
    xj_callable *f = callable_of(device, source, (xj_callable_options){0});
    xj_program *program = compile_graph(device, load_xir(source), NULL);
    xj_array *base = counting(device, XJ_SHAPE(400));
    for (int c = 0; c < COUNT_OF(cases); c++) {
        const int64_t *s = cases[c].strides.dims;
        xj_array *x = view(base, cases[c].offset, XJ_SHAPE(3, 5, 7), cases[c].strides),
                 *run = counting(device, XJ_SHAPE(3, 5, 7));
        assert_ok(xj_run(program, &x, 1, &run, 1));
        const float *own = elements_of(x), *called = elements_of(result_of(f, x, NULL)),
                    *copied = elements_of(run);
        for (int i = 0; i < 105; i++) {
            int64_t wanted = cases[c].offset + i / 35 * s[0] + i / 7 % 5 * s[1] + i % 7 * s[2];
            assert_true(own[i] == (float)wanted && called[i] == (float)wanted + 1 && copied[i] == called[i]);
        }
    }
}

TEST_ON_DEVICES(a_view_takes_no_copy) {
    xj_callable *f = callable_of(device, "def main(x):\n    return max(x)\n", (xj_callable_options){0});
    xj_array *x = view(counting(device, XJ_SHAPE(512, 1024)), 0, XJ_SHAPE(1000, 512), XJ_SHAPE(1, 1024));
    xj_device_info before = XJ_INIT(xj_device_info), after = before;
    assert_ok(xj_device_reset_peak(device) ?: xj_device_get_info(device, &before));
    assert_true(*elements_of(result_of(f, x, NULL)) == 511 * 1024 + 999);
    assert_ok(xj_device_get_info(device, &after));
    assert_true(after.peak_bytes - before.peak_bytes < 1 << 20);
}

TEST_ON_DEVICES(a_strided_output_leaves_its_gaps_alone) {
    xj_array *base = counting(device, XJ_SHAPE(6)), *x = view(base, 0, XJ_SHAPE(3), XJ_SHAPE(2));
    xj_program *program =
        compile_graph(device, load_xir("def main(x: f32[3]):\n    return x[::-1] + 10\n"), NULL);
    assert_ok(xj_run(program, &x, 1, &x, 1));
    assert_memory_equal(elements_of(base), ((float[]){14, 1, 12, 3, 10, 5}), 6 * sizeof(float));
    assert_ok(xj_array_write(x, (float[]){7, 8, 9}, 3 * sizeof(float)));
    assert_memory_equal(elements_of(base), ((float[]){7, 1, 8, 3, 9, 5}), 6 * sizeof(float));
    xj_array *repeated = view(base, 0, XJ_SHAPE(3), XJ_SHAPE(0));
    assert_error(xj_run(program, &x, 1, &repeated, 1), XJ_INVALID_ARGUMENT, "read-only");
}

TEST_ON_DEVICES(one_program_takes_views_and_dense_arrays_in_turn) {
    xj_program *program = compile_graph(device, load_xir("def main(x: f32[3]):\n    return x + 10\n"), NULL);
    xj_array *base = counting(device, XJ_SHAPE(16)), *result = counting(device, XJ_SHAPE(3));
    for (int round = 0; round < 8; round++) {
        int stride = 1 + round % 3, offset = round % 2;
        xj_array *x = view(base, offset, XJ_SHAPE(3), XJ_SHAPE(stride));
        assert_ok(xj_run(program, &x, 1, &result, 1));
        for (int i = 0; i < 3; i++) assert_true(elements_of(result)[i] == (float)(offset + i * stride + 10));
    }
}
