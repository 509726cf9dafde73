/* Timed steps as trace events, for Perfetto: one after another, each once with the time of all its runs,
 * under its scopes. */
#include "lab/outline.h"

#include <string.h>

static void print_event(Text *trace, char phase, double ms, const char *name, const char *detail) {
    text_printf(trace, ",\n{\"ph\": \"%c\", \"pid\": 1, \"tid\": 1, \"ts\": %.3f, \"name\": ", phase,
                1000 * ms);
    text_append_json(trace, name);
    text_printf(trace, ", \"args\": {%s}}", detail);
}

typedef VEC(int) Scopes;

/* Ends the scopes that are open and not around `scope`, and begins those that are. */
static void move_to(Text *trace, const Traced *traced, Scopes *open, int scope, double ms) {
    Scopes wanted = {0};
    for (; scope; scope = traced->scopes.at[scope - 1].outer)
        if (traced->scopes.at[scope - 1].kind == SCOPE_NAMED) PUSH(trace->arena, wanted, scope);
    int shared = 0;
    while (shared < MIN(open->count, wanted.count) &&
           !strcmp(traced->scopes.at[open->at[shared] - 1].name,
                   traced->scopes.at[wanted.at[wanted.count - 1 - shared] - 1].name))
        shared++;
    for (; open->count > shared; open->count--) print_event(trace, 'E', ms, "", "");
    for (int i = wanted.count - shared; i--;) {
        PUSH(trace->arena, *open, wanted.at[i]);
        print_event(trace, 'B', ms, traced->scopes.at[wanted.at[i] - 1].name, "");
    }
}

void print_timeline(Text *trace, const Outline *o, const StepTime *times) {
    text_printf(trace, "{\"displayTimeUnit\": \"ms\", \"traceEvents\": [\n{\"ph\": \"M\", \"pid\": 1, "
                       "\"name\": \"process_name\", \"args\": {\"name\": \"xjit\"}}");
    Scopes open = {0};
    double ms = 0;
    FOR_EACH(stage, o->stages) {
        StepTime time = times[stage->place];
        if (!time.runs) continue;
        move_to(trace, o->traced, &open, stage->step->origin.scope, ms);
        Phrase detail = phrase_printf("\"kernel\": %d, \"runs\": %ld, \"lines\": \"%.200s\"", stage->kernel,
                                      time.runs, stage->lines);
        print_event(trace, 'B', ms, stage->step->launch.skeleton, detail.at);
        print_event(trace, 'E', ms += time.ms, "", "");
    }
    move_to(trace, o->traced, &open, 0, ms);
    text_printf(trace, "\n]}\n");
}
