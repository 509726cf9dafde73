/* Translates the collectives of a module for one device, whose only partner is itself. */
#include "frontend/stablehlo/reader.h"

#include <string.h>

enum { EXCHANGE, PERMUTE, POSITION };

static Id collective(Site *s) {
    const Word *groups = find_word(s->op, "replica_groups|source_target_pairs");
    const char *members = groups && groups->value ? groups->value : "";
    size_t length = strcspn(members, ">");
    if (s->run->module->has_several_devices || strcspn(members, "123456789") < length)
        fail(XJ_UNSUPPORTED, "%s over several devices is not supported: lower the program for one",
             s->op->name);
    if (s->row->variant == POSITION) return ir_full(s->g, site_result(s), 0);
    site_expect(s, s->out_count, s->out_count);
    bool receives = s->row->variant != PERMUTE || memchr(members, '0', length);
    for (int i = 0; i < s->out_count; i++)
        s->out[i] =
            receives ? ir_convert(s->g, s->in[i], s->op->types.at[i].dtype) : ir_full_like(s->g, s->in[i], 0);
    return s->out[0];
}

const Translation stablehlo_collectives[] = {
    {"all_reduce", 1, collective, EXCHANGE},
    {"all_gather", 1, collective, EXCHANGE},
    {"all_to_all", 1, collective, EXCHANGE},
    {"reduce_scatter", 1, collective, EXCHANGE},
    {"collective_broadcast", 1, collective, EXCHANGE},
    {"collective_permute", 1, collective, PERMUTE},
    {"partition_id", 0, collective, POSITION},
    {"replica_id", 0, collective, POSITION},
    {0},
};
