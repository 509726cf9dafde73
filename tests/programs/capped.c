/* Compiles in one child after another, each with more memory to spare, from none to plenty. Each must succeed
 * or report XJ_OUT_OF_MEMORY, and both must happen. It prints only failures. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xjit.h>

static const char source[] =
    "def main(x: f64[300, 300]):\n    return softmax(tan(x @ x.T) ** x + erf(x) % 3)\n";
static xj_graph *graph;

static void *compile(void *unused) {
    xj_device *device = NULL;
    xj_program *program = NULL;
    xj_status status =
        xj_device_open_with("cpu", &(xj_device_options){sizeof(xj_device_options), 4}, &device);
    if (!status)
        status = xj_compile(graph, device,
                            &(xj_compile_options){sizeof(xj_compile_options), .no_cache = true}, &program);
    _exit(status);
    return unused;
}

/* What counts against the limit now: statm's first number, or its sixth. */
static long used_bytes(int resource) {
    char text[128] = "", *at = text;
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || !fgets(text, sizeof text, file) || fclose(file)) abort();
    long pages = strtol(at, &at, 10);
    for (int i = 0; resource == RLIMIT_DATA && i < 5; i++) pages = strtol(at, &at, 10);
    return pages * getpagesize();
}

static int status_with(int resource, long spare_mib, bool in_thread) {
    pid_t child = fork();
    if (!child) {
        rlim_t cap = used_bytes(resource) + (spare_mib << 20);
        setrlimit(resource, &(struct rlimit){cap, cap});
        pthread_t thread;
        if (in_thread && !pthread_create(&thread, NULL, compile, NULL)) pthread_join(thread, NULL);
        compile(NULL);
    }
    int status = -1;
    waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

int main(void) {
    if (xj_graph_load_text(source, strlen(source), NULL, &graph)) return 1;
    for (int way = 0; way < 3; way++) {
        bool refused = false;
        int status = 0;
        for (long mib = 0; mib < 1000; mib += 1 + mib / 3) {
            status = status_with(way == 2 ? RLIMIT_DATA : RLIMIT_AS, mib, way == 1);
            refused |= status == XJ_OUT_OF_MEMORY;
            if (status && status != XJ_OUT_OF_MEMORY)
                fprintf(stderr, "way %d, %ld MiB: status %d\n", way, mib, status);
        }
        if (!refused || status) return 1;
    }
    return 0;
}
