/* Continues a text with GPT-2, choosing the likeliest token each time. The model is gpt2.xir, compiled twice:
 * for the whole prompt, and for one token more. Both update one cache of keys and values in place. */
#include "gpt2_tokenizer.h"

#include <locale.h>
#include <math.h>
#include <time.h>
#include <unistd.h>
#include <xjit.h>

static const char usage[] =
    "usage: gpt2 [-n TOKENS] [-d DEVICE] [-x examples/gpt2.xir] [-r REPEATS] FOLDER PROMPT\n"
    "FOLDER holds model.safetensors and merges.txt. To get them (550 MB):\n"
    "  curl -L --create-dirs -o 'gpt2/#1' \\\n"
    "    'https://huggingface.co/openai-community/gpt2/resolve/main/{model.safetensors,merges.txt}'\n"
    "With -r it generates the text that many times, and reports the best times.\n";

enum { HEAD_WIDTH = 64, CONTEXT_STEP = 32, MAX_ARRAYS = 1024, NAME_BYTES = 96 };

/* Every array that the programs read or write, by name. A cache has one name as input and as output. */
typedef struct {
    xj_device *device;
    xj_file *weights;
    int count;
    char names[MAX_ARRAYS][NAME_BYTES];
    xj_offer offers[MAX_ARRAYS];
    xj_array *arrays[MAX_ARRAYS]; /* NULL until a program needs it */
} Model;

/* The model, compiled for some number of tokens. Its first inputs are `tokens` and `start`; its first
 * outputs, `next` and `logits`. It owns these four arrays. */
typedef struct {
    xj_program *program;
    xj_array *inputs[MAX_ARRAYS], *outputs[MAX_ARRAYS];
} Pass;

static _Noreturn void quit(const char *message) {
    (void)fprintf(stderr, "gpt2: %s\n", message);
    exit(1);
}

static void check(xj_status status) {
    if (status) quit(xj_last_error());
}

static double now_ms(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

static void offer(Model *m, const char *prefix, const char *name, xj_dtype dtype, xj_shape shape) {
    if (m->count == MAX_ARRAYS) quit("the model has too many arrays to be GPT-2");
    (void)snprintf(m->names[m->count], NAME_BYTES, "%s%s", prefix, name);
    m->offers[m->count] = (xj_offer){.name = m->names[m->count], .dtype = dtype, .shape = shape};
    m->count++;
}

/* Or -1. */
static int find(const Model *m, const char *name) {
    int place = m->count - 1;
    while (place >= 0 && strcmp(m->names[place], name) != 0) place--;
    return place;
}

/* Offers the tokens (first), the weights, and a cache that is long enough. */
static void describe_model(Model *m, int64_t positions) {
    offer(m, "", "tokens", XJ_I32, XJ_SHAPE(1));
    for (int i = 0; i < xj_file_count(m->weights); i++)
        offer(m, "weights.", xj_file_name(m->weights, i), xj_file_dtype(m->weights, i),
              xj_file_shape(m->weights, i));
    int embedding = find(m, "weights.wpe.weight");
    if (embedding < 0) quit("model.safetensors has no wpe.weight, so it is not GPT-2's");
    xj_shape limits = m->offers[embedding].shape;
    if (positions > limits.dims[0]) quit("the prompt and the new tokens do not fit in the model's context");
    xj_shape cache = XJ_SHAPE(limits.dims[1] / HEAD_WIDTH,
                              (positions + CONTEXT_STEP - 1) / CONTEXT_STEP * CONTEXT_STEP, HEAD_WIDTH);
    for (int layer = 0;; layer++) {
        char name[NAME_BYTES];
        (void)snprintf(name, sizeof name, "weights.h.%d.ln_1.weight", layer);
        if (find(m, name) < 0) return;
        (void)snprintf(name, sizeof name, "%d", layer);
        offer(m, "cache.keys", name, XJ_F32, cache);
        offer(m, "cache.values", name, XJ_F32, cache);
    }
}

static void compile_pass(Model *m, const char *source, int length, Pass *pass) {
    xj_load_options options = XJ_INIT(xj_load_options);
    options.offers = m->offers;
    options.offer_count = m->count;
    m->offers[0].shape = XJ_SHAPE(length);
    xj_graph *graph;
    check(xj_graph_load(source, &options, &graph));
    check(xj_compile(graph, m->device, NULL, &pass->program));
    xj_graph_free(graph);
}

static xj_array *shared_array(Model *m, const char *name) {
    int place = find(m, name);
    if (place < 0) quit("the program's inputs and outputs are not those of gpt2.xir");
    xj_array **array = &m->arrays[place];
    if (!*array && !strncmp(name, "cache.", strlen("cache.")))
        check(xj_array_new(m->device, XJ_F32, m->offers[place].shape, array));
    if (!*array) check(xj_file_read(m->weights, name + strlen("weights."), m->device, array));
    return *array;
}

static void bind_pass(Model *m, Pass *pass) {
    for (int i = 0; i < 2; i++)
        check(xj_array_new(m->device, XJ_I32, xj_program_input_shape(pass->program, i), &pass->inputs[i]));
    for (int i = 2; i < xj_program_input_count(pass->program); i++)
        pass->inputs[i] = shared_array(m, xj_program_input_name(pass->program, i));
    for (int i = 2; i < xj_program_output_count(pass->program); i++)
        pass->outputs[i] = shared_array(m, xj_program_output_name(pass->program, i));
}

static int32_t next_token(Pass *pass, const int32_t *tokens, int32_t start) {
    int32_t next;
    check(xj_array_write(pass->inputs[0], tokens, xj_array_bytes(pass->inputs[0])));
    check(xj_array_write(pass->inputs[1], &start, sizeof start));
    check(xj_run(pass->program, pass->inputs, xj_program_input_count(pass->program), pass->outputs,
                 xj_program_output_count(pass->program)));
    check(xj_array_to_host(pass->outputs[0], &next, sizeof next));
    return next;
}

static void free_pass(Pass *pass) {
    for (int i = 0; i < 2; i++) {
        xj_array_free(pass->inputs[i]);
        xj_array_free(pass->outputs[i]);
    }
    xj_program_free(pass->program);
}

typedef struct {
    double prompt_ms, token_ms;
} Times;

/* Prints the new tokens, if there is a tokenizer. */
static Times generate(Pass passes[2], const int32_t *prompt, int length, int wanted,
                      const Tokenizer *tokenizer) {
    double start = now_ms();
    int32_t token = next_token(&passes[0], prompt, 0);
    double prompted = now_ms();
    int further = 0;
    for (; token < END_OF_TEXT; further++) {
        if (tokenizer) print_token(tokenizer, token);
        if (fflush(stdout)) quit("cannot write the text");
        if (further + 1 == wanted) break;
        token = next_token(&passes[1], &token, length + further);
    }
    return (Times){prompted - start, further ? (now_ms() - prompted) / further : 0};
}

static void open_files(const char *folder, Tokenizer *tokenizer, Model *model) {
    char path[4096];
    (void)snprintf(path, sizeof path, "%s/merges.txt", folder);
    FILE *merges = fopen(path, "re");
    if (!merges || !tokenizer_read(tokenizer, merges)) {
        (void)fprintf(stderr, "gpt2: %s is missing, or is not GPT-2's\n%s", path, usage);
        exit(1);
    }
    (void)fclose(merges);
    (void)snprintf(path, sizeof path, "%s/model.safetensors", folder);
    check(xj_file_open(path, &model->weights));
}

typedef struct {
    const char *folder, *prompt, *device, *source;
    int wanted, repeats;
} Options;

/* Or 0, if the text is no sensible count. */
static int count_in(const char *text) {
    char *end;
    long count = strtol(text, &end, 10);
    return *end || count < 0 || count > 1000000 ? 0 : (int)count;
}

static Options read_options(int argc, char **argv) {
    Options options = {.source = "examples/gpt2.xir", .wanted = 40, .repeats = 1};
    int flag;
    while ((flag = getopt(argc, argv, "n:d:x:r:")) != -1 && flag != '?') {
        if (flag == 'n') options.wanted = count_in(optarg);
        if (flag == 'r') options.repeats = count_in(optarg);
        if (flag == 'd') options.device = optarg;
        if (flag == 'x') options.source = optarg;
    }
    if (flag == '?' || argc - optind != 2 || !options.wanted || !options.repeats || !*argv[optind + 1]) {
        (void)fputs(usage, stderr);
        exit(2);
    }
    options.folder = argv[optind];
    options.prompt = argv[optind + 1];
    return options;
}

int main(int argc, char **argv) {
    static Tokenizer tokenizer;
    static Model model;
    static Pass passes[2];
    Options options = read_options(argc, argv);
    (void)setlocale(LC_CTYPE, "C.UTF-8");
    open_files(options.folder, &tokenizer, &model);
    int32_t *prompt = calloc(strlen(options.prompt), sizeof *prompt);
    if (!prompt) quit("out of memory");
    int length = tokenize(&tokenizer, options.prompt, prompt);
    describe_model(&model, length + options.wanted - 1);
    check(xj_device_open(options.device, &model.device));

    double compile_ms[2];
    for (int i = 0; i < 2; i++) {
        double start = now_ms();
        compile_pass(&model, options.source, i ? 1 : length, &passes[i]);
        compile_ms[i] = now_ms() - start;
        bind_pass(&model, &passes[i]);
    }
    printf("%s", options.prompt);
    Times best = generate(passes, prompt, length, options.wanted, &tokenizer);
    printf("\n");
    for (int i = 1; i < options.repeats; i++) {
        Times times = generate(passes, prompt, length, options.wanted, NULL);
        best = (Times){fmin(best.prompt_ms, times.prompt_ms), fmin(best.token_ms, times.token_ms)};
    }
    if (fflush(stdout)) quit("cannot write the text");
    (void)fprintf(stderr, "prompt of %d tokens: compiled in %.0f ms, ran in %.2f ms\n", length, compile_ms[0],
                  best.prompt_ms);
    (void)fprintf(stderr, "each further token: compiled in %.0f ms, ran in %.2f ms\n", compile_ms[1],
                  best.token_ms);

    for (int i = 0; i < 2; i++) free_pass(&passes[i]);
    for (int i = 0; i < model.count; i++) xj_array_free(model.arrays[i]);
    xj_file_close(model.weights);
    xj_device_close(model.device);
    tokenizer_free(&tokenizer);
    free(prompt);
    return 0;
}
