/* The bench report: compile time by phase, the first call, steady calls, and each kernel's share. */
#include "base/clock.h"
#include "base/sized.h"
#include "lab/outline.h"

#include <math.h>
#include <string.h>

static const double default_seconds = 0.5;
enum { DEFAULT_TOP = 15 };

static void report_compiling(xj_report *report, Table *table, CompileTimes times, double trace_ms,
                             double compile_ms) {
    const struct {
        const char *name;
        double ms;
    } phases[] = {{"trace", trace_ms},
                  {"optimize", times.optimize},
                  {"plan", times.plan},
                  {"codegen", times.llvm},
                  {"load", times.load}};
    Text parts = {.arena = table->arena};
    json_number(report, "compile_ms", compile_ms);
    json_bool(report, "cached", times.cached);
    json_begin_object(report, "phases_ms");
    for (int i = 0; i < COUNT_OF(phases); i++) {
        json_number(report, phases[i].name, phases[i].ms);
        if (phases[i].ms > 0)
            text_printf(&parts, "%s%s %s", parts.length ? ", " : "", phases[i].name,
                        time_text(phases[i].ms).at);
    }
    json_end(report);
    table_row(table, "compile\t%s\t%s%s", time_text(compile_ms).at, times.cached ? "from the cache: " : "",
              parts.at ?: "");
}

static void report_steady(xj_report *report, Table *table, Timing timing, double queued_ms,
                          const Outline *o) {
    double calls_a_second = 1000 / timing.median_ms;
    json_number(report, "median_ms", timing.median_ms);
    json_number(report, "queued_ms", queued_ms);
    json_number(report, "min_ms", timing.least_ms);
    json_number(report, "p10_ms", timing.low_ms);
    json_number(report, "p90_ms", timing.high_ms);
    json_number(report, "calls", (double)timing.calls);
    json_number(report, "gb_per_s", o->bytes * calls_a_second / 1e9);
    json_number(report, "gflop_per_s", o->flops * calls_a_second / 1e9);
    json_number(report, "kernels", o->kernels);
    table_row(table, "steady call\t%s\tmedian of %ld; least %s; eight in ten from %s to %s",
              time_text(timing.median_ms).at, timing.calls, time_text(timing.least_ms).at,
              time_text(timing.low_ms).at, time_text(timing.high_ms).at);
    if (queued_ms != timing.median_ms)
        table_row(table, "queued call\t%s\tone of many that are waited for together",
                  time_text(queued_ms).at);
    if (o->bytes == 0) return; /* the interpreter has no plan */
    table_row(table, "memory traffic\t%s", amount_text(o->bytes * calls_a_second, "B/s").at);
    table_row(table, "arithmetic\t%s", amount_text(o->flops * calls_a_second, "FLOP/s").at);
    table_row(table, "kernels\t%d", o->kernels);
}

/* The least that each step took in a call, over several calls. */
static StepTime *time_steps(const Trial *trial, double seconds) {
    int count = program_plan(trial->program)->steps.count;
    StepTime *least = NEW(trial->arena, StepTime, count), *times = NEW(trial->arena, StepTime, count);
    double end = now_ms() + 1000 * seconds;
    do {
        memset(times, 0, (size_t)count * sizeof *times);
        fail_unless_ok(program_time_steps(trial->program, trial->inputs, trial->outputs, times));
        for (int i = 0; i < count; i++)
            if (!least[i].runs || times[i].ms < least[i].ms) least[i] = times[i];
    } while (trial_agree(trial, now_ms() - end) < 0);
    return least;
}

/* How near a step comes to whichever limit it is nearer. */
typedef struct {
    double bytes, flops, share; /* the first two in a second */
    const char *bound;
} Rates;

static Rates rates_of(const Step *step, StepTime time, Limits limits) {
    double runs_a_second = time.ms > 0 ? 1000 * (double)time.runs / time.ms : 0;
    double bytes = (double)step->launch.bytes * runs_a_second,
           flops = (double)step->launch.flops * runs_a_second;
    bool tensor = limits.tensor_flops > 0 && step->launch.tensor_passes > 0;
    double memory_share = bytes / limits.bytes,
           flop_share = flops / (tensor ? limits.tensor_flops / step->launch.tensor_passes : limits.flops);
    return (Rates){bytes, flops, fmax(memory_share, flop_share),
                   memory_share >= flop_share ? "bandwidth"
                   : tensor                   ? "tensor flops"
                                              : "flops"};
}

static void list_step(xj_report *report, const Stage *stage, StepTime time, Limits limits) {
    Rates rates = rates_of(stage->step, time, limits);
    json_begin_object(report, NULL);
    if (stage->kernel) json_number(report, "kernel", stage->kernel);
    json_string(report, "kind", stage->step->launch.skeleton);
    json_string(report, "scope", stage->scope);
    json_lines(report, stage->step->origin.lines);
    json_number(report, "runs", (double)time.runs);
    json_number(report, "ms", time.ms);
    json_number(report, "gb_per_s", rates.bytes / 1e9);
    json_number(report, "gflop_per_s", rates.flops / 1e9);
    json_string(report, "limit", rates.bound);
    json_number(report, "share_of_limit", rates.share);
    json_end(report);
}

static void print_steps(Text *text, Outline *o, const StepTime *times, Limits limits, int top) {
    double total_ms = 0;
    FOR_EACH(stage, o->stages) {
        stage->runs = (double)times[stage->place].runs;
        total_ms += stage->cost = times[stage->place].ms;
    }
    int shown = outline_fold(o, top, DEFAULT_TOP);
    Table table = {o->arena, "rllrrrrrrl"};
    table_row(&table, "kernel\tkind\tlines\truns\ttime\tshare\ttraffic\tarithmetic\tlimit");
    for (int i = 0; i < MIN(o->stages.count, shown); i++) {
        const Stage *stage = &o->stages.at[i];
        StepTime time = {.ms = stage->cost, .runs = (int64_t)stage->runs};
        Rates rates = rates_of(stage->step, time, limits);
        table_row(&table, "%s\t%s\t%.40s\t%ld\t%s\t%.0f%%\t%s\t%s\t%.0f%%\tof %s",
                  stage->kernel ? phrase_printf("%d", stage->kernel).at : "", stage->step->launch.skeleton,
                  stage->lines, time.runs, time_text(time.ms).at, total_ms > 0 ? 100 * time.ms / total_ms : 0,
                  amount_text(rates.bytes, "B/s").at, amount_text(rates.flops, "FLOP/s").at,
                  100 * rates.share, rates.bound);
    }
    if (o->stages.count > shown) table_row(&table, "\t\t%d more; see --top", o->stages.count - shown);
    text_printf(text, "\n");
    table_print(&table, text);
}

static void report_kernels(xj_report *report, Outline *o, const Trial *trial, double seconds, int top) {
    const StepTime *times = time_steps(trial, seconds);
    Limits limits = measure_limits(trial->arena, trial->device);
    json_begin_list(report, "steps");
    FOR_EACH(stage, o->stages) list_step(report, stage, times[stage->place], limits);
    json_end(report);
    json_begin_object(report, "limits");
    json_number(report, "gb_per_s", limits.bytes / 1e9);
    json_number(report, "gflop_per_s", limits.flops / 1e9);
    json_number(report, "tensor_gflop_per_s", limits.tensor_flops / 1e9);
    json_end(report);

    print_timeline(&report->trace, o, times);
    print_steps(&report->text, o, times, limits, top);
    text_printf(&report->text, "\nMeasured limits: %s from memory (a cache can pass it), %s in f32%s.\n",
                amount_text(limits.bytes, "B/s").at, amount_text(limits.flops, "FLOP/s").at,
                limits.tensor_flops > 0
                    ? phrase_printf(", %s on tensor cores", amount_text(limits.tensor_flops, "FLOP/s").at).at
                    : "");
}

static void write_bench(xj_report *report, Arena *arena, const Experiment *asked) {
    xj_device *device = *asked->devices;
    REQUIRE_ARGUMENT(device);
    xj_bench_options options;
    xj_compile_options compile;
    fail_unless_ok(SIZED_READ(xj_bench_options, &options, asked->options));
    fail_unless_ok(compile_options_read(options.compile, &compile));
    if (options.kernels && device->backend->interprets)
        fail(XJ_UNSUPPORTED, "the interpreter has no kernels to time: choose cpu or cuda");
    double seconds = options.seconds > 0 ? options.seconds : default_seconds;
    fail_unless_ok(xj_device_reset_peak(device));

    double start = now_ms();
    Trial trial = trial_compile(arena, builder_graph(asked->graph), device, &compile);
    double compile_ms = options.trace_ms + now_ms() - start;
    trial_bind(&trial, options.inputs);
    start = now_ms();
    trial_run(&trial);
    double first_ms = compile_ms + now_ms() - start;
    Timing timing = trial_time(&trial, seconds);
    Outline outline = outline_of(arena, program_plan(trial.program), asked->graph);

    Table table = {arena, "lrl"};
    xj_device_info info = device_info(device);
    bool has_threads = !device->target.gpu && !device->backend->interprets;
    text_printf(&report->text, "%s on %s (%s%s)\n\n", listing_of(arena, asked->graph).name, info.name,
                info.kind,
                has_threads ? phrase_printf(", %d thread%s", info.threads, plural(info.threads)).at : "");
    json_string(report, "device", info.name);
    json_string(report, "device_kind", info.kind);
    report_compiling(report, &table, trial.program->times, options.trace_ms, compile_ms);
    json_number(report, "first_ms", first_ms);
    table_row(&table, "first call\t%s\twith compiling", time_text(first_ms).at);
    report_steady(report, &table, timing, trial_time_queued(&trial, timing), &outline);
    json_number(report, "peak_bytes", (double)info.peak_bytes);
    table_row(&table, "peak memory\t%s", bytes_text(info.peak_bytes).at);
    table_print(&table, &report->text);
    if (options.kernels) report_kernels(report, &outline, &trial, seconds / 2, options.top);
    report_inputs(report, &trial, options.inputs);
    json_bool(report, "emulated", note_caveats(report, &outline, &device->target, compile));
}

xj_status xj_bench(xj_graph *graph, xj_device *device, const xj_bench_options *options, xj_report **report) {
    return report_make(report, write_bench, (Experiment){graph, options, &device, 1});
}
