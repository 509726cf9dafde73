/* The disk cache: hits, keys, damage, many processes, bad folders and its bound. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/program.h"
#include "tests/harness/programs.h"

static const char SOURCE[] = "def main():\n"
                             "    x = scan(lambda c, x: (c + x, c * x), 1, array([2, 3, 5]))[1]\n"
                             "    return {'y': cumsum(x)}\n";
static const char PRINTED[] = "41]";

static void restore_folder(void *folder) { setenv("XJIT_CACHE_DIR", folder, 1); }

/* For this process and the commands that it runs, in the folder "cache" beside "p.xir". */
static void use_own_cache(void) {
    arena_defer(test_arena(), restore_folder, arena_printf(test_arena(), "%s", getenv("XJIT_CACHE_DIR")));
    setenv("XJIT_CACHE_DIR", temp_path("cache"), 1);
    temp_file("p.xir", SOURCE, strlen(SOURCE));
}

static bool is_hit(xj_device *device, const xj_compile_options *options) {
    xj_program *program = compile_graph(device, load_xir(SOURCE), options);
    check_values(run_program(device, program), (double[]){2, 11, 41}, 3, 0, __FILE__, __LINE__);
    assert_string_equal(xj_program_output_name(program, 0), "y");
    return program->times.cached;
}

static xj_cache_info cache_info(void) {
    xj_cache_info info = XJ_INIT(xj_cache_info);
    assert_ok(xj_cache_get_info(&info));
    return info;
}

TEST_ON_DEVICES(a_program_is_found_again_under_the_same_options_only) {
    if (device->backend->interprets) skip_because("the interpreter compiles nothing");
    use_own_cache();
    assert_false(is_hit(device, OPTIONS(.no_cache = true)));
    assert_int_equal(cache_info().entries, 0);
    assert_false(is_hit(device, NULL));
    assert_true(is_hit(device, NULL));
    assert_false(is_hit(device, OPTIONS(.no_cache = true)));
    assert_false(is_hit(device, OPTIONS(.fusion = XJ_FUSION_NONE)));
    assert_int_equal(cache_info().entries, 2);
}

TEST(another_process_finds_the_same_entry) {
    use_own_cache();
    for (int i = 0; i < 2; i++) assert_contains(run_command("xjit run -d cpu p.xir").out, PRINTED);
    assert_int_equal(cache_info().entries, 1);
}

static int give_user(const void *const *operands, void *const *results, void *user) {
    (void)operands;
    *(int32_t *)results[0] = *(int32_t *)user;
    return *(int32_t *)user < 0;
}

TEST_ON_DEVICES(each_program_calls_its_own_users_function) {
    int32_t numbers[] = {7, 8, -1};
    for (int i = 0; i < COUNT_OF(numbers); i++) {
        xj_graph *g = xj_graph_new();
        xj_value number;
        xj_custom_call(g, "give", give_user, &numbers[i], (xj_values){0}, &(xj_dtype){XJ_I32},
                       &XJ_SCALAR_SHAPE, &number, 1);
        xj_output(g, "y", xj_add(number, number));
        xj_program *program = compile_graph(device, g, NULL);
        xj_graph_free(g);
        if (numbers[i] > 0)
            assert_int_equal(output_at(run_program(device, program).at, 0), 2 * numbers[i]);
        else
            assert_error(xj_run(program, NULL, 0, &(xj_array *){NULL}, 1), XJ_DEVICE_ERROR, "'give' failed");
    }
}

TEST(a_damaged_entry_is_a_miss_and_is_replaced) {
    static const char *const damages[] = {
        "truncate -s 0 $f",
        "truncate -s -1 $f",
        "echo more >> $f",
        "printf XX | dd of=$f bs=1 seek=3 conv=notrunc",
        "printf XX | dd of=$f bs=1 seek=700 conv=notrunc",
        "mv $f $f.AbCdEf", /* as a writer that was killed leaves it */
        "rm $f && mkfifo $f",
    };
    use_own_cache();
    xj_device *cpu = test_device("cpu");
    assert_false(is_hit(cpu, NULL));
    for (int i = 0; i < COUNT_OF(damages); i++) {
        assert_int_equal(run_command("f=$(echo cache/*.plan); %s", damages[i]).status, 0);
        assert_false(is_hit(cpu, NULL));
        assert_true(is_hit(cpu, NULL));
    }
}

TEST(eight_processes_share_one_cold_cache) {
    use_own_cache();
    CommandResult result =
        run_command("for i in 1 2 3 4 5 6 7 8; do xjit run -d cpu p.xir > out$i & done; wait; "
                    "grep -lF '%s' out? | wc -l; ls cache | wc -l",
                    PRINTED);
    assert_string_equal(result.out, "8\n1\n");
    assert_string_equal(result.err, "");
}

static void check_one_warning(const char *set_up, const char *reason) {
    CommandResult result = run_command("rm -rf cache; %s; xjit run -d cpu p.xir", set_up);
    assert_int_equal(result.status, 0);
    assert_contains(result.out, PRINTED);
    assert_contains(result.err, reason);
    assert_string_equal(strchr(result.err, '\n'), "\n");
    assert_string_equal(run_command("ls cache/ 2> /dev/null").out, "");
}

TEST(a_folder_that_cannot_be_used_gives_one_warning) {
    use_own_cache();
    check_one_warning("mkdir -m 500 cache", "read-only");
    check_one_warning("mkdir -m 777 cache", "anyone may write");
    check_one_warning("touch cache", "not a folder");
    check_one_warning("ulimit -f 1", "File too large");
    check_one_warning("export XJIT_CACHE_DIR=p.xir/below", "Not a directory");
    if (geteuid() == 0) check_one_warning("mkdir cache; chown 12345 cache", "another user");
}

TEST(the_entries_used_longest_ago_go_first_and_other_files_stay) {
    use_own_cache();
    run_command("mkdir cache; cd cache; echo mine > notes.plan; for i in 1 2 3 4 5 6; do "
                "f=$(printf %%032d $i).plan; truncate -s 200M $f; touch -d \"$i days ago\" $f; done");
    assert_false(is_hit(test_device("cpu"), NULL));
    assert_true(cache_info().bytes <= cache_info().limit_bytes);
    assert_string_equal(run_command("ls cache | grep ^00000000 | cut -c 32 | tr -d '\\n'").out, "1234");
    assert_true(is_hit(test_device("cpu"), NULL));
    assert_ok(xj_cache_clear());
    assert_string_equal(run_command("ls cache").out, "notes.plan\n");
}
