/* Array files: as NumPy saves them, as we do, and damaged. */
#include "runtime/files/host.h"
#include "tests/harness/harness.h"
#include "tests/support/failing_heap.h"

#include <string.h>

static const char *const suffixes[] = {"npy", "npz", "safetensors"};

static xj_status try_reading(xj_device *device, const char *path, const char *name, xj_array **array) {
    xj_file *file = NULL;
    xj_status status = xj_file_open(path, &file);
    if (!status) status = xj_file_read(file, name, device, array);
    xj_file_close(file);
    return status;
}

static xj_array *read_array(xj_device *device, const char *file_name, const char *name) {
    xj_array **slot = array_slots(test_arena(), 1);
    assert_ok(try_reading(device, temp_path(file_name), name, slot));
    return *slot;
}

static xj_status refusal(const char *file_name, const char *name) {
    return try_reading(test_device("interp"), temp_path(file_name), name, array_slots(test_arena(), 1));
}

/* 0, 1, 2, ..., each converted to the type, or to a part of it. */
static xj_array *counting(xj_device *device, DType dtype, Shape shape) {
    xj_array **slot = array_slots(test_arena(), 1);
    void *elements = array_begin_filling(test_arena(), device, (Type){dtype, shape}, slot);
    for (int64_t i = 0; i < shape_size(&shape) * dtype_parts(dtype); i++)
        bits_store(real_dtype(dtype), elements, i, bits_of_int(dtype, i));
    array_end_filling(*slot, elements);
    return *slot;
}

static void assert_counts(const xj_array *array, DType dtype, Shape shape) {
    Shape own = xj_array_shape(array);
    assert_string_equal(type_text(xj_array_dtype(array), &own).at, type_text(dtype, &shape).at);
    const xj_array *expected = counting(xj_array_device(array), dtype, shape);
    assert_memory_equal(array_on_host(test_arena(), array), array_on_host(test_arena(), expected),
                        xj_array_bytes(array));
}

static const char *save_one(const char *file_name, xj_array *array) {
    assert_ok(xj_file_save(temp_path(file_name), (const char *[]){"x"}, &array, 1));
    return temp_path(file_name);
}

static void write_safetensors(const char *header, size_t data_bytes) {
    Text file = {.arena = test_arena()};
    text_append(&file, &(uint64_t){strlen(header)}, sizeof(uint64_t));
    text_append(&file, header, strlen(header));
    for (int32_t i = 0; i < (int32_t)(data_bytes / sizeof i); i++) text_append(&file, &i, sizeof i);
    temp_file("t.safetensors", file.at, file.length);
}

TEST_ON_DEVICES(every_type_and_shape_comes_back_from_every_format) {
    Shape shapes[] = {XJ_SCALAR_SHAPE, XJ_SHAPE(0, 3), XJ_SHAPE(2, 3, 4), XJ_SHAPE(20000)};
    FOR_DTYPES(dtype) {
        for (int i = 0; i < COUNT_OF(shapes) * COUNT_OF(suffixes); i++) {
            const char *suffix = suffixes[i / COUNT_OF(shapes)];
            Shape shape = shapes[i % COUNT_OF(shapes)];
            bool widened = (dtype == XJ_BF16 || is_f8(dtype)) && suffix[0] == 'n';
            if (widened && shape_size(&shape) > 256) continue;
            Phrase name = phrase_printf("%d-%d.%s", dtype, i, suffix);
            xj_array *array = counting(device, dtype, shape);
            if (dtype == XJ_C128 && suffix[0] == 's') {
                assert_error(xj_file_save(temp_path(name.at), (const char *[]){"x"}, &array, 1),
                             XJ_UNSUPPORTED, "use .npz");
                continue;
            }
            save_one(name.at, array);
            xj_array *read = read_array(device, name.at, NULL);
            if (widened && is_f8(dtype) && shape_size(&shape) > 8) /* it cannot count so far */
                assert_int_equal(xj_array_dtype(read), XJ_F32);
            else
                assert_counts(read, widened ? XJ_F32 : dtype, shape);
        }
    }
}

TEST(files_are_read_as_numpy_saves_them) {
    run_python(
        "import zipfile\n"
        "x = np.arange(24).reshape(2, 3, 4)\n"
        "odd = np.asfortranarray(x.astype('>f4'))\n"
        "np.save('odd.npy', odd)\n"
        "for v in 1, 2, 3: np.lib.format.write_array(open(f'v{v}.npy', 'wb'), x, version=(v, 0))\n"
        "np.save('bool.npy', np.arange(5, dtype='u1').view(bool))\n"
        "np.save('bf16.npy', (np.arange(9, dtype='f4').view('u4') >> 16).astype('u2').view('V2'))\n"
        "np.savez('plain.npz', x, **{'caf\\u00e9/w': odd, 'zero': np.float64(0)})\n"
        "np.savez_compressed('packed.npz', odd=odd, long=np.arange(10**5), empty=np.zeros((0, 2)))\n"
        "with zipfile.ZipFile('packed.npz', 'a') as z: z.comment = b'PK'; z.writestr('notes.txt', 'hi')\n"
        "zipfile.ZIP64_LIMIT = 1\n"
        "np.savez_compressed('zip64.npz', a=odd, b=x)\n");
    xj_device *cpu = test_device("cpu");
    Shape shape = XJ_SHAPE(2, 3, 4);
    assert_counts(read_array(cpu, "odd.npy", NULL), XJ_F32, shape);
    for (int version = 1; version <= 3; version++)
        assert_counts(read_array(cpu, phrase_printf("v%d.npy", version).at, NULL), XJ_I64, shape);
    assert_counts(read_array(cpu, "bool.npy", NULL), XJ_BOOL, XJ_SHAPE(5));
    assert_counts(read_array(cpu, "bf16.npy", NULL), XJ_BF16, XJ_SHAPE(9));
    assert_counts(read_array(cpu, "plain.npz", "arr_0"), XJ_I64, shape);
    assert_counts(read_array(cpu, "plain.npz", "caf\u00e9/w"), XJ_F32, shape);
    assert_counts(read_array(cpu, "plain.npz", "zero"), XJ_F64, XJ_SCALAR_SHAPE);
    assert_counts(read_array(cpu, "packed.npz", "odd"), XJ_F32, shape);
    assert_counts(read_array(cpu, "packed.npz", "long"), XJ_I64, XJ_SHAPE(100000));
    assert_counts(read_array(cpu, "packed.npz", "empty"), XJ_F64, XJ_SHAPE(0, 2));
    assert_counts(read_array(cpu, "zip64.npz", "b"), XJ_I64, shape);
}

static void keep_warning(const char *message, void *text) { text_printf(text, "%s\n", message); }
static void drop_warnings(void *unused) { xj_set_warning_handler(NULL, unused); }

TEST(what_only_numpy_would_read_is_read_alike_with_a_warning) {
    run_python("import warnings, zipfile\n"
               "with open('two.npy', 'wb') as f: np.save(f, np.arange(20000)); np.save(f, np.ones(5))\n"
               "np.save('old.npy', np.ones(2))\n"
               "warnings.simplefilter('ignore')\n"
               "for method in 0, 8:\n"
               "    with zipfile.ZipFile(f'{method}.npz', 'w', method) as z:\n"
               "        z.write('old.npy', 'x.npy'); z.write('two.npy', 'x.npy')\n"
               "    assert np.load(f'{method}.npz')['x'].size == 20000\n");
    static const char *const files[] = {"two.npy", "0.npz", "8.npz"};
    arena_defer(test_arena(), drop_warnings, NULL);
    for (int i = 0; i < COUNT_OF(files); i++) {
        Text warnings = {.arena = test_arena()};
        xj_set_warning_handler(keep_warning, &warnings);
        assert_counts(read_array(test_device("cpu"), files[i], NULL), XJ_I64, XJ_SHAPE(20000));
        assert_contains(warnings.at, "168 bytes after its first array");
        if (i) assert_contains(warnings.at, "two arrays named 'x'");
    }
}

TEST(a_type_may_be_spelt_in_each_of_numpys_ways) {
    temp_file("p.xir", "def main(x): return x", 21);
    run_python("import os\n"
               "for code in [*'?bBhHiIlLqQefd', '>d', 'float32', 'uint16', 'bool']:\n"
               "    header = f\" {{u'descr': u'{code}', 'fortran_order': False, 'shape': (3L,)}}\".encode()\n"
               "    x = np.arange(3).astype(code)\n"
               "    with open('x.npy', 'wb') as f: f.write(b'\\x93NUMPY\\1\\0' + bytes([len(header), 0]) + "
               "header + x.tobytes())\n"
               "    assert os.system('xjit run p.xir -d interp -i x.npy -o y.npy') == 0\n"
               "    y = np.load('y.npy')\n"
               "    assert y.dtype.name == x.dtype.name and (y == x).all(), code\n");
}

TEST(saved_safetensors_are_each_aligned_with_no_gaps) {
    xj_device *cpu = test_device("cpu");
    const char *names[] = {"a", "b", "c", "d", "e", "f"};
    Type types[] = {{XJ_U8, XJ_SHAPE(3)},  {XJ_F16, XJ_SHAPE(5)}, {XJ_F32, XJ_SHAPE(1)},
                    {XJ_F64, XJ_SHAPE(0)}, {XJ_I64, XJ_SHAPE(3)}, {XJ_F32, XJ_SHAPE(32)}};
    xj_array *arrays[COUNT_OF(types)];
    for (int i = 0; i < COUNT_OF(types); i++) arrays[i] = counting(cpu, types[i].dtype, types[i].shape);
    assert_ok(xj_file_save(temp_path("a.safetensors"), names, arrays, COUNT_OF(types)));
    for (int i = 0; i < COUNT_OF(types); i++)
        assert_counts(read_array(cpu, "a.safetensors", names[i]), types[i].dtype, types[i].shape);
    run_python("import json\n"
               "data = open('a.safetensors', 'rb').read()\n"
               "start = 8 + int.from_bytes(data[:8], 'little')\n"
               "spans = [t['data_offsets'] for t in json.loads(data[8:start]).values()]\n"
               "assert all((start + s[0]) % n == 0 for s, n in zip(spans, [1, 2, 4, 8, 8, 64])), spans\n"
               "assert sum(end - begin for begin, end in spans) == len(data) - start\n");
}

TEST(numpy_reads_what_is_saved) {
    xj_device *cpu = test_device("cpu");
    xj_array *arrays[] = {counting(cpu, XJ_BF16, XJ_SHAPE(2, 3)), counting(cpu, XJ_I8, XJ_SHAPE(0))};
    const char *names[] = {"caf\u00e9 \"w\"", "empty"};
    assert_ok(xj_file_save(temp_path("a.npz"), names, arrays, 2));
    assert_ok(xj_file_save(temp_path("a.safetensors"), names, arrays, 2));
    assert_ok(xj_file_save(temp_path("none.npz"), NULL, NULL, 0));
    save_one("a.npy", counting(cpu, XJ_U16, XJ_SHAPE(3)));
    run_python("import json\n"
               "name, a = 'caf\\u00e9 \"w\"', np.load('a.npz')\n"
               "assert a[name].dtype == 'f4' and a[name].tolist() == [[0, 1, 2], [3, 4, 5]]\n"
               "assert a['empty'].shape == (0,) and not np.load('none.npz').files\n"
               "assert np.load('a.npy').tolist() == [0, 1, 2]\n"
               "header = json.loads(open('a.safetensors', 'rb').read()[8:-12])\n"
               "assert header[name] == {'dtype': 'BF16', 'shape': [2, 3], 'data_offsets': [0, 12]}\n");
}

TEST(each_part_of_a_complex_number_has_its_own_byte_order) {
    run_python("z = np.arange(12.0).view(complex).reshape(2, 3)\n"
               "np.savez('z.npz', narrow=np.asfortranarray(z.astype('>c8')), wide=z.astype('>c16'))\n");
    assert_counts(read_array(test_device("cpu"), "z.npz", "narrow"), XJ_C64, XJ_SHAPE(2, 3));
    assert_counts(read_array(test_device("cpu"), "z.npz", "wide"), XJ_C128, XJ_SHAPE(2, 3));
}

TEST(what_xjit_lacks_is_refused_by_name_and_spoils_no_other_member) {
    run_python(
        "import zipfile\n"
        "np.save('pickled.npy', np.array([{}]))\n"
        "np.savez('mixed.npz', fields=np.zeros(2, 'f4,i4'), z=np.zeros(2, np.clongdouble), s=np.array('a'),\n"
        "         deep=np.zeros((1,) * 17), good=np.arange(3))\n"
        "with zipfile.ZipFile('model.pt', 'w') as z: z.writestr('model/data.pkl', '')\n");
    assert_error(refusal("pickled.npy", NULL), XJ_UNSUPPORTED, "pickled");
    assert_error(refusal("model.pt", NULL), XJ_UNSUPPORTED, "torch.save");
    assert_error(refusal("mixed.npz", "fields"), XJ_UNSUPPORTED, "structured");
    assert_error(refusal("mixed.npz", "z"), XJ_UNSUPPORTED, "'c32'");
    assert_error(refusal("mixed.npz", "s"), XJ_UNSUPPORTED, "'U1'");
    assert_error(refusal("mixed.npz", "deep"), XJ_UNSUPPORTED, "limit of 16");
    assert_error(refusal("mixed.npz", "god"), XJ_INVALID_ARGUMENT, "did you mean 'good'");
    assert_counts(read_array(test_device("cpu"), "mixed.npz", "good"), XJ_I64, XJ_SHAPE(3));
}

TEST(safetensors_may_be_unaligned_and_have_spaces_escapes_and_metadata) {
    write_safetensors(
        " \r\n\t{\"__metadata__\":{\"a\":\"}\",\"b\":[1,null]},\n"
        "\"\\ud83d\\ude00\\n\":{\"shape\":[20000],\"data_offsets\":[0,80000],\"dtype\":\"I32\"},"
        "\"small\":{\"dtype\":\"F8_E8M0\",\"shape\":[4],\"data_offsets\":[80000,80004]}}",
        80004);
    assert_counts(read_array(test_device("cpu"), "t.safetensors", "\U0001F600\n"), XJ_I32, XJ_SHAPE(20000));
    assert_error(refusal("t.safetensors", "small"), XJ_UNSUPPORTED, "F8_E8M0");
}

TEST(sizes_in_a_header_are_checked_against_the_file) {
    static const struct {
        const char *header, *message;
    } cases[] = {
        {"{\"x\":{\"dtype\":\"I32\",\"shape\":[3],\"data_offsets\":[0,8]}}", "needs 12 bytes and has 8"},
        {"{\"x\":{\"dtype\":\"I32\",\"shape\":[3],\"data_offsets\":[0,12]}}", "cut short"},
        {"{\"x\":{\"dtype\":\"I32\",\"shape\":[99999999999999999999],\"data_offsets\":[0,8]}}",
         "size under 2^63"},
        {"{\"x\":{\"dtype\":\"I32\",\"shape\":[-2],\"data_offsets\":[0,8]}}", "no size"},
        {"{\"x\":{\"dtype\":\"I32\",\"shape\":[2]}}", "lacks"},
        {"{\"x\":{\"dtype\":\"I32\",\"shape\":[2],\"data_offsets\":[0,8]},"
         "\"y\":{\"dtype\":\"I32\",\"shape\":[],\"data_offsets\":[4,8]}}",
         "overlap"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_safetensors(cases[i].header, 8);
        assert_error(refusal("t.safetensors", "x"), XJ_INVALID_FILE, cases[i].message);
    }
    write_safetensors("{\"x\":{\"dtype\":\"I32\",\"shape\":[4294967296,4294967296],\"data_offsets\":[0,0]}}",
                      0);
    assert_error(refusal("t.safetensors", "x"), XJ_LIMIT_EXCEEDED, "t.safetensors");
    temp_file("long.safetensors", "\0\0\0\x10\0\0\0\0{}", 10);
    assert_error(refusal("long.safetensors", "x"), XJ_LIMIT_EXCEEDED, "100 MB");
    temp_file("long.npy", "\x93NUMPY\2\0\0\0\2\0{}", 14);
    assert_error(refusal("long.npy", NULL), XJ_LIMIT_EXCEEDED, "64 KiB");
}

TEST(a_file_cut_short_anywhere_is_an_error) {
    xj_array *array = counting(test_device("interp"), XJ_I32, XJ_SHAPE(3));
    for (int i = 0; i < COUNT_OF(suffixes); i++) {
        size_t size;
        const char *bytes = read_whole_file(save_one(phrase_printf("x.%s", suffixes[i]).at, array), &size);
        for (size_t kept = 0; kept < size; kept++) {
            Phrase name = phrase_printf("cut-%d-%zu", i, kept);
            temp_file(name.at, bytes, kept);
            assert_error(refusal(name.at, NULL), XJ_INVALID_FILE, name.at);
        }
    }
}

TEST(a_file_cut_short_after_it_was_opened_is_an_error) {
    xj_device *cpu = test_device("cpu");
    for (int i = 0; i < COUNT_OF(suffixes); i++) {
        const char *path =
            save_one(phrase_printf("x.%s", suffixes[i]).at, counting(cpu, XJ_I32, XJ_SHAPE(20000)));
        xj_file *file;
        assert_ok(xj_file_open(path, &file));
        run_command("truncate -s 200 %s", path);
        xj_status status = xj_file_read(file, NULL, cpu, array_slots(test_arena(), 1));
        xj_file_close(file);
        assert_error(status, XJ_INVALID_FILE, "cut short after it was opened");
    }
}

TEST(a_changed_byte_in_an_npz_is_noticed) {
    size_t size;
    char *bytes =
        read_whole_file(save_one("x.npz", counting(test_device("interp"), XJ_I32, XJ_SHAPE(999))), &size);
    bytes[size / 2] ^= 1;
    temp_file("x.npz", bytes, size);
    assert_error(refusal("x.npz", "x"), XJ_INVALID_FILE, "checksum");
}

TEST(a_mapped_array_is_its_own_and_outlasts_its_file) {
    xj_device *cpu = test_device("cpu");
    Shape shape = XJ_SHAPE(1 << 16);
    save_one("x.safetensors", counting(cpu, XJ_I32, shape));
    xj_array *written = read_array(cpu, "x.safetensors", "x");
    assert_ok(xj_array_write(written, NEW(test_arena(), int32_t, 1 << 16), xj_array_bytes(written)));
    xj_array *kept = read_array(cpu, "x.safetensors", "x");
    save_one("x.safetensors", written);
    assert_counts(kept, XJ_I32, shape);
}

TEST(saving_keeps_a_link_and_the_old_permissions) {
    run_command("touch real.npy && chmod 600 real.npy && ln -s real.npy link.npy");
    save_one("link.npy", counting(test_device("cpu"), XJ_F32, XJ_SHAPE(3)));
    assert_string_equal(run_command("stat -c '%%a %%s' real.npy; readlink link.npy").out,
                        "600 140\nreal.npy\n");
}

TEST(saving_follows_links_to_a_file_that_is_not_there_yet) {
    run_command("mkdir below && ln -s below/second.npy first.npy && ln -s real.npy below/second.npy");
    save_one("first.npy", counting(test_device("cpu"), XJ_F32, XJ_SHAPE(3)));
    assert_string_equal(run_command("stat -c %%s below/real.npy; readlink first.npy").out,
                        "140\nbelow/second.npy\n");
}

TEST(each_failed_allocation_leaves_a_status_and_no_draft) {
    xj_device *device_in_use = test_device("interp");
    xj_array *array = counting(device_in_use, XJ_I32, XJ_SHAPE(20000));
    for (int i = 0; i < COUNT_OF(suffixes); i++) {
        const char *path = temp_path(phrase_printf("x.%s", suffixes[i]).at);
        for (long successes = 0, failed = true; failed; successes++) {
            xj_array *read = NULL;
            heap_fail_after(successes);
            xj_status status = xj_file_save(path, (const char *[]){"x"}, &array, 1);
            if (!status) status = try_reading(device_in_use, path, NULL, &read);
            failed = heap_stop_failing();
            xj_array_free(read);
            if (status || !failed) assert_error(status, failed ? XJ_OUT_OF_MEMORY : XJ_OK, "memory");
        }
    }
    assert_string_equal(run_command("ls -A | grep xjit").out, "");
}
