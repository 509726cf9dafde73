/* Lets Ctrl-C end a run. Python's own handler of SIGINT only leaves a note, which it reads when the run has
 * returned; so ours goes in front of it. Only the main thread comes here. */
#include "pjrt/plugin.h"

#include <signal.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

static struct sigaction pythons;
static _Atomic(xj_device *) running;
static atomic_bool interrupted;

static void on_interrupt(int number) {
    interrupted = true;
    xj_device_interrupt(running);
    pythons.sa_handler(number);
}

/* Each signal.signal() puts Python's handler back, as a notebook does for each cell. Looking takes a system
 * call, so it is done once in a millisecond at most. Returns whether Ctrl-C should end a run: not if the user
 * has a handler, which may want the run's results. */
static bool watch_for_interrupts(const Client *client) {
    static int64_t last_ms;
    static bool wanted;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    int64_t ms = now.tv_sec * 1000 + now.tv_nsec / 1000000;
    if (ms == last_ms) return wanted;
    last_ms = ms;
    struct sigaction action;
    if (sigaction(SIGINT, NULL, &action) || action.sa_handler == on_interrupt) return wanted;
    /* Another library's handler may call ours, so ours goes in front of only the first that it meets. */
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN || action.sa_flags & SA_SIGINFO ||
        (pythons.sa_handler && action.sa_handler != pythons.sa_handler))
        return wanted;
    pythons = action;
    action.sa_handler = on_interrupt;
    sigaction(SIGINT, &action, NULL);
    return wanted = client->interruptible();
}

xj_status run_interruptibly(const Client *client, xj_program *program, xj_array *const *inputs,
                            xj_array **outputs) {
    static _Thread_local int is_main; /* 1, or -1; 0 until it is known */
    if (!is_main) is_main = gettid() == getpid() ? 1 : -1;
    bool watched = is_main > 0 && client->interruptible && !running && watch_for_interrupts(client);
    if (watched) {
        interrupted = false;
        running = client->device;
    }
    xj_status status =
        xj_run(program, inputs, xj_program_input_count(program), outputs, xj_program_output_count(program));
    if (watched) running = NULL;
    if (!watched || !status || !interrupted) return status;
    pythons.sa_handler(SIGINT); /* a callback may have taken the note */
    return XJ_INTERRUPTED;
}
