/* The rules of the source tree. */
#include "tests/harness/harness.h"

#include <unistd.h>

static void need_sources(void) {
    if (access(project_path("base"), F_OK)) skip_because("the sources are not here");
}

TEST(a_folder_includes_only_those_beneath_it) {
    static const struct {
        const char *folder, *allowed;
    } layers[] = {{"include", "xjit"},
                  {"base", "base"},
                  {"ir", "base|ir"},
                  {"frontend", "base|ir|frontend"},
                  {"codegen", "base|ir|codegen"},
                  {"runtime", "base|ir|codegen|runtime"},
                  {"lab", "base|ir|codegen|runtime|lab"},
                  {"cli", "cli"},
                  {"examples", "examples"}};
    need_sources();
    for (int i = 0; i < COUNT_OF(layers); i++) {
        CommandResult strays =
            run_command("cd '%s' && grep -rnE '#include "
                        "[\"<](\\.\\.|xjit|base|ir|frontend|codegen|runtime|lab|cli|tests)/' %s |"
                        "grep -vE '#include \"(%s)/'",
                        project_path(""), layers[i].folder, layers[i].allowed);
        assert_string_equal(strays.out, "");
        assert_string_equal(strays.err, "");
    }
}

TEST(each_source_file_opens_with_a_comment_that_states_its_job) {
    need_sources();
    CommandResult bare =
        run_command("cd '%s' && find base ir frontend codegen runtime lab cli include tests -name '*.[ch]' |"
                    "xargs awk 'FNR == 1 && !/^\\/\\*/ { print FILENAME }'",
                    project_path(""));
    assert_string_equal(bare.out, "");
    assert_int_equal(bare.status, 0);
}
