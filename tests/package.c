/* The built product from outside: its symbols, its packages, and the README's examples. */
#include "tests/harness/harness.h"

#include <string.h>
#include <unistd.h>

static const char user_program[] =
    "#include <stdio.h>\n"
    "#include <xjit.h>\n"
    "int main(void) {\n"
    "    xj_graph *g = xj_graph_new();\n"
    "    xj_output(g, \"y\", xj_sqrt(xj_full(g, XJ_F32, XJ_SHAPE(1), 1764)));\n"
    "    xj_compile_options options = XJ_INIT(xj_compile_options);\n"
    "    xj_device *device;\n"
    "    xj_program *program;\n"
    "    xj_array *out = NULL;\n"
    "    float y;\n"
    "    if (xj_device_open(\"cpu\", &device) || xj_compile(g, device, &options, &program) ||\n"
    "        xj_run(program, NULL, 0, &out, 1) || xj_array_to_host(out, &y, sizeof y)) return 1;\n"
    "    printf(\"%g\\n\", y);\n"
    "}\n";

/* Fails with the script's output if it fails. `$build` and `$root` name the build folder and the checkout. */
static const char *script_output(const char *script) {
    if (run_command("grep -q XJIT_SHARED_LLVM:BOOL=OFF '%s'", built_path("CMakeCache.txt")).status)
        skip_because("this is not the folder of an optimised build");
    CommandResult result =
        run_command("build='%s' root='%s'; set -e\n%s", built_path(""), project_path(""), script);
    if (result.status) fail_msg("status %d:\n%s%s", result.status, result.out, result.err);
    return result.out;
}

static void write_user_project(const char *how_to_get_xjit) {
    const char *lists =
        arena_printf(test_arena(),
                     "cmake_minimum_required(VERSION 3.22)\nproject(user C CXX)\n%s\n"
                     "add_executable(in_c user.c)\ntarget_link_libraries(in_c xjit::xjit)\n"
                     "add_executable(in_cpp user.cpp)\ntarget_link_libraries(in_cpp xjit::xjit)\n",
                     how_to_get_xjit);
    temp_file("CMakeLists.txt", lists, strlen(lists));
    temp_file("user.c", user_program, strlen(user_program));
    temp_file("user.cpp", user_program, strlen(user_program));
}

TEST(the_library_exports_its_header_and_nothing_else) {
    assert_string_equal(
        script_output(
            "nm -D --defined-only $build/libxjit.so | cut -d' ' -f3 | LC_ALL=C sort >exported\n"
            "cc -I$root/include -fsyntax-only -aux-info declarations -x c $root/include/xjit.h\n"
            "sed -n 's/.* extern [^(]*\\(xj_[a-z0-9_]*\\) (.*/\\1/p' declarations | LC_ALL=C sort -u |\n"
            "diff - exported; diff $root/tests/exported_symbols.txt exported"),
        "");
}

TEST(the_library_has_a_soname_and_needs_only_what_every_system_has) {
    const char *needs = "objdump -p $build/libxjit.so | awk '/NEEDED|SONAME/ { print $2 }' |\n"
                        "grep -vE '^(libc|libm|libz|libzstd|ld-linux-x86-64)\\.so'";
    assert_string_equal(script_output(needs), "libxjit.so.0\n");
}

TEST(an_installed_tree_may_be_moved_and_serves_cmake_and_pkg_config) {
    write_user_project("find_package(xjit 0.1 REQUIRED)");
    assert_string_equal(
        script_output("cmake --install $build --prefix $PWD/first >&2; mv first moved\n"
                      "cmake -B user -G Ninja -DCMAKE_PREFIX_PATH=$PWD/moved >&2; cmake --build user >&2\n"
                      "user/in_c; user/in_cpp\n"
                      "export PKG_CONFIG_PATH=$(dirname $(find $PWD/moved -name xjit.pc))\n"
                      "flags=\"-pedantic -Wall -Wextra -Werror $(pkg-config --cflags --libs xjit)\"\n"
                      "cc -std=c11 user.c $flags -o c; c++ -std=c++17 user.cpp $flags -o cpp\n"
                      "for program in ./c ./cpp; do LD_LIBRARY_PATH=$PKG_CONFIG_PATH/.. $program; done\n"
                      "moved/bin/xjit --version | cut -c1-4"),
        "42\n42\n42\n42\nxjit\n");
}

TEST(the_installed_runtime_is_small_and_runs_a_saved_program) {
    const char *lists =
        "cmake_minimum_required(VERSION 3.22)\nproject(user C)\nfind_package(xjit 0.2 REQUIRED)\n"
        "foreach(kind runtime runtime-static)\n"
        "  add_executable(${kind} start.c)\n  target_link_libraries(${kind} xjit::${kind})\n"
        "endforeach()\n";
    temp_file("CMakeLists.txt", lists, strlen(lists));
    assert_string_equal(
        script_output("cmake --install $build --prefix $PWD/tree >&2; cp $root/bench/runtime/start.c .\n"
                      "cmake -B user -G Ninja -DCMAKE_PREFIX_PATH=$PWD/tree >&2; cmake --build user >&2\n"
                      "export PKG_CONFIG_PATH=$(dirname $(find $PWD/tree -name xjit.pc)) XJIT_DEVICE=cpu\n"
                      "export LD_LIBRARY_PATH=$PKG_CONFIG_PATH/..\n"
                      "cc start.c $(pkg-config --cflags --libs xjit-runtime) -o user/plain\n"
                      "strip -o small $LD_LIBRARY_PATH/libxjit-runtime.so; test $(wc -c <small) -lt 1000000\n"
                      "printf 'def main():\\n    return sum(arange(10))' >model.xir\n"
                      "printf 'def main(y):\\n    return y' >show.xir; xjit compile model.xir -o model.xjit\n"
                      "for program in runtime runtime-static plain; do\n"
                      "  SAVE=y.npy user/$program model.xjit >&2; xjit run show.xir -i y.npy; rm y.npy\n"
                      "done"),
        "out: i32 = 45\nout: i32 = 45\nout: i32 = 45\n");
}

TEST(fetch_content_builds_it_inside_another_project) {
    if (access(project_path(".git"), F_OK)) skip_because("the checkout is no git repository");
    write_user_project("include(FetchContent)\n"
                       "FetchContent_Declare(xjit GIT_REPOSITORY ${url} GIT_TAG ${tag})\n"
                       "FetchContent_MakeAvailable(xjit)");
    assert_string_equal(
        script_output("cmake -B user -G Ninja -Durl=file://$root -Dtag=$(git -C $root rev-parse HEAD) "
                      "-DXJIT_SHARED_LLVM=ON >&2\n"
                      "cmake --build user -j $(nproc) -t in_c in_cpp >&2; user/in_c; user/in_cpp"),
        "42\n42\n");
}

TEST(the_deb_and_the_tarball_each_run_a_model) {
    assert_string_equal(
        script_output(
            "cpack --config $build/CPackConfig.cmake >&2; dpkg-deb -x xjit_*.deb deb; tar xf *.tar.gz\n"
            "printf 'def main():\\n    return sum(arange(10))' >model.xir\n"
            "for xjit in deb/usr/bin/xjit xjit-*/bin/xjit; do $xjit run model.xir -d cpu; done\n"
            "dpkg-deb -f xjit_*.deb Depends | grep -o libc6"),
        "out: i32 = 45\nout: i32 = 45\nlibc6\n");
}

TEST(the_examples_in_the_readme_run) {
    const char *ran = script_output(
        "awk '/^```/ { file = \"\" } file { print >file } /^```python$/ { file = NR \".xir\" } /^```c$/ { "
        "file = NR \".c\" }' "
        "$root/README.md\n"
        "for program in *.xir; do xjit run $program --random-inputs >&2; echo xir; done\n"
        "for program in *.c; do\n"
        "  cc -std=c11 -Wall -Wextra -Werror -I$root/include $program -L$build -lxjit -lm -Wl,-rpath,$build\n"
        "  ./a.out >&2; echo c\n"
        "done\n"
        "ln -s $root/examples examples\n"
        "sed -n 's|^\\./dev run examples|xjit run examples|p' $root/README.md | sh -e >&2");
    assert_contains(ran, "xir\nc\n");
}

/* Each program's first line names its file. */
TEST(the_tutorial_can_be_followed) {
    const char *printed = script_output(
        "awk '/^```/ { file = \"\" } named { file = $2; named = 0 } file { print >file }\n"
        "     /^```(python|c)$/ { named = 1 } /^```sh$/ { file = \"steps.sh\" }' $root/docs/tutorial.md\n"
        "XJIT=$PWD/checkout; mkdir $XJIT; ln -s $root/include $XJIT/include; ln -s $build $XJIT/build\n"
        "XJIT=$XJIT XJIT_DEVICE=cpu sh -e steps.sh");
    assert_contains(printed, "sin(2 * 0.785) is about 1.0\n");
}
