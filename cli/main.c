/* The xjit command: chooses a subcommand, and turns its result into an exit status. */
#include "cli/cli.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const Command commands[] = {
    {"run", "FILE", "compile and run a program, and print its outputs", RUN, command_run},
    {"compile", "FILE", "save a compiled program, for `run` or libxjit-runtime", COMPILE, command_compile},
    {"bench", "FILE", "time compiling, the first call and steady calls", BENCH, command_bench},
    {"explain", "FILE", "list the kernels, and say why they are not fewer", EXPLAIN, command_explain},
    {"compare", "FILE", "measure time and error under several policies", COMPARE, command_compare},
    {"dump", "FILE", "print a stage of the compiler", DUMP, command_dump},
    {"devices", "", "list this machine's devices", DEVICES, .run = command_devices},
    {"doctor", "", "test each part of the set-up, and say how to mend it", DOCTOR, .run = command_doctor},
    {"cache", "[show|clear]", "show or clear the cache of compiled programs", CACHE, .run = command_cache},
};

static void print_commands(FILE *stream) {
    fprintf(stream, "usage: xjit COMMAND [FILE] [OPTIONS]\n\n");
    for (int i = 0; i < COUNT_OF(commands); i++)
        fprintf(stream, "  %-8s %-13s %s\n", commands[i].name, commands[i].operand, commands[i].summary);
    fprintf(
        stream,
        "\nFILE is a .xir program, StableHLO or a saved program. `xjit COMMAND --help` lists the options.\n");
}

static const Command *find_command(const char *name) {
    for (int i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(name, commands[i].name) == 0) return &commands[i];
    if (strchr(name, '.')) exit_usage("'%s' is not a command; did you mean `xjit run %s`?", name, name);
    exit_usage("'%s' is not a command; `xjit --help` lists them", name);
}

static void run_command(int count, char **arguments) {
    static Options options; /* what it holds lasts as long as the process */
    options = parse_options(find_command(arguments[0]), count, arguments);
    if (options.command->work)
        do_job(&options);
    else
        options.command->run(&options);
}

int main(int argc, char **argv) {
    console_start();
    if (argc < 2) {
        print_commands(stderr);
        return EXIT_USAGE;
    }
    bool help = strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 || strcmp(argv[1], "help") == 0;
    if (help && argc > 2)
        run_command(2, (char *[]){argv[2], "--help", NULL});
    else if (help)
        print_commands(stdout);
    else if (strcmp(argv[1], "--version") == 0)
        printf("xjit %d.%d.%d\n", xj_version() / 10000, xj_version() / 100 % 100, xj_version() % 100);
    else
        run_command(argc - 1, argv + 1);
    if (fflush(stdout) || ferror(stdout)) exit_failure("cannot write the results: %s", strerror(errno));
    return EXIT_SUCCESS;
}
