/* Shares a loop's arrays out among teams. Element i of an array is team (i / stride) % teams's, so a batch
 * may be any axis or run of axes, whatever reshapes it has been through. Indices alone prove the teams
 * independent. */
#include "codegen/persistent/teams.h"

enum { UNKNOWN = -1, MAX_OWN_ROWS = 1 << 16 };

static Array *leader_of(const TeamLoop *l, BufferId id) {
    while (l->arrays[id].like) id = l->arrays[id].like;
    return &l->arrays[id];
}

/* Gives a new kernel TEAM and two more axes. Returns the position in an array [outer, teams, inner]. */
static Index add_team_axes(Kernel *k, int64_t outer, int64_t teams, int64_t inner) {
    int64_t extents[] = {teams, outer, inner};
    Index parts[COUNT_OF(extents)];
    for (int i = 0; i < COUNT_OF(extents); i++) parts[i] = index_axis(k, kernel_add_axis(k, extents[i]));
    return index_sum(k, 0, parts, (int64_t[]){inner, teams * inner, 1}, COUNT_OF(parts));
}

/* The kernel in which the row axes of `run` have become those three. */
static Kernel *with_team_axis(const Kernel *k, AxisSet run, int64_t teams, int64_t inner) {
    Kernel *to = kernel_new(k->arena);
    Copier c = copier_new(k, to);
    Index position = add_team_axes(to, kernel_size(k, run) / teams / inner, teams, inner);
    for (int axis = 0; axis < k->axis_count; axis++)
        if (!(run & axis_bit(axis))) c.axes[axis] = index_axis(to, kernel_add_axis(to, k->extents[axis]));
    for (int axis = k->axis_count; axis--;) {
        if (!(run & axis_bit(axis))) continue;
        c.axes[axis] = index_mod(to, position, k->extents[axis]);
        position = index_div(to, position, k->extents[axis]);
    }
    return copy_kernel(&c);
}

/* Sets the strides that the kernel implies, unless some array has another already. */
static bool claim_strides(const TeamLoop *l, const Kernel *k) {
    Accesses accesses = kernel_accesses(k);
    VEC(Array *) claimed = {0};
    bool agrees = true;
    FOR_EACH(access, accesses) {
        Array *a = leader_of(l, access->buffer);
        int64_t stride = index_factor(k, access->index, TEAM);
        if (!l->arrays[access->buffer].written) continue;
        if (a->stride == UNKNOWN) {
            a->stride = stride;
            PUSH(l->arena, claimed, a);
        }
        agrees &= a->stride == stride && (stride > 0 || (!stride && (access->load || k->extents[TEAM] == 1)));
        agrees &= stride == index_stride(k, access->index, TEAM) ||
                  index_stride(k, access->index, TEAM) == IRREGULAR;
        agrees &= !stride || a->buffer.bytes / dtype_bytes(access->dtype) % (stride * l->teams) == 0;
    }
    FOR_EACH(a, claimed)
        if (!agrees) (*a)->stride = UNKNOWN;
    return agrees;
}

/* Tries each run of row axes that is the batch, then each that holds it anywhere, then none. */
static Kernel *find_team_axis(const TeamLoop *l, const Kernel *k) {
    for (int exact = 1; exact >= 0 && l->teams > 1; exact--)
        FOR_AXES(first, k->rows) {
            AxisSet run = 0;
            FOR_AXES(last, k->rows >> first << first)
                if (kernel_size(k, run) < l->teams) run |= axis_bit(last);
            int64_t rest = kernel_size(k, run) / l->teams;
            if (kernel_size(k, run) % l->teams || exact != (rest == 1) || rest > MAX_OWN_ROWS) continue;
            for (int64_t inner = rest; inner; inner--) {
                Kernel *shared = rest % inner ? NULL : with_team_axis(k, run, l->teams, inner);
                if (shared && claim_strides(l, shared)) return shared;
            }
        }
    Kernel *whole = with_team_axis(k, 0, 1, 1);
    return claim_strides(l, whole) ? whole : NULL;
}

Kernel *copying_kernel(const TeamLoop *l, int step) {
    BufferId to = step_array(l, step, 0), from = step_array(l, step, 1);
    const Array *a = &l->arrays[to];
    Kernel *k = kernel_new(l->arena);
    int64_t teams = a->stride ? l->teams : 1, inner = MAX(a->stride, 1), own = team_elements(l, a);
    Index index = add_team_axes(k, own / inner, teams, inner);
    PUSH(k->arena, k->stores, (Store){to, index, value_load(k, a->dtype, from, teams * own, index)});
    k->rows = axes_of(k, index);
    return k;
}

static bool is_real_copy(const TeamLoop *l, int step) {
    return l->steps[step].kind == STEP_COPY && step_array(l, step, 0) != step_array(l, step, 1);
}

static void describe_arrays(const TeamLoop *l, Kernel *const *kernels) {
    for (int step = 0; step < l->step_count; step++) {
        if (!is_real_copy(l, step)) continue;
        Array *to = leader_of(l, step_array(l, step, 0)), *from = leader_of(l, step_array(l, step, 1));
        if (to != from) to->like = (BufferId)(from - l->arrays);
        l->arrays[step_array(l, step, 0)].written = true;
    }
    for (int i = 0; i < l->array_count; i++) l->arrays[i].stride = UNKNOWN;
    for (int step = 0; step < l->step_count; step++) {
        if (step_flag(l, step)) leader_of(l, step_flag(l, step))->dtype = XJ_BOOL;
        Accesses accesses = kernels[step] ? kernel_accesses(kernels[step]) : (Accesses){0};
        FOR_EACH(access, accesses) {
            leader_of(l, access->buffer)->dtype = access->dtype;
            l->arrays[access->buffer].written |= !access->load;
        }
    }
}

bool share_out(TeamLoop *l, Kernel *const *kernels) {
    describe_arrays(l, kernels);
    for (int step = 0; step < l->step_count; step++)
        if (kernels[step] && !(l->kernels[step] = find_team_axis(l, kernels[step]))) return false;
    for (int i = 0; i < l->array_count; i++) {
        const Array *leader = leader_of(l, i);
        l->arrays[i].stride = MAX(leader->stride, 0);
        l->arrays[i].dtype = leader->dtype ? leader->dtype : XJ_U8;
    }
    for (int step = l->loop; is_inside_loop(l, step); step++) {
        if (is_real_copy(l, step)) l->kernels[step] = copying_kernel(l, step);
        if (!step_flag(l, step)) continue;
        Array *flag = &l->arrays[step_flag(l, step)];
        flag->loaded = true;
        if (team_elements(l, flag) != 1) return false;
    }
    return true;
}

Index own_index(const TeamLoop *l, Kernel *k, const Array *a, Index index) {
    if (!a->stride) return index;
    Index run = index_div(k, index, a->stride);
    if (index_mod(k, run, l->teams) != index_axis(k, TEAM)) return 0;
    return index_add(k, index_affine(k, index_div(k, run, l->teams), a->stride, 0),
                     index_mod(k, index, a->stride));
}

bool teams_keep_apart(TeamLoop *l) {
    for (int step = 0; step < l->step_count; step++) {
        Kernel *k = l->kernels[step];
        Accesses accesses = k ? kernel_accesses(k) : (Accesses){0};
        FOR_EACH(access, accesses) {
            Array *a = &l->arrays[access->buffer];
            if (!a->written) continue;
            Index own = own_index(l, k, a, access->index);
            if (!own) return false;
            a->loaded |= access->load != 0;
            a->is_indexed |= value_at(k, own)->count > 0;
        }
    }
    return true;
}
