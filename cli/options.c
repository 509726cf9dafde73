/* The command line. One table gives each flag its name, its subcommands and its help. */
#include "cli/cli.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    PROGRAMS = RUN | BENCH | EXPLAIN | COMPARE | DUMP | COMPILE,
    RUNNERS = RUN | BENCH | COMPARE,
    MAX_THREADS = 1024
};

/* X(name, flag, short flag, value (in brackets if optional), subcommands, help) */
// clang-format off
#define FLAGS(X)                                                                                              \
    X(DEVICE,    "--device",  "-d", "NAME",      PROGRAMS, "auto (the default), cpu, cuda[:N] or interp")     \
    X(INPUT,     "--input",   "-i", "[NAME=]FILE", PROGRAMS, "a .npy, .npz or .safetensors file, or NAME=3.5") \
    X(RANDOM,    "--random-inputs", "", "[=SEED]", RUNNERS, "uniform values for inputs that are not given")   \
    X(CAST,      "--cast-inputs", "", "", RUNNERS | COMPILE, "convert inputs even if their values change")    \
    X(OUTPUT,    "--output",  "-o", "FILE", RUN | COMPILE, "for outputs, .npz, .safetensors or .npy")         \
    X(REPEAT,    "--repeat",    "", "N",         RUN, "run N times, feeding outputs to the inputs of their names") \
    X(SAVE_EVERY, "--save-every", "", "N",       RUN, "save after every N runs; by default, once a minute")   \
    X(QUIET,     "--quiet",   "-q", "",          RUN, "print neither outputs nor progress")                   \
    X(BAKE,      "--bake",      "", "INPUT",     COMPILE, "put an input, or a dict of them, in the file")     \
    X(BUCKETS,   "--buckets",   "", "DIM=N,...", COMPILE, "pad a dimension up to one of these sizes")         \
    X(SET,       "--set",       "", "NAME=VALUE", PROGRAMS, "override a constant, or bind a free dimension")  \
    X(FUSION,    "--fusion",    "", "LEVEL",     PROGRAMS, "none, elementwise, reduce, full (the default) or forced") \
    X(PRECISION, "--precision", "", "POLICY",    PROGRAMS,                                                    \
      "for dots: full (the default), tf32, bf16, f16, bf16x3, e4m3, int8, mxfp4, any eXmY, ...")              \
    X(MATH,      "--math",      "", "MODE",      PROGRAMS, "strict (the default) or fast")                    \
    X(COMPUTE,   "--compute",   "", "DTYPE",     PROGRAMS, "round f32 ops to f16, bf16, f64 or any eXmY")     \
    X(POLICY,    "--policy",    "", "FILE",      PROGRAMS, "give policies to sites, by a file of rules")      \
    X(SEED,      "--rounding-seed", "", "N",         PROGRAMS, "for formats that end in _stochastic")         \
    X(KERNELS,   "--kernels",   "", "",          BENCH,    "time each kernel, beside the device's limits")    \
    X(SECONDS,   "--seconds",   "", "S",         BENCH | COMPARE, "how long to time steady calls")            \
    X(BLAME,     "--blame",     "", "",          COMPARE,  "rank lines and sites by the error caused there")  \
    X(BUDGET,    "--budget",    "", "ERROR",     COMPARE,  "find the fastest dot policies within this error") \
    X(SAVE_POLICY, "--save-policy", "", "FILE",      COMPARE, "keep what --budget finds, for --policy")       \
    X(JUDGE,     "--judge",     "", "OUTPUT",    COMPARE, "count the error of only such outputs")             \
    X(TOP,       "--top",       "", "N|all",     EXPLAIN | BENCH, "show the N costliest kernels, or each in order") \
    X(HTML,      "--html",      "", "FILE",      EXPLAIN | BENCH | COMPARE, "also write a page for a browser") \
    X(TRACE,     "--trace",     "", "FILE",      BENCH, "also write the kernels' times for Perfetto")         \
    X(SVG,       "--svg",       "", "FILE",      EXPLAIN | COMPARE, "also draw a picture")                    \
    X(STAGE,     "--stage",     "", "STAGE",     DUMP,     "graph (the default), optimized, plan, llvm, asm or ptx") \
    X(TARGET,    "--target",    "", "NAME", EXPLAIN | DUMP | COMPILE, "a machine that need not be here: sm_61, x86-64-v3, ...") \
    X(THREADS,   "--threads",   "", "N",         PROGRAMS, "on the host; by default, all that are allowed")   \
    X(NO_CACHE,  "--no-cache",  "", "",          PROGRAMS, "neither read nor write compiled programs on disk") \
    X(JSON,      "--json",      "", "",          ~(DUMP | COMPILE), "print one JSON object")                  \
    X(HELP,      "--help",    "-h", "",          ~0,       "print this")
// clang-format on

#define FLAG_ENUM(id, ...) FLAG_##id,
typedef enum { FLAGS(FLAG_ENUM) FLAG_COUNT } FlagId;

typedef struct {
    const char *name, *short_name, *value;
    int commands;
    const char *help;
} Flag;

#define FLAG_ROW(id, ...) {__VA_ARGS__},
static const Flag flags[] = {FLAGS(FLAG_ROW)};

static bool value_is_optional(const Flag *flag) { return strncmp(flag->value, "[=", 2) == 0; }

static _Noreturn void exit_with_help(const Command *command) {
    printf("usage: xjit %s %s%s[OPTIONS]\n%s\n\n", command->name, command->operand,
           *command->operand ? " " : "", command->summary);
    for (const Flag *flag = flags; flag < flags + FLAG_COUNT; flag++) {
        if (!(flag->commands & command->bit)) continue;
        int width = printf("  %2s%c %s%s%s", flag->short_name, *flag->short_name ? ',' : ' ', flag->name,
                           value_is_optional(flag) ? "" : " ", flag->value);
        printf("%*s%s\n", 30 - width, "", flag->help);
    }
    if (command->bit == COMPARE)
        printf("\nThe device and each policy may be a list: --precision full,tf32,bf16\n");
    exit(fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS);
}

static void check_usage(xj_status status) {
    if (status) exit_usage("%s", xj_last_error());
}

static uint64_t whole_number(const Flag *flag, const char *text, uint64_t least, uint64_t most) {
    char *end;
    errno = 0;
    uint64_t number = strtoull(text, &end, 10);
    if (*text < '0' || *text > '9' || *end || errno || number < least || number > most)
        exit_usage("%s takes a whole number from %lu to %lu, not '%s'", flag->name, least, most, text);
    return number;
}

static double positive_number(const Flag *flag, const char *text) {
    char *end;
    double number = strtod(text, &end);
    if (*end || !isfinite(number) || number <= 0)
        exit_usage("%s takes a positive number, not '%s'", flag->name, text);
    return number;
}

static const char *setting(const char *text) {
    if (*text == '=' || !strchr(text, '=')) exit_usage("--set takes NAME=VALUE, not '%s'", text);
    return text;
}

/* For `compare`, each choice is added. For the others, a later flag replaces an earlier one. */
static int next_choice(const Options *options, int *count) {
    if (options->command->bit != COMPARE) *count = 0;
    if (*count == MAX_CHOICES) exit_usage("a list may hold %d choices at most", MAX_CHOICES);
    return (*count)++;
}

static void add_choices(Options *o, FlagId id, char *list) {
    if (o->command->bit != COMPARE && strchr(list, ','))
        exit_usage("`xjit %s` takes one value for %s; `xjit compare` takes a list", o->command->name,
                   flags[id].name);
    for (const char *name; (name = strsep(&list, ","));) {
        if (id == FLAG_DEVICE)
            o->devices[next_choice(o, &o->device_count)] = name;
        else if (id == FLAG_COMPUTE)
            check_usage(xj_compute_parse(name, &o->computes[next_choice(o, &o->compute_count)]));
        else if (id == FLAG_FUSION)
            check_usage(xj_fusion_parse(name, &o->fusions[next_choice(o, &o->fusion_count)]));
        else if (id == FLAG_MATH)
            check_usage(xj_math_parse(name, &o->maths[next_choice(o, &o->math_count)]));
        else
            check_usage(xj_precision_parse(name, &o->precisions[next_choice(o, &o->precision_count)]));
    }
}

static void add_word(Words *words, const char *word) {
    words->at = (const char **)reallocarray((void *)words->at, words->count + 1, sizeof word);
    if (!words->at) exit_failure("out of host memory");
    words->at[words->count++] = word;
}

static void apply_flag(Options *options, FlagId id, char *value) {
    const Flag *flag = &flags[id];
    switch (id) {
    case FLAG_INPUT: add_word(&options->inputs, value); break;
    case FLAG_SET: add_word(&options->settings, setting(value)); break;
    case FLAG_RANDOM:
        options->binding.random = true;
        if (*value) options->binding.seed = whole_number(flag, value, 0, UINT64_MAX);
        break;
    case FLAG_OUTPUT:
        if (options->output.path)
            exit_usage("--output is given twice; one .npz or .safetensors file holds all outputs");
        options->output.path = value;
        break;
    case FLAG_REPEAT: options->repeat = (int64_t)whole_number(flag, value, 1, INT64_MAX); break;
    case FLAG_SAVE_EVERY: options->save_every = (int64_t)whole_number(flag, value, 1, INT64_MAX); break;
    case FLAG_QUIET: options->quiet = true; break;
    case FLAG_CAST: options->binding.cast = true; break;
    case FLAG_KERNELS: options->kernels = true; break;
    case FLAG_SECONDS: options->seconds = positive_number(flag, value); break;
    case FLAG_BLAME: options->blame = true; break;
    case FLAG_BUDGET: options->budget = positive_number(flag, value); break;
    case FLAG_SVG: options->svg.path = value; break;
    case FLAG_HTML: options->html.path = value; break;
    case FLAG_TRACE: options->trace.path = value; break;
    case FLAG_POLICY: options->policy = value; break;
    case FLAG_SAVE_POLICY: options->saved_policy.path = value; break;
    case FLAG_JUDGE: add_word(&options->judged, value); break;
    case FLAG_SEED: options->compile.rounding_seed = whole_number(flag, value, 0, UINT64_MAX); break;
    case FLAG_TOP:
        options->top = strcmp(value, "all") ? (int)whole_number(flag, value, 1, INT16_MAX) : -1;
        break;
    case FLAG_STAGE: check_usage(xj_stage_parse(value, &options->stage)); break;
    case FLAG_TARGET:
        options->target = value;
        for (const char *name; options->command->bit == COMPILE && (name = strsep(&value, ","));)
            add_word(&options->targets, name);
        break;
    case FLAG_BAKE: add_word(&options->baked, value); break;
    case FLAG_BUCKETS: add_word(&options->buckets, value); break;
    case FLAG_THREADS: options->threads = (int)whole_number(flag, value, 1, MAX_THREADS); break;
    case FLAG_NO_CACHE: options->compile.no_cache = true; break;
    case FLAG_JSON: options->json = true; break;
    case FLAG_HELP: exit_with_help(options->command);
    default: add_choices(options, id, value);
    }
}

static FlagId find_flag(const Command *command, const char *word, int length) {
    for (FlagId id = 0; id < FLAG_COUNT; id++) {
        const char *name = word[1] == '-' ? flags[id].name : flags[id].short_name;
        if (strncmp(word, name, (size_t)length) != 0 || name[length]) continue;
        if (flags[id].commands & command->bit) return id;
        exit_usage("`xjit %s` does not take %s; see `xjit %s --help`", command->name, name, command->name);
    }
    exit_usage("there is no option %.*s; see `xjit %s --help`", length, word, command->name);
}

/* Takes "--flag=value", "--flag value", "-f value" or "-fvalue". Returns how many words that was. */
static int parse_flag(Options *options, char **words) {
    char *word = words[0];
    int length = word[1] == '-' ? (int)strcspn(word, "=") : 2;
    FlagId id = find_flag(options->command, word, length);
    const Flag *flag = &flags[id];
    bool attached = word[length], separate = !attached && *flag->value && !value_is_optional(flag);
    char *value = separate ? words[1] : word + length + (word[length] == '=');
    if (attached && !*flag->value) exit_usage("%s takes no value", flag->name);
    if (!value || ((attached || separate) && !*value))
        exit_usage("%s needs a value: %s", flag->name, flag->value);
    apply_flag(options, id, value);
    return 1 + separate;
}

static void check_combination(const Options *options) {
    const Command *command = options->command;
    const char *output = options->output.path;
    if (command->work && !options->operand)
        exit_usage("`xjit %s` needs a program: a .xir file, or StableHLO", command->name);
    if (options->target && options->device_count && command->bit != COMPILE)
        exit_usage("give --device or --target, not both");
    if (options->targets.count > MAX_CHOICES) exit_usage("a list may hold %d choices at most", MAX_CHOICES);
    if (options->saved_policy.path && options->budget == 0)
        exit_usage("--save-policy keeps what --budget finds: give a budget too");
    if (options->save_every && (!options->repeat || !output))
        exit_usage("--save-every needs --repeat and --output");
    if (command->bit == RUN && output && !is_array_file_name(output))
        exit_usage("--output takes a file that ends in .npy, .npz or .safetensors, not '%s'", output);
    if (command->bit == COMPILE && !output) exit_usage("`xjit compile` needs a file to write: -o model.xjit");
}

Options parse_options(const Command *command, int count, char **arguments) {
    Options options = {command, .compile = XJ_INIT(xj_compile_options),
                       .binding = XJ_INIT(xj_inputs_options)};
    options.binding.random = command->bit != RUN && command->bit != COMPILE;
    bool flags_ended = false;
    for (int i = 1; i < count;) {
        const char *word = arguments[i];
        if (!flags_ended && strcmp(word, "--") == 0) {
            flags_ended = true;
            i++;
        } else if (!flags_ended && word[0] == '-' && word[1]) {
            i += parse_flag(&options, arguments + i);
        } else if (options.operand || !*command->operand) {
            exit_usage("did not expect '%s'; see `xjit %s --help`", word, command->name);
        } else {
            options.operand = arguments[i++];
        }
    }
    check_combination(&options);
    options.compile.precision = options.precisions[0];
    options.compile.math = options.maths[0];
    options.compile.compute = options.computes[0];
    options.compile.fusion = options.fusions[0];
    return options;
}
