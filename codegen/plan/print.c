/* A plan as text, for people. */
#include <inttypes.h>

#include "codegen/plan/planner.h"

static void print_buffer(const Plan *plan, int index, Text *text) {
    Buffer buffer = plan->buffers.at[index];
    text_printf(text, "b%d: %s, ", index, bytes_text(buffer.bytes).at);
    switch (buffer.home) {
    case HOME_WEIGHTS: UNREACHABLE(); /* only saving makes them */
    case HOME_SCRATCH: text_printf(text, "scratch at %" PRId64 "\n", buffer.at); break;
    case HOME_CONSTANT: text_printf(text, "constant\n"); break;
    case HOME_COUNTERS: text_printf(text, "counters\n"); break;
    case HOME_INTERRUPTS: text_printf(text, "a count of interrupts\n"); break;
    case HOME_INPUT: text_printf(text, "input %s\n", plan->inputs.at[buffer.at].name); break;
    case HOME_OUTPUT: text_printf(text, "output %s\n", plan->outputs.at[buffer.at].name); break;
    }
}

static void print_uses(const Step *step, AccessMode access, const char *heading, Text *text) {
    FOR_EACH(use, step->buffers) {
        if (!(use->access & access)) continue;
        text_printf(text, "%s b%d", heading, use->buffer);
        heading = ",";
    }
}

static void print_step(const Step *step, Text *text) {
    text_printf(text, "%s", step->launch.skeleton);
    if (step->kind == STEP_LAUNCH) text_printf(text, " %s", plan_kernel_name(step->kernel).at);
    if (step->kind == STEP_REPEAT) text_printf(text, " %" PRId64 " times", step->trip_count);
    print_uses(step, ACCESS_READ, "", text);
    print_uses(step, ACCESS_WRITE, " ->", text);
    if (step->kind == STEP_LAUNCH) text_printf(text, "; %" PRId64 " tasks", step->launch.tasks);
    if (step->launch.threads) text_printf(text, " of %d threads", step->launch.threads);
    if (step->launch.method) text_printf(text, "; %s", step->launch.method);
    for (int i = 0; i < step->origin.lines.count; i++)
        text_printf(text, "%s %d", i ? "," : "; line", step->origin.lines.at[i]);
    text_printf(text, "\n");
}

static void print_steps(const Plan *plan, int from, int to, int indent, Text *text) {
    for (int at = from; at < to; at = plan->steps.at[at].end) {
        const Step *step = &plan->steps.at[at];
        text_printf(text, "%*s", indent, "");
        print_step(step, text);
        print_steps(plan, at + 1, step->middle, indent + 4, text);
        if (step->kind == STEP_WHILE || step->kind == STEP_BRANCH)
            text_printf(text, "%*s%s\n", indent, "", step->kind == STEP_WHILE ? "do" : "else");
        print_steps(plan, step->middle, step->end, indent + 4, text);
    }
}

void plan_print(const Plan *plan, Text *text) {
    text_printf(text, "scratch: %s\nconstants: %s\n\n", bytes_text(plan->scratch_bytes).at,
                bytes_text((int64_t)plan->constants.count).at);
    for (int i = 0; i < plan->buffers.count; i++) print_buffer(plan, i, text);
    text_printf(text, "\n");
    print_steps(plan, 0, plan->steps.count, 0, text);
}
