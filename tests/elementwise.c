/* Every elementwise op, for every type and target: that it compiles, and that it agrees with
 * the interpreter. */
#include "codegen/math/elementwise.h"
#include "codegen/llvm/gpu.h"
#include "codegen/llvm/module.h"
#include "ir/build.h"
#include "jit/compile.h"
#include "tests/harness/programs.h"

#include <math.h>
#include <string.h>

enum { OPERANDS = 4 };

static const char *const x86_levels[] = {"x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"};

typedef struct {
    Op op;
    DType result;
} Use;
typedef VEC(Use) Uses;

/* Complex numbers are lowered before any kernel is made. */
#define FOR_KERNEL_DTYPES(dtype) \
    FOR_DTYPES(dtype)            \
        if (!is_complex(dtype))

static bool is_rounded_freely(Op op) { return op_class(op) == CLASS_MATH; }

static Uses uses_of(DType type, OpClass class) {
    Uses uses = {0};
    for (Op op = 1; op < OP_COUNT; op++) {
        if (op_class(op) != class || !(op_info[op].takes & dtype_set(type))) continue;
        if (op == OP_SELECT || op == OP_BITCAST || op == OP_COMPLEX) continue;
        if (op_info[op].arity == OPERANDS && type != XJ_U32) continue;
        FOR_KERNEL_DTYPES(result)
            if ((result == type) != (op == OP_CONVERT)) PUSH(test_arena(), uses, (Use){op, result});
    }
    return uses;
}

/* ---- Operands ---- */

static uint64_t next_random(uint64_t *state) {
    *state ^= *state << 13;
    *state ^= *state >> 7;
    return *state ^= *state << 17;
}

// clang-format off
static const double edges[] = {
    0, -0.0, 1, -1, 2, -2, 3, -3, 0.5, -0.5, 2.5, 7, 8, 31, 32, 64, 255.5, -129, INFINITY, -INFINITY, NAN,
    0x1p-149, -0x1p-1074, 0x1p-126, 0x1p-24, 0x1p-25, 0x1.8p-24, 65504, 65520, 0x1p31, -0x1p31, 0x1p32, 0x1p63,
    -0x1p63, 0x1.fffffep127, 0x1.fffffffffffffp1023, 88.72, 89.41, -103.9, 709.78, 710.47, -745.1,
    0x1.0020000001p0, 0x1.0100000001p0, 0x1.0100000001p60, /* each rounds wrongly if it is rounded twice */
    0x1.f37c8ap+95, 0x1.6ac5b262ca1ffp+849,                /* the closest to multiples of pi / 2 */
};
// clang-format on

/* Any bits, or a number from one of the ranges where functions change their method. */
static Bits random_element(DType type, uint64_t *state) {
    uint64_t bits = next_random(state), choice = next_random(state);
    double unit = (double)(bits >> 11) * 0x1p-53, sign = bits & 1 ? -1 : 1;
    const double sizes[] = {unit,
                            4 * unit,
                            12 * unit,
                            110 * unit,
                            exp2(50 * unit - 30),
                            1 - exp2(-54 * unit),
                            1 + exp2(-54 * unit)};
    if (choice % 4 == 0) return type == XJ_BOOL ? bits & 1 : bits >> (64 - 8 * dtype_bytes(type));
    return bits_of_real(type, sign * sizes[choice / 4 % COUNT_OF(sizes)]);
}

/* The first two operands begin with every pair of edges. */
static void *make_operand(DType type, int operand, int count) {
    void *data = NEW(test_arena(), Bits, count);
    uint64_t state = UINT64_C(0x9e3779b97f4a7c15) * (operand + 1);
    for (int i = 0; i < count; i++) {
        double edge = edges[(operand ? i / COUNT_OF(edges) : i) % COUNT_OF(edges)];
        bool is_edge = operand < 2 && i < COUNT_OF(edges) * COUNT_OF(edges);
        bits_store(type, data, i, is_edge ? bits_of_real(type, edge) : random_element(type, &state));
    }
    return data;
}

/* ---- Against the interpreter ---- */

static int64_t ulps_apart(DType type, Bits x, Bits y) {
    if (x == y || (isnan(bits_as_real(type, x)) && isnan(bits_as_real(type, y)))) return 0;
    bool comparable = isfinite(bits_as_real(type, x)) && isfinite(bits_as_real(type, y)) &&
                      (x ^ y) >> (8 * dtype_bytes(type) - 1) == 0;
    return comparable ? (int64_t)(MAX(x, y) - MIN(x, y)) : INT64_MAX;
}

static int ulps_allowed(Op op, DType type) {
    if (!is_rounded_freely(op)) return 0;
    if (is_half(type)) return 1;
    return op == OP_ERFC || op == OP_ERFINV || op == OP_TAN || op == OP_POW ? 4 : 2;
}

static void check_result(Use use, DType type, void *const *operands, const xj_array *array, int count) {
    DType result = xj_array_dtype(array);
    void *data = NEW(test_arena(), Bits, count);
    assert_ok(xj_array_to_host(array, data, xj_array_bytes(array)));
    for (int i = 0; i < count; i++) {
        Bits args[OPERANDS];
        for (int j = 0; j < OPERANDS; j++) args[j] = bits_load(type, operands[j], i);
        Bits got = bits_load(result, data, i), expected = evaluate(use.op, type, result, args);
        if (ulps_apart(result, got, expected) > ulps_allowed(use.op, type))
            fail_msg("%s of %s %a, %a is %s %a, not %a", op_info[use.op].name, xj_dtype_name(type),
                     bits_as_real(type, args[0]), bits_as_real(type, args[1]), xj_dtype_name(result),
                     bits_as_real(result, got), bits_as_real(result, expected));
    }
}

static void free_program(void *program) { xj_program_free(program); }
static void free_array(void *array) { xj_array_free(array); }
static void close_device(void *device) { xj_device_close(device); }

static void check_ops(xj_device *device, DType type, OpClass class, int count) {
    Arena *arena = test_arena();
    Uses uses = uses_of(type, class);
    Graph *g = graph_new(arena);
    Id args[OPERANDS];
    void *operands[OPERANDS];
    xj_array *inputs[OPERANDS], **outputs = NEW(arena, xj_array *, uses.count);
    for (int i = 0; i < OPERANDS; i++) {
        args[i] = graph_input(g, arena_printf(arena, "x%d", i), (Type){type, XJ_SHAPE(count)});
        operands[i] = make_operand(type, i, count);
        assert_ok(xj_array_from_host(device, type, XJ_SHAPE(count), operands[i], &inputs[i]));
        arena_defer(arena, free_array, inputs[i]);
    }
    FOR_EACH(use, uses) {
        Id y = use->op == OP_CONVERT ? ir_convert(g, args[0], use->result)
                                     : graph_add(g, use->op, args, op_info[use->op].arity, NULL);
        graph_output(g, arena_printf(arena, "y%d", g->outputs.count), y);
    }
    xj_program *program = NULL;
    assert_ok(program_compile(g, device, OPTIONS(.no_cache = true), &program));
    arena_defer(arena, free_program, program);
    assert_ok(xj_run(program, inputs, OPERANDS, outputs, uses.count));
    for (int i = 0; i < uses.count; i++) arena_defer(arena, free_array, outputs[i]);
    for (int i = 0; i < uses.count; i++) check_result(uses.at[i], type, operands, outputs[i], count);
}

static void skip_the_interpreter(const xj_device *device) {
    if (device->backend->interprets) skip_because("the interpreter is the reference");
}

TEST_ON_COMPILED(exact_ops_have_the_interpreters_bits) {
    skip_the_interpreter(device);
    FOR_KERNEL_DTYPES(type) check_ops(device, type, CLASS_EXACT, 4096);
}

TEST_ON_DEVICES(math_functions_keep_within_their_ulps) {
    skip_the_interpreter(device);
    FOR_DTYPES(type)
        if (is_float(type)) check_ops(device, type, CLASS_MATH, is_narrow(type) ? 4096 : 16384);
}

TEST(each_x86_level_that_this_host_runs_agrees_with_the_interpreter) {
    static const DType types[] = {XJ_BOOL, XJ_I8, XJ_U32, XJ_I64, XJ_F16, XJ_BF16, XJ_F32, XJ_F64};
    for (int i = 0; i < COUNT_OF(x86_levels); i++) {
        Target target;
        assert_ok(target_named(x86_levels[i], &target));
        if (target.vector_bytes >= target_host().vector_bytes && i > 0) break;
        assert_ok(xj_device_open("cpu", &device));
        arena_defer(test_arena(), close_device, device);
        device->target = target;
        for (int j = 0; j < COUNT_OF(types); j++) check_ops(device, types[j], CLASS_EXACT, 2560);
        check_ops(device, XJ_F32, CLASS_MATH, 2560);
    }
}

/* ---- Compiling ---- */

/* One kernel with every op, under each kind of mask. */
static Bytes compile_all_ops(const Target *target, DType type, xj_math math, Form form) {
    Builder *b = builder_new(test_arena(), target);
    int lanes = target->vector_bytes / MAX(dtype_bytes(type), 4), count = 0;
    FOR_TASKS(b, task) {
        Val at = v_mul(target->gpu ? gpu_thread(b) : task, lanes);
        Val masks[OPERANDS] = {NO_VAL, v_lt(at, 99), v_lt(v_add(at, v_steps(b, XJ_I32, lanes, 1)), 99)},
            args[OPERANDS];
        for (int i = 0; i < OPERANDS; i++)
            args[i] = v_load_masked(v_at(v_buffer(b, i, type, ACCESS_READ), at), lanes, lanes, masks[i]);
        for (OpClass class = CLASS_EXACT; class <= (is_half(type) ? CLASS_EXACT : CLASS_MATH); class ++) {
            Uses uses = uses_of(type, class);
            FOR_EACH(use, uses) {
                if (is_f8(type) && use->op != OP_CONVERT) continue; /* a pass has widened those */
                Val y = emit_elementwise(use->op, args, use->result, math);
                v_store_masked(v_at(v_buffer(b, OPERANDS + count, y.type, ACCESS_WRITE), at), y, lanes,
                               masks[count % OPERANDS]);
                count++;
            }
        }
    }
    return module_compile(test_arena(), target, builder_finish(b, 128, 0).bitcode, "all_ops", form);
}

TEST(every_op_compiles_for_every_x86_level_with_no_compiler_runtime) {
    for (int i = 0; i < COUNT_OF(x86_levels); i++) {
        Target target;
        assert_ok(target_named(x86_levels[i], &target));
        FOR_KERNEL_DTYPES(type) {
            const char *text = compile_all_ops(&target, type, XJ_MATH_STRICT, FORM_ASSEMBLY).at;
            assert_null(strstr(text, target.fma ? "callq" : "callq\t__"));
            if (target.vector_bytes == 64 && type == XJ_F32) assert_contains(text, "%zmm");
        }
    }
}

static void check_assembles(const Target *target, DType type, xj_math math, bool has_ptxas) {
    Bytes ptx = compile_all_ops(target, type, math, FORM_CODE);
    assert_null(strstr(ptx.at, "call"));
    if (!has_ptxas) return;
    CommandResult result = run_command("ptxas -O0 -arch=sm_%d%s %s", MAX(target->sm, 75),
                                       target->sm_90a ? "a" : "", temp_file("ops.ptx", ptx.at, ptx.count));
    if (result.status != 0) fail_msg("%s for sm_%d: %s", xj_dtype_name(type), target->sm, result.err);
}

TEST(every_op_compiles_for_every_gpu) {
    const Target targets[] = {target_gpu(61, 11000, 28, 48 << 10), target_gpu(75, 11030, 40, 64 << 10),
                              target_gpu(80, 11000, 108, 163 << 10), target_gpu(90, 13000, 132, 227 << 10)};
    bool has_ptxas = run_command("ptxas --version").status == 0;
    for (const Target *target = targets; target < targets + COUNT_OF(targets); target++) {
        FOR_KERNEL_DTYPES(type) check_assembles(target, type, XJ_MATH_STRICT, has_ptxas);
        check_assembles(target, XJ_F32, XJ_MATH_FAST, has_ptxas);
    }
}

TEST(a_gpu_gets_the_nearest_target_that_llvm_and_its_driver_know) {
    Target newer = target_gpu(120, 13000, 1, 1), old_driver = target_gpu(89, 11040, 1, 1);
    assert_true(newer.sm == 90 && newer.ptx == 85 && !newer.sm_90a);
    assert_true(old_driver.sm == 87 && old_driver.ptx == 74);
    assert_true(target_gpu(90, 12000, 1, 1).sm_90a && !target_gpu(90, 11080, 1, 1).sm_90a);
    assert_error(target_named("sm_35", &newer), XJ_INVALID_ARGUMENT, "sm_61");
}

TEST(squares_of_vectors_are_transposed) {
    Target target = target_host();
    FOR_DTYPES(type) {
        if (!is_signed(type)) continue;
        for (int lanes = 1; lanes <= 16; lanes *= 2) {
            Builder *b = builder_new(test_arena(), &target);
            Val rows[16];
            for (int i = 0; i < lanes; i++) rows[i] = v_add(v_steps(b, type, lanes, 1), i * lanes);
            v_transpose(rows);
            for (int i = 0; i < lanes; i++) /* equal constants are one object */
                assert_ptr_equal(rows[i].ref, v_add(v_steps(b, type, lanes, lanes), i).ref);
        }
    }
}
