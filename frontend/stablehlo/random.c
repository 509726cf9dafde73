/* Translates rng_bit_generator, whose state is a u64 key and then a counter. */
#include "frontend/stablehlo/reader.h"

/* Philox-4x32 of ten rounds, laid out as XLA does, so that JAX's rbg keys give its draws. A state of two
 * words has its key for the counter's high half. */
static const char philox_recipe[] =
    "wide = r.itemsize // 8 + 1\n"
    "count = (size * wide + 3) // 4\n"
    "low = x[1] + arange(count + 1, dtype=u64)\n"
    "high = x[2 % len(x)] + (low < x[1])\n"
    "halves = lambda v: (v.astype(u32), (v >> 32).astype(u32))\n"
    "times = lambda v, by: halves(v.astype(u64) * array(by, u64))\n"
    "(a, b), (c, d), (j, k) = halves(low), halves(high), halves(x[0])\n"
    "for _ in range(10):\n"
    "    p, q = times(a, 0xD2511F53), times(c, 0xCD9E8D57)\n"
    "    a, b, c, d = q[1] ^ b ^ j, q[0], p[1] ^ d ^ k, p[0]\n"
    "    j, k = j + array(0x9E3779B9, u32), k + array(0xBB67AE85, u32)\n"
    "words = stack([a, b, c, d], axis=1).ravel()[:size * wide]\n"
    "bits = bitcast(words.reshape(size, 2), u64) if wide == 2 else words.astype(u)\n"
    "result = stack([x[0], low[-1], high[-1]])[:len(x)], bitcast(bits, r)";

static const char threefry_recipe[] = "key, counter = bitcast(x[:2], u32)\n"
                                      "key = random.fold_in(random.fold_in(key, counter[0]), counter[1])\n"
                                      "result = x.at[1].add(size), bitcast(random.bits(key, (size,), u), r)";

Id translate_random_bits(Site *s) {
    site_expect(s, 1, 2);
    Type state = type_of(s->g, s->in[0]), bits = s->op->types.at[1];
    if (state.dtype != XJ_U64 || state.shape.rank != 1 || state.shape.dims[0] < 2 || state.shape.dims[0] > 3)
        fail(XJ_UNSUPPORTED, "the state of rng_bit_generator must be a u64[2] or a u64[3], not %s",
             type_text(state.dtype, &state.shape).at);
    const char *const names[] = {"x", "r", "u", "size"};
    const Object values[] = {array_of(s->b, s->in[0]), object_dtype(bits.dtype),
                             object_dtype(unsigned_like(bits.dtype)), object_int(shape_size(&bits.shape))};
    const char *recipe = has_keyword(s->op, "THREE_FRY") ? threefry_recipe : philox_recipe;
    const Object *results =
        xir_compute(s->b, recipe, (Arguments){values, 0, COUNT_OF(names), names}).items->at;
    s->out[1] = ir_reshape(s->g, array_id(s->b, results[1]), bits.shape);
    return array_id(s->b, results[0]);
}
