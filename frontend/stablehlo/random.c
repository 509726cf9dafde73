/* Translates rng_bit_generator, whose state is a u64 key and then a counter. */
#include "frontend/stablehlo/reader.h"

Id translate_random_bits(Site *s) {
    site_expect(s, 1, 2);
    Type state = type_of(s->g, s->in[0]), bits = s->op->types.at[1];
    if (state.dtype != XJ_U64 || state.shape.rank != 1 || state.shape.dims[0] < 2 || state.shape.dims[0] > 3)
        fail(XJ_UNSUPPORTED, "the state of rng_bit_generator must be a u64[2] or a u64[3], not %s",
             type_text(state.dtype, &state.shape).at);
    const Object *results =
        CALL(s->b, has_keyword(s->op, "THREE_FRY") ? "stablehlo.threefry" : "stablehlo.philox",
             array_of(s->b, s->in[0]), object_int(shape_size(&bits.shape)), object_dtype(bits.dtype))
            .items->at;
    s->out[1] = ir_reshape(s->g, array_id(s->b, results[1]), bits.shape);
    return array_id(s->b, results[0]);
}
