/* What each release promised: tests/release/ has its header, a client, its JSON keys and some of its dumps.
 */
#include "tests/harness/harness.h"

static const char *const releases[] = {"0.1"};

static const char *output_of(const char *release, const char *script) {
#ifdef XJIT_SANITIZED
    skip_because("the clients are built without sanitizers");
#endif
    CommandResult result = run_command("set -e; tools='%s'; old=$tools/%s; build='%s'; %s",
                                       project_path("tests/release"), release, built_path(""), script);
    if (result.status) fail_msg("release %s: %s%s", release, result.out, result.err);
    return result.out;
}

TEST(every_declaration_of_a_release_keeps_its_type_value_and_offset) {
    for (int i = 0; i < COUNT_OF(releases); i++)
        output_of(releases[i],
                  "/usr/bin/python3 $tools/abi.py $old/xjit.h $tools/../../include/xjit.h $build/libxjit.so");
}

TEST(a_client_built_on_the_first_header_runs) {
    assert_string_equal(
        output_of("0.1", "cc $old/client.c -L$build -lxjit -Wl,-rpath,$build -o client; ./client"),
        "cpu 1 intact\n8 515 772 65543\n2 tf32\n1\n");
}

TEST(every_json_key_of_a_release_is_still_there) {
    for (int i = 0; i < COUNT_OF(releases); i++)
        assert_string_equal(output_of(releases[i], "/usr/bin/python3 $tools/json_keys.py xjit > keys; grep "
                                                   "-vxFf keys $old/json_keys.txt || true"),
                            "");
}
