/* The loops and branches of a persistent kernel. */
#include "codegen/persistent/teams.h"

enum {
    POLL_WORK = 1 << 20, /* between two looks at the run's interrupts */
    UNROLLED_WORK = 64,
};

static Val full_tank(const Walker *w) { return v_int(w->b, XJ_I32, POLL_WORK / w->l->work); }

/* Once the run is interrupted the fuel stays spent, so that each enclosing loop ends too. */
static void leave_if_interrupted(Walker *w) {
    if (!w->l->polls) return;
    var_set(w->fuel, v_sub(var_get(w->fuel), 1));
    IF_RARE(w->b, v_lt(var_get(w->fuel), 0)) {
        Val counts[2];
        for (int i = 0; i < 2; i++)
            counts[i] = v_load_here(v_buffer(w->b, plan_interrupts(w->l->p, i), XJ_U32, ACCESS_UPDATE), 1);
        Val interrupted = v_ne(counts[0], counts[1]);
        break_if(w->agree ? w->agree(w, interrupted) : interrupted);
        var_set(w->fuel, full_tank(w));
    }
}

static void walk(Walker *w, int from, int to);

/* The body is in a branch on the flag, where LLVM sees that a thread's selects on it are needless. */
static void walk_iteration(Walker *w, int at) {
    const Step *step = &w->l->steps[at];
    walk(w, at + 1, step->middle);
    IF(w->b, w->read_flag(w, step_flag(w->l, at))) {
        walk(w, step->middle, step->end);
        if_else(w->b);
        break_if(v_bits(w->b, XJ_BOOL, true));
    }
}

/* Of a while's iteration. */
static int copies(const TeamLoop *l, int at) { return l->work <= UNROLLED_WORK && at == l->loop ? 4 : 1; }

static void walk(Walker *w, int from, int to) {
    for (int at = from; at < to; at = w->l->steps[at].end) {
        const Step *step = &w->l->steps[at];
        if (step->kind == STEP_REPEAT) {
            FOR_RANGE(w->b, i, 0, step->trip_count, 1) {
                leave_if_interrupted(w);
                walk(w, at + 1, step->end);
            }
        } else if (step->kind == STEP_WHILE) {
            FOR_RANGE(w->b, forever, 0, 1, 0) {
                leave_if_interrupted(w);
                for (int i = 0; i < copies(w->l, at); i++) walk_iteration(w, at);
            }
        } else if (step->kind == STEP_BRANCH) {
            IF(w->b, w->read_flag(w, step_flag(w->l, at))) {
                walk(w, at + 1, step->middle);
                if_else(w->b);
                walk(w, step->middle, step->end);
            }
        } else if (w->l->kernels[at]) {
            w->emit_kernel(w, at);
        }
    }
}

void walk_steps(Walker *w) {
    w->fuel = var_new(full_tank(w));
    walk(w, 0, w->l->step_count);
}
