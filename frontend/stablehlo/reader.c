/* Runs StableHLO's functions, calls and control flow, and hands every other operation to its translation. */
#include "frontend/stablehlo/reader.h"

#include <string.h>

static void run_block(const Run *run, const Region *block, const Id *arguments, int count);

void site_expect(const Site *s, int operands, int results) {
    if (s->in_count != operands || s->out_count != results)
        FAIL("%s needs %d operands and %d results, not %d and %d", s->op->name, operands, results,
             s->in_count, s->out_count);
}

static void check_type(const Graph *g, Id id, Type declared, const char *what) {
    if (!type_equal(type_of(g, id), declared))
        FAIL("%s is declared as %s, but is %s", what, type_text(declared.dtype, &declared.shape).at,
             type_text(dtype_of(g, id), shape_of(g, id)).at);
}

static Id value_id(const Run *run, int value) {
    if (!is_array(run->values[value])) FAIL("a value is used outside the region that defines it");
    return array_id(run->load->builder, run->values[value]);
}

/* ---- Calls ---- */

static Func *routine_named(const Module *module, const char *name) {
    int64_t place = map_get(&module->places, name, strlen(name));
    if (!place) FAIL("there is no function @%s", name);
    return &module->routines.at[place - 1];
}

void run_routine(Run run, const Func *routine, const Id *arguments, int count, Id *results) {
    Location site = run.load->at;
    int outer_scope = load_push_call(run.load, run.routine ? run.routine->name : NULL);
    run.scope = run.load->builder->ir->at.scope;
    run.arena = arena_new(run.load->scratch);
    run.routine = routine;
    run.values = NEW(run.arena, Object, routine->value_count);
    run_block(&run, &routine->body, arguments, count);
    for (int i = 0; i < routine->body.returned.count; i++)
        results[i] = value_id(&run, routine->body.returned.at[i]);
    arena_free(run.arena);
    load_pop_call(run.load, site, outer_scope);
}

static Id call_named(Site *s, const char *name) {
    Func *routine = routine_named(s->run->module, name);
    if (routine->body.returned.count != s->out_count)
        FAIL("@%s returns %d values, not %d", routine->name, routine->body.returned.count, s->out_count);
    if (calls_threefry(s, routine)) return translate_threefry(s);
    run_routine(*s->run, routine, s->in, s->in_count, s->out);
    return s->out[0];
}

static Id call(Site *s) { return call_named(s, s->op->symbol ? s->op->symbol : ""); }

static const xj_binding *find_binding(const Site *s, const char *target) {
    const xj_load_options *options = &s->run->load->options;
    for (int i = 0; i < options->binding_count; i++)
        if (!strcmp(options->bindings[i].name, target)) return &options->bindings[i];
    return NULL;
}

/* JAX writes an empty string beside a dictionary. */
static Text read_config(const Site *s) {
    Text config = {.arena = s->arena};
    FOR_EACH(word, s->op->words)
        if (!config.length && word->depth == 1 && word->end &&
            word_is(*word, "backend_config|mhlo.backend_config"))
            attribute_bytes(*word, &config);
    text_append(&config, "", 1);
    return config;
}

static Id call_host(Site *s, const char *target) {
    const xj_binding *binding = find_binding(s, target);
    Platform solvers = {0};
    platform_note_call(&solvers, target);
    /* A solver is no callback; and of an export's platforms, one that can run is wanted. */
    if (!binding && (solvers.cpu || solvers.gpu || (s->run->platform && !strstr(target, "_python_"))))
        fail(XJ_UNSUPPORTED, "the custom call @%s is not supported", target);
    Text config = read_config(s);
    struct CustomCall call = {target,
                              .user = binding ? binding->user : NULL,
                              .result_count = s->out_count,
                              .results = s->op->types.at,
                              .config = config.at,
                              .config_bytes = config.length,
                              .bound = binding ? binding->function : NULL};
    Id node = graph_add(s->g, OP_CUSTOM_CALL, s->in, s->in_count, &(Attrs){.custom = &call});
    for (int i = 0; i < s->out_count; i++) s->out[i] = ir_result(s->g, node, i);
    return s->out[0];
}

/* ---- Regions ---- */

static const Region *site_region(const Site *s, int index) {
    if (index >= s->op->regions.count) FAIL("%s lacks a region", s->op->name);
    return &s->op->regions.at[index];
}

static Closure close_region(const Site *s, const Run *run, Values returned) {
    FOR_EACH(value, returned) graph_output(s->b->ir, NULL, value_id(run, *value));
    Closure closure = builder_close(s->b);
    load_point(run->load, s->op->at);
    return closure;
}

Graph *site_scalar_body(Site *s, int region, int inputs, int outputs) {
    Run run = *s->run;
    if (!s->op->regions.count && find_word(s->op, "called_computations")) {
        run.routine = routine_named(run.module, attribute_name(s->arena, s->op, "called_computations"));
        run.values = NEW(s->arena, Object, run.routine->value_count);
    }
    const Region *block = run.values == s->run->values ? site_region(s, region) : &run.routine->body;
    if (block->types.count != inputs || block->returned.count != outputs)
        FAIL("the body of %s must take %d scalars and return %d", s->op->name, inputs, outputs);
    builder_open(s->b);
    Id *parameters = NEW(s->arena, Id, inputs);
    for (int i = 0; i < inputs; i++) parameters[i] = graph_input(s->b->ir, NULL, block->types.at[i]);
    run_block(&run, block, parameters, inputs);
    Closure closure = close_region(s, &run, block->returned);
    if (closure.captured.count)
        fail(XJ_UNSUPPORTED, "the body of %s may use only its parameters and constants", s->op->name);
    return closure.graph;
}

static void expect_returned(const Site *s, int count) {
    if (count != s->out_count)
        FAIL("the regions of %s must return its %d results", s->op->name, s->out_count);
}

/* Chooses among the regions [from, to) by halving. An index that is out of range takes the last. */
static Id choose(Site *s, Object index, int from, int to) {
    GraphBuilder *b = s->b;
    int middle = (from + to + 1) / 2;
    Closure branches[2];
    for (int side = 0; side < 2; side++) {
        int first = side ? MIN(middle, to - 1) : from, end = side ? to : middle;
        builder_open(b);
        if (end - first > 1) {
            Id inner = choose(s, index, first, end);
            for (int i = 0; i < result_count(b->ir, inner); i++)
                graph_output(b->ir, NULL, ir_result(b->ir, inner, i));
            branches[side] = builder_close(b);
        } else {
            run_block(s->run, site_region(s, first), NULL, 0);
            branches[side] = close_region(s, s->run, site_region(s, first)->returned);
        }
    }
    Id position = array_id(b, index);
    return builder_cond(b, ir_op(b->ir, OP_LT, position, ir_full_like(b->ir, position, middle)), branches[0],
                        branches[1]);
}

/* The regions for other platforms are not read: they may call what xjit lacks. */
static Id take_branch(Site *s, Bits index) {
    int count = s->op->regions.count;
    const Region *block = site_region(s, (int)MIN(index, (Bits)MAX(count, 1) - 1));
    s->run->platform->count = MAX(s->run->platform->count, count);
    expect_returned(s, block->returned.count);
    run_block(s->run, block, NULL, 0);
    for (int i = 0; i < s->out_count; i++) s->out[i] = value_id(s->run, block->returned.at[i]);
    return s->out[0];
}

static Id branch(Site *s) {
    bool is_if = s->row->variant;
    Bits known;
    if (s->run->platform && !is_if && ir_is_splat(s->g, s->in[0], &known)) return take_branch(s, known);
    Id index = is_if ? ir_op(s->g, OP_NOT, s->in[0]) : s->in[0];
    Id node = choose(s, array_of(s->b, ir_convert(s->g, index, XJ_U32)), 0, MAX(s->op->regions.count, 1));
    expect_returned(s, result_count(s->g, node));
    for (int i = 0; i < s->out_count; i++) s->out[i] = ir_result(s->g, node, i);
    return s->out[0];
}

/* ---- Loops ---- */

/* A value that the body hands on as it came is no carry. */
static bool is_carried(const Region *body, int i) { return body->returned.at[i] != body->parameters.at[i]; }

static Closure loop_region(Site *s, int region) {
    const Region *block = site_region(s, region), *body = site_region(s, 1);
    GraphBuilder *b = s->b;
    Id *arguments = NEW(s->arena, Id, s->in_count);
    builder_open(b);
    for (int i = 0; i < s->in_count; i++)
        if (is_carried(body, i)) arguments[i] = graph_input(b->ir, NULL, type_of(s->g, s->in[i]));
    for (int i = 0; i < s->in_count; i++)
        if (!is_carried(body, i)) arguments[i] = value_id(s->run, s->op->operands.at[i]);
    run_block(s->run, block, arguments, s->in_count);
    Values results = {0};
    for (int i = 0; i < block->returned.count; i++)
        if (region == 0 || is_carried(body, i)) PUSH(s->arena, results, block->returned.at[i]);
    return close_region(s, s->run, results);
}

static bool is_int_constant(const Graph *g, Id x, int64_t *value) {
    Bits bits;
    if (!is_signed(dtype_of(g, x)) || !ir_is_splat(g, x, &bits)) return false;
    *value = bits_as_int(dtype_of(g, x), bits);
    return true;
}

/* How often a loop of the form `for (i = constant; i < constant; i++)` runs, or -1 for any other. */
static int64_t trip_count(const Graph *g, Ids carries, const Graph *test, const Graph *body) {
    const Node *less = test->outputs.count == 1 ? node_at(test, test->outputs.at[0].id) : NULL;
    if (test->has_effects || !less || less->op != OP_LT || less->shape->rank ||
        node_at(test, less->args[0])->op != OP_INPUT)
        return -1;
    int counter = node_at(test, less->args[0])->attrs->index;
    if (counter >= carries.count) return -1;
    const Node *next = node_at(body, body->outputs.at[counter].id);
    int64_t start, stop, step, count;
    bool counts = next->op == OP_ADD && next->args[0] == body->inputs.at[counter].id &&
                  is_int_constant(body, next->args[1], &step) && step == 1 &&
                  is_int_constant(g, carries.at[counter], &start) &&
                  is_int_constant(test, less->args[1], &stop);
    return counts && !__builtin_sub_overflow(stop, start, &count) ? MAX(count, 0) : -1;
}

/* JAX writes scan and fori_loop as while. As scans again, they need no test on the host at each iteration. */
static Id loop(Site *s) {
    const Region *block = site_region(s, 1);
    if (block->parameters.count != s->in_count || block->returned.count != s->in_count ||
        s->out_count != s->in_count)
        FAIL("the body of while must take and return its %d values", s->in_count);
    Ids carries = {0};
    for (int i = 0; i < s->in_count; i++)
        if (is_carried(block, i)) PUSH(s->arena, carries, s->in[i]);
    Closure test = loop_region(s, 0), body = loop_region(s, 1);
    Attrs scan = {.carries = carries.count,
                  .length = trip_count(s->g, carries, test.graph, body.graph),
                  .body = body.graph};
    FOR_EACH(captured, body.captured) PUSH(s->arena, carries, *captured);
    Id node = scan.length < 0 ? builder_while(s->b, carries.at, scan.carries, test, body)
                              : graph_add(s->g, OP_SCAN, carries.at, carries.count, &scan);
    for (int i = 0, carry = 0; i < s->in_count; i++)
        s->out[i] = is_carried(block, i) ? ir_result(s->g, node, carry++) : s->in[i];
    return s->out[0];
}

/* ---- Operations that compute nothing ---- */

static Id pass_on(Site *s) {
    Op mark = s->row->variant;
    site_expect(s, s->out_count, s->out_count);
    for (int i = 0; i < s->out_count; i++) s->out[i] = mark ? ir_op(s->g, mark, s->in[i]) : s->in[i];
    return s->out[0];
}

/* A token, which orders nothing, as effects keep the order written; a buffer yet to be filled; or a hint. */
static Id blank(Site *s) {
    for (int i = 0; i < s->out_count; i++) s->out[i] = ir_full(s->g, s->op->types.at[i], 0);
    return s->out[0];
}

enum { EXCHANGE, PERMUTE, POSITION };

/* In a module for one device, whose only partner is itself. */
static Id collective(Site *s) {
    const Word *groups = find_word(s->op, "replica_groups|source_target_pairs");
    const char *members = groups && groups->value ? groups->value : "";
    size_t length = strcspn(members, ">");
    if (s->run->module->has_several_devices || strcspn(members, "123456789") < length)
        fail(XJ_UNSUPPORTED, "%s over several devices is not supported: lower the program for one",
             s->op->name);
    if (!s->out_count) FAIL("%s needs a result", s->op->name);
    if (s->row->variant == POSITION) return blank(s);
    site_expect(s, s->out_count, s->out_count);
    if (s->row->variant == PERMUTE && !memchr(members, '0', length)) return blank(s); /* nothing is sent */
    for (int i = 0; i < s->out_count; i++) s->out[i] = ir_convert(s->g, s->in[i], s->op->types.at[i].dtype);
    return s->out[0];
}

/* ---- Finding the translation ---- */

static Id composite(Site *s);
static Id custom_call(Site *s);

static const Translation control[] = {
    {"call", 0, call, 0},
    {"composite", 0, composite, 0},
    {"custom_call", 0, custom_call, 0},
    {"while", 0, loop, 0},
    {"case", 1, branch, false},
    {"if", 1, branch, true},
    {"optimization_barrier", 0, pass_on, OP_BARRIER},
    {"tuple|get_tuple_element", 0, pass_on, OP_NONE},
    {"sdy.sharding_constraint|@Sharding|@xla.sdy.FuncResultSharding", 1, pass_on, OP_NONE},
    {"@LayoutConstraint|@annotate_device_placement", 1, pass_on, OP_NONE},
    {"create_token|after_all|@AllocateBuffer|@dce_sink|@control_dep|sdy.sharding_group", 0, blank, 0},
    {"all_reduce|all_gather|all_to_all|reduce_scatter|collective_broadcast", 1, collective, EXCHANGE},
    {"collective_permute", 1, collective, PERMUTE},
    {"partition_id|replica_id", 0, collective, POSITION},
    {"@cu_threefry2x32", 4, translate_threefry, 0},
    {"rng_bit_generator", 1, translate_random_bits, 0},
    {0},
};

static const Translation *find_translation(const Run *run, const char *name) {
    const Translation *const tables[] = {stablehlo_elementwise, stablehlo_shapes,     control,
                                         stablehlo_indexed,     stablehlo_reductions, stablehlo_sorts,
                                         stablehlo_linalg};
    const Translation **found =
        (const Translation **)map_slot(run->load->scratch, run->rows, name, strlen(name));
    for (int i = 0; !*found && i < COUNT_OF(tables); i++)
        for (const Translation *row = tables[i]; row->names; row++)
            if (name_is(name, row->names)) *found = row;
    return *found;
}

static Id translate(Site *s, const Translation *row) {
    if (s->in_count < row->least_operands)
        FAIL("%s needs %d operands, not %d", s->op->name, row->least_operands, s->in_count);
    bool is_control = row >= control && row < control + COUNT_OF(control);
    if (!s->out_count && !is_control) FAIL("%s needs a result", s->op->name);
    s->row = row;
    return row->translate(s);
}

/* The short form has the name first. */
static const char *target_of(const Site *s, const char *attribute) {
    const char *head = s->op->head;
    if (*head == '"') return arena_printf(s->arena, "%.*s", (int)strcspn(head + 1, "\""), head + 1);
    return *head == '@' ? s->op->symbol : attribute_name(s->arena, s->op, attribute);
}

/* jax.export wraps CHLO operations as composites, in which some lose their regions or dimension numbers. */
static Id composite(Site *s) {
    const char *name = target_of(s, find_word(s->op, "name") ? "name" : "decomposition");
    bool is_intact = !strncmp(name, "chlo.", 5) && !name_is(name, "chlo.scan|chlo.ragged_dot");
    const Translation *row = is_intact ? find_translation(s->run, name) : NULL;
    return row ? translate(s, row) : call_named(s, attribute_name(s->arena, s->op, "decomposition"));
}

/* lapack_sgetrf_ffi and cusolver_getrf_ffi are both "@getrf". */
static Id custom_call(Site *s) {
    static const char *const libraries[] = {"lapack_s", "lapack_d", "lapack_c", "lapack_z", "cusolver_"};
    const char *target = target_of(s, "call_target_name"), *suffix = strstr(target, "_ffi");
    const char *routine = target;
    if (s->run->platform) platform_note_call(s->run->platform, target);
    for (int i = 0; suffix && i < COUNT_OF(libraries); i++)
        if (!strncmp(target, libraries[i], strlen(libraries[i]))) routine = target + strlen(libraries[i]);
    int length = (int)(suffix && suffix >= routine ? (size_t)(suffix - routine) : strlen(routine));
    const Translation *row = find_translation(s->run, arena_printf(s->arena, "@%.*s", length, routine));
    return row && !find_binding(s, target) ? translate(s, row) : call_host(s, target);
}

static void run_operation(const Run *run, const Operation *op) {
    Load *load = run->load;
    GraphBuilder *b = load->builder;
    load_point(load, op->at);
    b->ir->at.scope = run->scope;
    if (load->origins) enter_origin(b, &load->origins[op->at.line]);
    load_check_room(load);
    if (++*run->steps > MAX_TRACE_STEPS)
        fail(XJ_LIMIT_EXCEEDED, "with its calls inlined, the program passes the limit of %d trace steps",
             MAX_TRACE_STEPS);
    const Translation *row = *op->name == '@' ? NULL : find_translation(run, op->name);
    if (!row)
        fail(XJ_UNSUPPORTED, "the operation %s%s is not supported", strchr(op->name, '.') ? "" : "stablehlo.",
             op->name);

    Site s = {run, op, b, b->ir, run->arena, .in_count = op->operands.count, .out_count = op->types.count};
    s.in = NEW(s.arena, Id, s.in_count + s.out_count + 1);
    s.out = s.in + s.in_count;
    for (int i = 0; i < s.in_count; i++) s.in[i] = value_id(run, op->operands.at[i]);
    s.out[0] = translate(&s, row);
    for (int i = 0; i < s.out_count; i++) {
        if (!s.out[i]) FAIL("%s does not have %d results", op->name, s.out_count);
        check_type(s.g, s.out[i], op->types.at[i], "the result");
        run->values[op->first_result + i] = array_of(b, s.out[i]);
    }
}

static void run_block(const Run *run, const Region *block, const Id *arguments, int count) {
    GraphBuilder *b = run->load->builder;
    if (count != block->parameters.count)
        FAIL("%d arguments are given for %d parameters", count, block->parameters.count);
    for (int i = 0; i < count; i++) {
        check_type(b->ir, arguments[i], block->types.at[i], "a parameter");
        run->values[block->parameters.at[i]] = array_of(b, arguments[i]);
    }
    FOR_EACH(op, block->operations) run_operation(run, *op);
}

void stablehlo_read(Load *load) {
    GraphBuilder *b = load->builder;
    Module module = stablehlo_parse(load);
    load->at = (Location){0};
    const Func *main = module.routines.count == 1 ? module.routines.at : routine_named(&module, "main");
    int count = main->body.types.count, result_count = main->body.returned.count;
    const char **names = NEW(load->scratch, const char *, count);
    Id *inputs = NEW(load->scratch, Id, count), *outputs = NEW(load->scratch, Id, result_count);
    load_point(load, main->at);
    int first = main->takes_platform;
    if (load->options.setting_count && !first)
        fail(XJ_INVALID_ARGUMENT, "StableHLO has no constants or free dimensions to set");
    for (int i = first; i < count; i++) {
        names[i] = arena_printf(load->scratch, "arg%d", i - first);
        inputs[i] = load_input(load, names[i], main->body.types.at[i], load_take_offer(load, names[i])).id;
        const char *location = i < main->body.locations.count ? main->body.locations.at[i] : NULL;
        const char *label = origin_in_text(load, &module, location).stack;
        PUSH(b->arena, b->traced.labels, label ? arena_printf(b->arena, "%s", label) : NULL);
    }
    load_check_offers(load, names + first, count - first);
    Run run = {.load = load, .module = &module, .steps = &(int){0}, .rows = &(Map){0}};
    if (main->takes_platform)
        run_for_each_device(run, main, inputs, outputs);
    else
        run_routine(run, main, inputs, count, outputs);
    for (int i = 0; i < result_count; i++)
        builder_output(b, phrase_printf("out%d", i).at, array_of(b, outputs[i]));
}
