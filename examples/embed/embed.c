/* Prints a sentence embedding for each line of its input, from several threads. It links only the runtime.
 *
 *   python minilm_fetch.py
 *   xjit compile minilm.xir -i w=minilm/model.safetensors --bake w --set batch=1 \
 *       --buckets length=16,32,64,128,256 -o minilm.xjit
 *   embed minilm.xjit minilm/vocab.txt <sentences.txt
 */
#include "wordpiece.h"

#include <pthread.h>
#include <stdlib.h>
#include <xjit.h>

enum { THREADS = 4, MAX_TOKENS = 256, WIDTH = 384 };

static xj_device *device;
static xj_callable *model;

static void check(xj_status status) {
    if (!status) return;
    fprintf(stderr, "embed: %s\n", xj_last_error());
    exit(1);
}

static void embed(const char *text, float *embedding) {
    int32_t ids[MAX_TOKENS], mask[MAX_TOKENS];
    int length = wordpiece_encode(text, ids, MAX_TOKENS);
    for (int i = 0; i < length; i++) mask[i] = 1;

    xj_array *inputs[2], *output = NULL;
    check(xj_array_from_host(device, XJ_I32, XJ_SHAPE(1, length), ids, &inputs[0]));
    check(xj_array_from_host(device, XJ_I32, XJ_SHAPE(1, length), mask, &inputs[1]));
    check(xj_callable_call(model, (const char *[]){"ids", "mask"}, inputs, 2, NULL, &output, 1));
    check(xj_array_to_host(output, embedding, WIDTH * sizeof *embedding));
    xj_array_free(inputs[0]);
    xj_array_free(inputs[1]);
    xj_array_free(output);
}

/* Each result is its line, a tab and its numbers, since threads may finish in any order. */
static void *serve(void *unused) {
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, stdin) > 0;) {
        float embedding[WIDTH];
        embed(line, embedding);
        flockfile(stdout);
        printf("%.*s\t", (int)strcspn(line, "\r\n"), line);
        for (int i = 0; i < WIDTH; i++) printf("%g%c", embedding[i], i + 1 < WIDTH ? ' ' : '\n');
        funlockfile(stdout);
    }
    free(line);
    return unused;
}

int main(int argc, char **argv) {
    if (argc != 3 || !wordpiece_load(argv[2]))
        return fputs("usage: embed minilm.xjit vocab.txt\n", stderr), 2;
    check(xj_device_open(NULL, &device));
    check(xj_callable_open(argv[1], device, NULL, &model));
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, serve, NULL);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    xj_callable_free(model);
    xj_device_close(device);
}
