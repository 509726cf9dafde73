/* Talking to the person at the terminal: errors, warnings, progress and Ctrl-C. */
#include "cli/cli.h"

#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"

static bool on_terminal, quiet;

void console_be_quiet(void) { quiet = true; }

double clock_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
}

/* ---- Progress ---- */

static struct {
    pthread_mutex_t lock;
    char activity[256]; /* empty when there is none */
    bool started, shown;
} progress = {PTHREAD_MUTEX_INITIALIZER};

static void *tick(void *unused) {
    for (int seconds = 1;; seconds++) {
        sleep(1);
        struct winsize size = {0};
        ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
        int room = (size.ws_col > 20 ? size.ws_col : 80) - 14; /* a line that wraps cannot be erased */
        pthread_mutex_lock(&progress.lock);
        if (*progress.activity) fprintf(stderr, ERASE_LINE "%.*s... %d s", room, progress.activity, seconds);
        progress.shown |= *progress.activity != '\0';
        pthread_mutex_unlock(&progress.lock);
    }
    return unused;
}

static void erase_progress(void) {
    if (progress.shown) fputs(ERASE_LINE, stderr);
    progress.shown = false;
}

void show_progress(const char *activity, void *unused) {
    if (!on_terminal || quiet) return;
    pthread_mutex_lock(&progress.lock);
    pthread_t thread;
    if (activity && !progress.started) progress.started = pthread_create(&thread, NULL, tick, unused) == 0;
    snprintf(progress.activity, sizeof progress.activity, "%s", activity ?: "");
    if (!activity) erase_progress();
    pthread_mutex_unlock(&progress.lock);
}

void log_progress(const char *activity) {
    enum { LINE_EVERY_MS = 10000 };
    static double next;
    show_progress(activity, NULL);
    if (on_terminal || quiet || clock_ms() < next) return;
    fprintf(stderr, "%s\n", activity);
    next = clock_ms() + LINE_EVERY_MS;
}

/* ---- Messages ---- */

void print_warning(const char *message, void *unused) {
    (void)unused;
    pthread_mutex_lock(&progress.lock);
    erase_progress();
    fprintf(stderr, "xjit: warning: %s\n", message);
    pthread_mutex_unlock(&progress.lock);
}

static _Noreturn void exit_with(int status, const char *format, va_list arguments) {
    char message[1 << 14];
    vsnprintf(message, sizeof message, format, arguments);
    show_progress(NULL, NULL);
    bool has_location = strstr(message, ": error: ");
    fprintf(stderr, "%s%s\n", has_location ? "" : "xjit: error: ", message);
    exit(status);
}

void exit_usage(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    exit_with(EXIT_USAGE, format, arguments);
}

void exit_failure(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    exit_with(EXIT_FAILURE, format, arguments);
}

void exit_unless_ok(xj_status status) {
    if (status) exit_failure("%s", xj_last_error());
}

void *allocate(size_t count, size_t size) {
    void *memory = calloc(count + 1, size);
    if (!memory) exit_failure("out of host memory");
    return memory;
}

/* The bytes of the UTF-8 character at `at`, or 0. The second's range rules out overlong forms, surrogates and
 * what lies past U+10FFFF. */
static int character_bytes(const unsigned char *at) {
    if (*at < 0xc2 || *at > 0xf4) return *at < 0x80;
    if (at[1] < (*at == 0xe0 ? 0xa0 : *at == 0xf0 ? 0x90 : 0x80)) return 0;
    if (at[1] > (*at == 0xed ? 0x9f : *at == 0xf4 ? 0x8f : 0xbf)) return 0;
    int bytes = 2 + (*at >= 0xe0) + (*at >= 0xf0);
    for (int i = 2; i < bytes; i++)
        if ((at[i] & 0xc0) != 0x80) return 0;
    return bytes;
}

void print_json_string(const char *string) {
    putchar('"');
    for (const unsigned char *at = (const unsigned char *)string; *at;) {
        int bytes = character_bytes(at);
        if (!bytes || *at < ' ')
            printf("\\u%04x", bytes ? *at : 0xfffd);
        else
            printf("%s%.*s", *at == '"' || *at == '\\' ? "\\" : "", bytes, at);
        at += bytes ?: 1;
    }
    putchar('"');
}

/* ---- A signal ends the process at once, unless that would leave a draft behind ---- */

static atomic_bool interrupts_held, interrupts_deferred;
static atomic_int pending_signal;
static atomic_long first_signal_ms;

/* One request may come as two signals: `timeout` sends one to the process and one to its group. */
static void interrupt(int signal_number) {
    if (!pending_signal) first_signal_ms = (long)clock_ms();
    pending_signal = signal_number; /* after the time, since another thread may be taking the other */
    if (interrupts_held || (interrupts_deferred && (long)clock_ms() < first_signal_ms + 1000)) return;
    if (signal_number != SIGINT) {
        (void)signal(signal_number, SIG_DFL);
        (void)raise(signal_number);
        return;
    }
    static const char message[] = ERASE_LINE "xjit: interrupted\n";
    size_t skipped = on_terminal ? 0 : sizeof ERASE_LINE - 1;
    (void)!write(STDERR_FILENO, message + skipped, sizeof message - 1 - skipped);
    _exit(EXIT_INTERRUPTED);
}

void hold_interrupts_for(const char *path) {
    struct stat about;
    interrupts_held = path && (stat(path, &about) || S_ISREG(about.st_mode));
    if (pending_signal && !interrupts_deferred) interrupt(pending_signal);
}

void defer_interrupts(void) { interrupts_deferred = true; }
bool was_interrupted(void) { return pending_signal; }

void exit_interrupted(void) {
    interrupts_deferred = false;
    interrupt(pending_signal);
    _exit(EXIT_INTERRUPTED);
}

/* One that is ignored, as under nohup, or that a profiler handles, is left alone. */
static void catch_if_default(int signal_number) {
    struct sigaction old;
    if (!sigaction(signal_number, NULL, &old) && old.sa_handler == SIG_DFL)
        (void)signal(signal_number, interrupt);
}

void console_start(void) {
    static const int ending[] = {SIGHUP,  SIGQUIT,   SIGTERM, SIGUSR1, SIGUSR2, SIGPIPE,
                                 SIGALRM, SIGVTALRM, SIGPROF, SIGXCPU, SIGIO,   SIGPWR};
    on_terminal = isatty(STDERR_FILENO) && strcmp(getenv("TERM") ?: "", "dumb") != 0;
    signal(SIGINT, interrupt);
    for (int i = 0; i < COUNT_OF(ending); i++) catch_if_default(ending[i]);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++) catch_if_default(number);
    signal(SIGXFSZ, SIG_IGN); /* so that a write past the size limit is an error that can be reported */
    xj_set_warning_handler(print_warning, NULL);
}
