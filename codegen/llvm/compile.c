/* From a finished kernel to an x86 object, PTX or text. */
#include "codegen/llvm/state.h"

#include <llvm-c/BitReader.h>
#include <llvm-c/Support.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <pthread.h>
#include <string.h>

/* Emitters write tight code, so little is left to do. PTX has vectors only in loads and stores. */
static const char x86_passes[] = "function(mem2reg,early-cse,adce)";
static const char ptx_passes[] = "function(mem2reg,early-cse,scalarizer,early-cse,adce)";

/* Passes of the back end that the emitters' loops gain little from. Leaving them out takes a quarter off the
 * first calls of bench/ on Zen 3, and adds 3% to the later ones. The machine scheduler would undo the
 * interleaving of a wide vector's registers, which hides latency. Hoisting from loops stays: products gain up
 * to 7% by it. */
static const char *const backend_options[] = {
    "xjit",
    "-cgp-max-address-users-to-scan=8",
    "-combiner-store-merging=0",
    "-disable-branch-fold",
    "-disable-constant-hoisting",
    "-disable-copyprop",
    "-disable-early-ifcvt",
    "-disable-early-taildup",
    "-disable-lsr",
    "-disable-machine-cse",
    "-disable-machine-sink",
    "-disable-mergeicmps",
    "-disable-partial-libcall-inlining",
    "-disable-post-ra",
    "-disable-postra-machine-licm",
    "-disable-postra-machine-sink",
    "-disable-replace-with-vec-lib",
    "-disable-select-optimize",
    "-disable-ssc",
    "-disable-tail-duplicate",
    "-disable-x86-domain-reassignment",
    "-disable-x86-lea-opt",
    "-enable-misched=0",
    "-enable-shrink-wrap=0",
    "-huge-size-for-split=0",
    "-lower-interleaved-accesses=0",
    "-x86-cmov-converter=0",
    "-x86-disable-avoid-SFB",
    "-x86-machine-combiner=0",
};

typedef struct {
    LLVMContextRef context;
    LLVMTargetMachineRef machine;
    LLVMModuleRef module;
    Phrase error; /* the first */
} Compilation;

static void register_targets(void) {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    LLVMParseCommandLineOptions(COUNT_OF(backend_options), backend_options, NULL);
}

static const char *triple_of(const Target *target) {
    return target_is_ptx(target) ? "nvptx64-nvidia-cuda" : "x86_64-unknown-linux-gnu";
}

static LLVMTargetMachineRef llvm_machine(const Target *target) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_targets);

    bool ptx = target_is_ptx(target);
    Phrase gpu = phrase_printf("sm_%d%s", target->sm, target->sm_90a ? "a" : "");
    Phrase features =
        ptx ? phrase_printf("+ptx%d", target->ptx) : phrase_printf("%s", target->fma ? "+fma" : "");
    LLVMTargetMachineRef machine =
        LLVMCreateTargetMachine(LLVMGetTargetFromName(ptx ? "nvptx64" : "x86-64"), triple_of(target),
                                ptx ? gpu.at : x86_level_name(target->level), features.at,
                                LLVMCodeGenLevelLess, LLVMRelocPIC, LLVMCodeModelSmall);
    /* It takes the scalar code round the loops, and leaves the rest to the usual selector: 7% less time to
     * compile bench/ on Zen 3, and the same to run it. */
    LLVMSetTargetMachineFastISel(machine, !ptx);
    return machine;
}

/* Takes a message of LLVM's, if there is one. */
static void note_error(Compilation *c, char *message, void (*dispose)(char *)) {
    if (!message) return;
    if (!c->error.at[0]) c->error = phrase_printf("%s", message);
    dispose(message);
}

/* Without a handler, LLVM prints its warnings and exits on its errors. */
static void on_diagnostic(LLVMDiagnosticInfoRef info, void *compilation) {
    if (LLVMGetDiagInfoSeverity(info) == LLVMDSError)
        note_error(compilation, LLVMGetDiagInfoDescription(info), LLVMDisposeMessage);
}

/* Tables take the kernel's name too, so that the text of several kernels can be joined. */
static void name_symbols(LLVMModuleRef module, const char *name) {
    LLVMSetValueName2(LLVMGetNamedFunction(module, KERNEL_NAME), name, strlen(name));
    int count = 0;
    for (LLVMValueRef table = LLVMGetFirstGlobal(module); table; table = LLVMGetNextGlobal(table)) {
        Phrase text = phrase_printf("%s_table%d", name, count++);
        if (LLVMGetInitializer(table)) LLVMSetValueName2(table, text.at, strlen(text.at));
    }
}

static void read_module(Compilation *c, Bytes bitcode, const char *name) {
    LLVMMemoryBufferRef buffer =
        LLVMCreateMemoryBufferWithMemoryRange(bitcode.at, bitcode.count, "xjit", false);
    if (!LLVMParseBitcodeInContext2(c->context, buffer, &c->module)) name_symbols(c->module, name);
    LLVMDisposeMemoryBuffer(buffer);
}

static void optimize(Compilation *c, const Target *target) {
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(c->machine);
    LLVMSetTarget(c->module, triple_of(target));
    LLVMSetModuleDataLayout(c->module, layout);
    LLVMDisposeTargetData(layout);

    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef error =
        LLVMRunPasses(c->module, target_is_ptx(target) ? ptx_passes : x86_passes, NULL, options);
    LLVMDisposePassBuilderOptions(options);
    if (error) note_error(c, LLVMGetErrorMessage(error), LLVMDisposeErrorMessage);
}

/* The driver optimises PTX over again, so LLVM's back end need only translate. That halves its time. */
static void leave_to_driver(Compilation *c, const char *name) {
    LLVMAttributeRef unoptimized =
        LLVMCreateEnumAttribute(c->context, LLVMGetEnumAttributeKindForName("optnone", strlen("optnone")), 0);
    LLVMAddAttributeAtIndex(LLVMGetNamedFunction(c->module, name), LLVMAttributeFunctionIndex, unoptimized);
}

static LLVMMemoryBufferRef write_output(Compilation *c, const char *name, bool ptx, Form form) {
    LLVMMemoryBufferRef output = NULL;
    char *text = NULL;
    if (form == FORM_LLVM) {
        text = LLVMPrintModuleToString(c->module);
        output = LLVMCreateMemoryBufferWithMemoryRangeCopy(text, strlen(text), "");
        LLVMDisposeMessage(text);
        return output;
    }
    if (ptx) leave_to_driver(c, name);
    LLVMCodeGenFileType type = form == FORM_CODE && !ptx ? LLVMObjectFile : LLVMAssemblyFile;
    LLVMTargetMachineEmitToMemoryBuffer(c->machine, c->module, type, &text, &output);
    note_error(c, text, LLVMDisposeMessage);
    return output;
}

Bytes module_compile(Arena *arena, const Target *target, Bytes bitcode, const char *name, Form form) {
    fail_unless_ok(llvm_check_room(llvm_working_bytes(bitcode.count)));
    Compilation c = {LLVMContextCreate(), llvm_machine(target)};
    LLVMContextSetDiagnosticHandler(c.context, on_diagnostic, &c);
    read_module(&c, bitcode, name);
    if (!c.error.at[0]) optimize(&c, target);
    LLVMMemoryBufferRef output = c.error.at[0] ? NULL : write_output(&c, name, target_is_ptx(target), form);
    LLVMContextDispose(c.context);
    LLVMDisposeTargetMachine(c.machine);

    Bytes bytes = output ? llvm_bytes(arena, output) : (Bytes){0};
    if (c.error.at[0]) fail(XJ_INTERNAL, "internal error: LLVM could not compile %s: %s", name, c.error.at);
    return bytes;
}
