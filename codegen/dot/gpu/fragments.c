/* A product's left side in registers. Each thread reads its own elements, rounds them and splits them, so the
 * operand may be any expression, a convolution's patches too, and is never packed. */
#include "codegen/dot/gpu/tensor.h"

void fragments_set(Fragments *f, Pieces pieces, int row, int first, Val x) {
    Val parts[MAX_PIECES];
    pieces_split(pieces, x, parts);
    for (int piece = 0; piece < pieces.count; piece++) {
        Val words = v_bitcast(parts[piece], XJ_U32);
        for (int i = 0; i < words.lanes; i++) f->at[piece][2 * (first + i) + row] = v_lane(words, i);
    }
}

static int run_of(Operand x) { return x.run ?: register_lanes(x.pieces.type); }

int group_depth(Operand x) { return MAX(4 * run_of(x), instruction_depth(x.pieces.type)); }

/* Of the thread's element `i` in the group at `k`. */
static Val k_of(const FragmentReader *r, Val k, int i) {
    int run = run_of(r->of);
    return v_add(v_add(k, v_mul(v_and(gpu_thread(k.builder), 3), run)), i / run * 4 * run + i % run);
}

/* Runs along k for each of its two rows; or else, for each k, the pair of rows. */
int group_fetch(const FragmentReader *r, Val k, Val loads[GROUP_LOADS]) {
    Operand x = r->of;
    int count = 0, run = run_of(x);
    for (int row = 0; row < (x.along_k ? 2 : 1); row++)
        for (int i = 0; i < group_depth(x) / 4; i += x.along_k ? run : 1) {
            Place at = {r->batch, v_add(r->first_row, sums_row(r->sums, 2 * row)), k_of(r, k, i),
                        r->whole_tiles};
            loads[count++] = dot_fetch(k.builder, x.dot, x.side, at, x.along_k, x.along_k ? run : 2);
        }
    return count;
}

void group_split(const FragmentReader *r, Val k, const Val *loads, Fragments *f, int group) {
    Operand x = r->of;
    int count = group_depth(x) / 4, runs = count / run_of(x);
    for (int row = 0; row < 2; row++) {
        Val parts[GROUP_LOADS];
        for (int i = 0; i < (x.along_k ? runs : count); i++) {
            parts[i] = x.along_k ? loads[row * runs + i] : v_lane(loads[i], row);
            if (r->whole_tiles) continue;
            Val at = k_of(r, k, i * parts[i].lanes);
            if (x.dot->k % parts[i].lanes) at = v_add(at, v_steps(k.builder, at.type, parts[i].lanes, 1));
            parts[i] = v_select(v_lt(at, x.dot->k), parts[i], v_bits(k.builder, parts[i].type, 0));
        }
        fragments_set(f, x.pieces, row, group * count / register_lanes(x.pieces.type),
                      v_join(parts, x.along_k ? runs : count));
    }
}
