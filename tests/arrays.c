/* Devices and arrays: opening, memory counts, wrapping, DLPack, and mistakes in using them. */
#include <stdlib.h>
#include <string.h>

#include "runtime/cuda/gpu.h"
#include "runtime/dlpack.h"
#include "tests/harness/programs.h"

static const char DOUBLE_IT[] = "def main(x: f32[n]):\n    return x * 2\n";

static xj_program *doubler(xj_device *device) {
    const char *setting = "n=4";
    xj_load_options options = {sizeof options, .settings = &setting, .setting_count = 1};
    xj_graph *graph;
    xj_program *program;
    assert_ok(xj_graph_load_text(DOUBLE_IT, strlen(DOUBLE_IT), &options, &graph));
    assert_ok(xj_compile(graph, device, NULL, &program));
    xj_graph_free(graph);
    return program;
}

static xj_device_info info_of(xj_device *device) {
    xj_device_info info = XJ_INIT(xj_device_info);
    assert_ok(xj_device_get_info(device, &info));
    return info;
}

static void count_call(void *count) { ++*(int *)count; }
static void count_array(const xj_array *array, void *bytes) { *(size_t *)bytes += xj_array_bytes(array); }

TEST(a_wrong_device_name_is_refused_with_the_choices) {
    xj_device *opened;
    assert_error(xj_device_open("tpu", &opened), XJ_INVALID_ARGUMENT, "auto, cpu, cuda");
    assert_error(xj_device_open("cuda:x", &opened), XJ_INVALID_ARGUMENT, "'cuda:x'");
    assert_error(xj_device_open("cpu:1", &opened), XJ_UNAVAILABLE, "only one");
    assert_error(xj_device_open_with("cpu", &(xj_device_options){sizeof(xj_device_options), -2}, &opened),
                 XJ_INVALID_ARGUMENT, "-2 threads");
    assert_null(opened);
}

TEST(a_library_older_than_its_header_is_refused) {
    xj_device *opened;
    assert_error(xj_device_open_versioned(XJ_VERSION + 100, "cpu", NULL, &opened), XJ_VERSION_MISMATCH,
                 "update");
    assert_error(xj_device_open_with("cpu", &(xj_device_options){0}, &opened), XJ_INVALID_ARGUMENT,
                 "XJ_INIT");
}

TEST_ON_DEVICES(a_device_counts_its_memory) {
    xj_device *own;
    xj_array *kept, *freed;
    assert_ok(xj_device_open(test_device_name(), &own));
    assert_ok(xj_array_new(own, XJ_F32, XJ_SHAPE(1024), &kept));
    assert_ok(xj_array_new(own, XJ_U8, XJ_SHAPE(3 << 20), &freed));
    xj_array_free(freed);
    size_t listed = 0;
    assert_ok(xj_device_list_arrays(own, count_array, &listed));
    assert_int_equal(listed, 4096);

    xj_device_info info = info_of(own);
    assert_string_equal(info.platform, test_device_name());
    assert_true(info.kind[0] && info.vendor[0] && info.available_bytes > 0 &&
                info.available_bytes <= info.total_bytes);
    assert_int_equal(info.allocated_bytes, 4096);
    assert_int_equal(info.cached_bytes, 3 << 20);
    assert_int_equal(info.peak_bytes, 4096 + (3 << 20));

    assert_ok(xj_device_release_cached(own));
    assert_ok(xj_device_reset_peak(own));
    assert_int_equal(info_of(own).cached_bytes, 0);
    assert_int_equal(info_of(own).peak_bytes, 4096);
    xj_array_free(kept);
    assert_int_equal(info_of(own).allocated_bytes + info_of(own).cached_bytes, 0);
    xj_device_close(own);
}

TEST_ON_DEVICES(an_array_too_large_is_refused_with_the_bytes_needed_and_free) {
    xj_array *array;
    assert_error(xj_array_new(device, XJ_F32, XJ_SHAPE(1 << 20, 1 << 22), &array), XJ_OUT_OF_MEMORY,
                 "needs 16.0 TiB");
    assert_contains(xj_last_error(), " free of ");
    assert_null(array);
}

TEST_ON_DEVICES(a_run_names_the_array_that_does_not_fit) {
    xj_program *program = doubler(device);
    xj_array *wrong, *none = NULL;
    assert_ok(xj_array_new(device, XJ_I32, XJ_SHAPE(4), &wrong));
    assert_error(xj_run(program, &wrong, 1, &none, 1), XJ_INVALID_ARGUMENT,
                 "'x' is f32[4], but its array is i32[4]");
    assert_error(xj_run(program, &none, 1, &none, 1), XJ_INVALID_ARGUMENT, "'x' is NULL");
    assert_error(xj_run(program, &wrong, 1, &none, 0), XJ_INVALID_ARGUMENT, "1 inputs and 1 outputs");
    assert_error(xj_array_to_host(wrong, &(int){0}, 4), XJ_INVALID_ARGUMENT, "takes 16 bytes");
    assert_null(none);
    xj_array_free(wrong);
    xj_program_free(program);
}

TEST_ON_DEVICES(two_outputs_may_not_be_one_array) {
    xj_program *program =
        compile_graph(device, load_xir("def main():\n    return ones(3), zeros(3)\n"), NULL);
    xj_array *array;
    assert_ok(xj_array_new(device, XJ_F32, XJ_SHAPE(3), &array));
    assert_error(xj_run(program, NULL, 0, (xj_array *[]){array, array}, 2), XJ_INVALID_ARGUMENT,
                 "share memory");
    xj_array_free(array);
}

TEST_ON_DEVICES(handles_may_be_freed_in_any_order) {
    static const char *const orders[] = {"dpa", "dap", "pda", "pad", "adp", "apd"};
    for (int i = 0; i < COUNT_OF(orders); i++) {
        xj_device *own;
        xj_array *array;
        float values[] = {1, 2, 3, 4};
        assert_ok(xj_device_open(test_device_name(), &own));
        xj_program *program = doubler(own);
        assert_ok(xj_array_from_host(own, XJ_F32, XJ_SHAPE(4), values, &array));
        if (orders[i][0] == 'd') xj_device_close(own);
        assert_ok(xj_run(program, &array, 1, &array, 1));
        for (const char *next = orders[i] + (orders[i][0] == 'd'); *next; next++) {
            if (*next == 'd') xj_device_close(own);
            if (*next == 'p') xj_program_free(program);
            if (*next != 'a') continue;
            assert_ok(xj_array_to_host(array, values, sizeof values));
            xj_array_free(array);
        }
        assert_true(values[3] == 8);
    }
    xj_array_free(NULL), xj_program_free(NULL), xj_device_close(NULL);
}

TEST_ON_DEVICES(wrapped_memory_may_be_misaligned_and_overlap) {
    xj_program *program = doubler(device);
    for (int in = 0; in <= 4; in++) {
        for (int out = 0; out <= 4; out++) {
            float values[] = {1, 2, 3, 4, 5, 6, 7, 8};
            xj_array *whole, *input, *output;
            assert_ok(xj_array_from_host(device, XJ_F32, XJ_SHAPE(8), values, &whole));
            float *memory = xj_array_data(whole);
            assert_ok(xj_array_wrap(device, XJ_F32, XJ_SHAPE(4), memory + in, NULL, &input));
            assert_ok(xj_array_wrap(device, XJ_F32, XJ_SHAPE(4), memory + out, NULL, &output));
            assert_ok(xj_run(program, &input, 1, &output, 1));
            assert_ok(xj_array_to_host(whole, values, sizeof values));
            for (int i = 0; i < 8; i++)
                assert_int_equal(values[i], i >= out && i < out + 4 ? 2 * (i - out + in + 1) : i + 1);
            xj_array_free(input), xj_array_free(output), xj_array_free(whole);
        }
    }
    xj_program_free(program);
}

TEST(wrapped_memory_is_released_once_and_kept_read_only) {
    xj_device *cpu = test_device("cpu");
    _Alignas(16) float values[4] = {0};
    int releases = 0;
    xj_wrap_options options = {sizeof options, true, count_call, &releases};
    xj_array *array;
    assert_error(xj_array_wrap(cpu, XJ_F32, XJ_SHAPE(1), (char *)values + 2, &options, &array),
                 XJ_INVALID_ARGUMENT, "aligned");
    assert_ok(xj_array_wrap(cpu, XJ_F32, XJ_SHAPE(4), values, &options, &array));
    xj_program *program = doubler(cpu);
    assert_error(xj_run(program, &array, 1, &array, 1), XJ_INVALID_ARGUMENT, "read-only");
    assert_error(xj_array_write(array, values, sizeof values), XJ_INVALID_ARGUMENT, "read-only");
    xj_program_free(program);
    assert_int_equal(releases, 0);
    xj_array_free(array);
    assert_int_equal(releases, 1);
}

TEST_ON_DEVICES(every_type_passes_through_dlpack_without_a_copy) {
    FOR_DTYPES(dtype) {
        xj_array *first, *second, *third;
        struct DLManagedTensorVersioned *versioned;
        struct DLManagedTensor *unversioned;
        assert_ok(xj_array_new(device, dtype, XJ_SHAPE(2, 3), &first));
        void *data = xj_array_data(first);
        assert_ok(xj_array_to_dlpack(first, &versioned));
        xj_array_free(first);
        assert_ok(xj_array_from_dlpack(device, versioned, &second));
        assert_ok(xj_array_to_dlpack_unversioned(second, &unversioned));
        xj_array_free(second);
        assert_ok(xj_array_from_dlpack_unversioned(device, unversioned, &third));
        assert_true(
            type_equal((Type){xj_array_dtype(third), xj_array_shape(third)}, (Type){dtype, XJ_SHAPE(2, 3)}));
        assert_ptr_equal(xj_array_data(third), data);
        assert_ok(xj_array_to_host(third, (char[96]){0}, xj_array_bytes(third)));
        xj_array_free(third);
    }
}

TEST(a_tensor_that_cannot_be_wrapped_is_refused) {
    xj_device *cpu = test_device("cpu");
    float values[7];
    DlpackVersioned good = {
        .major = 1, .tensor = {values, DLPACK_CPU, 0, 2, 2 /* a float */, 32, 1, (int64_t[]){2, 3}, NULL, 4}};
    xj_array *array;
    assert_ok(xj_array_from_dlpack(cpu, (void *)&good, &array));
    assert_ptr_equal(xj_array_data(array), values + 1);
    xj_array_free(array);

    DlpackVersioned bad[] = {good, good, good, good, good};
    bad[0].tensor.strides = (int64_t[]){INT64_MAX, 2};
    bad[1].tensor.device_type = DLPACK_CUDA;
    bad[2].tensor.bits = 8;
    bad[3].major = 2;
    bad[4].tensor.rank = -1;
    assert_error(xj_array_from_dlpack(cpu, (void *)&bad[0], &array), XJ_INVALID_ARGUMENT, "stride");
    assert_error(xj_array_from_dlpack(cpu, (void *)&bad[1], &array), XJ_INVALID_ARGUMENT, "not on cpu");
    assert_error(xj_array_from_dlpack(cpu, (void *)&bad[2], &array), XJ_UNSUPPORTED, "8 bits");
    assert_error(xj_array_from_dlpack(cpu, (void *)&bad[3], &array), XJ_VERSION_MISMATCH, "DLPack 2");
    assert_int_not_equal(xj_array_from_dlpack(cpu, (void *)&bad[4], &array), XJ_OK);
}

TEST(numpy_reads_and_makes_our_dlpack_tensors) {
    if (run_command("/usr/bin/python3 -c 'import numpy; numpy.from_dlpack'").status)
        skip_because("no python3 with numpy");
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    skip_because("Python cannot load a sanitized library");
#endif
    CommandResult result = run_command("/usr/bin/python3 %s %s", project_path("tests/programs/dlpack.py"),
                                       built_path("libxjit-testing.so"));
    assert_string_equal(result.err, "");
    assert_string_equal(result.out, "[[0, 1, 2], [3, 4, 5]] int16 True\n");
}

/* The stream is one that nothing waits for unasked, and is kept busy so that a missing order would show. */
TEST(a_run_follows_and_precedes_the_work_on_the_callers_stream) {
    enum { COUNT = 1 << 24, ROUNDS = 200 };
    xj_device *gpu = test_device("cuda");
    xj_program *program =
        compile_graph(gpu, load_xir("def main(x: u8[2**24]):\n    return sum(sort(x).astype(i32))\n"), NULL);
    xj_array *input, *output = NULL;
    assert_ok(xj_array_new(gpu, XJ_U8, XJ_SHAPE(COUNT), &input));
    assert_ok(xj_run(program, &input, 1, &output, 1));
    assert_ok(xj_device_wait(gpu));

    CudaStream stream;
    int32_t sum = 0;
    assert_ok(device_enter(gpu));
    assert_ok(CUDA(gpu, cuStreamCreate, &stream, STREAM_NON_BLOCKING));
    for (int value = ROUNDS; value >= 3; value--)
        assert_ok(CUDA(gpu, cuMemsetD8Async, (CudaAddress)input->data, value, COUNT, stream));
    assert_ok(xj_run_with(program, &input, 1, &output, 1,
                          &(xj_run_options){sizeof(xj_run_options), .stream = stream}));
    assert_ok(CUDA(gpu, cuMemsetD8Async, (CudaAddress)input->data, 0, COUNT, stream));
    assert_ok(queue_copy((Queue){gpu, stream}, &sum, output->data, sizeof sum, TO_HOST));
    assert_ok(CUDA(gpu, cuStreamDestroy, stream));
    device_leave(gpu);
    assert_int_equal(sum, 3 * COUNT);
    xj_array_free(input);
    xj_array_free(output);
}
