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
                  {"runtime", "base|ir|runtime"},
                  {"codegen", "base|ir|runtime|codegen"},
                  {"jit", "base|ir|frontend|runtime|codegen|jit"},
                  {"lab", "base|ir|runtime|codegen|jit|lab"},
                  {"cli", "cli"},
                  {"pjrt", "pjrt"},
                  {"examples", "examples"}};
    need_sources();
    for (int i = 0; i < COUNT_OF(layers); i++) {
        CommandResult strays =
            run_command("cd '%s' && grep -rnE '#include "
                        "[\"<](\\.\\.|xjit|base|ir|frontend|codegen|runtime|jit|lab|cli|pjrt|tests)/' %s |"
                        "grep -vE '#include \"(%s)/'",
                        project_path(""), layers[i].folder, layers[i].allowed);
        assert_string_equal(strays.out, "");
        assert_string_equal(strays.err, "");
    }
}

/* Each folder may use those before it. Symbols are the judge, since a header can hide a circle. */
static const char codegen_layers[] = "llvm math kernel plan dot/common dot/cpu dot/gpu dot loops ordered "
                                     "linalg fft persistent fusion passes pipeline";

TEST(a_folder_of_codegen_uses_only_those_beneath_it) {
    const char *objects = built_path("CMakeFiles/xjit-objects.dir/codegen");
    if (access(objects, F_OK)) skip_because("the object files are not here");
    need_sources();
    CommandResult strays = run_command(
        "cd '%s' && { find . -name '*.c' | sed 's|.*|%s/&.o|' | xargs nm -gA | sed 's|^%s/||; "
        "s|/[^/]*.o:[0-9a-f]*||';"
        "grep -rE '#include \"codegen/' . | sed 's|/[^/]*:#include \"codegen/| H ./|; s|/[^/]*$||'; } | awk "
        "-v layers='%s' '"
        "BEGIN { for (n = split(layers, names); n; n--) rank[\"./\" names[n]] = n }"
        "!rank[$1] { print $1, \"has no layer\" }"
        "$2 == \"H\" { home[$3] = $3 } $2 ~ /[UH]/ { uses[$1, $3]; next } { home[$3] = $1 }"
        "END { for (use in uses) { split(use, u, SUBSEP); seen += u[2] in home;"
        "                          if (rank[home[u[2]]] > rank[u[1]]) print u[1], \"uses\", u[2] }"
        "      if (seen < 100) print \"too few symbols\" }'",
        project_path("codegen"), objects, objects, codegen_layers);
    assert_string_equal(strays.out, "");
    assert_string_equal(strays.err, "");
}

TEST(each_source_file_opens_with_a_comment_that_states_its_job) {
    need_sources();
    CommandResult bare = run_command(
        "cd '%s' && find base ir frontend codegen runtime lab cli pjrt include tests -name '*.[ch]' |"
        "xargs awk 'FNR == 1 && !/^\\/\\*/ { print FILENAME }'",
        project_path(""));
    assert_string_equal(bare.out, "");
    assert_int_equal(bare.status, 0);
}
