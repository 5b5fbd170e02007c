/* The steps from a finished module to an object file, which each target combines in its own way. */
#include "codegen/module.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/Linker.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <string.h>

static bool fail_with(struct problem *problem, const char *step, char *message)
{
    problem_describe(problem, "internal error: LLVM could not %s: %s", step, message);
    LLVMDisposeMessage(message);
    return false;
}

LLVMTargetMachineRef machine_create(const struct module *module, const struct machine_options *options,
                                    struct problem *problem)
{
    const char *triple = LLVMGetTarget(module->ir);
    LLVMTargetRef target;
    char *message;
    if (LLVMGetTargetFromTriple(triple, &target, &message)) {
        fail_with(problem, "find its target", message);
        return NULL;
    }
    LLVMCodeGenOptLevel level = module_is_optimised(module) || module->always_allocates_registers
                                    ? LLVMCodeGenLevelDefault
                                    : LLVMCodeGenLevelNone;
    return LLVMCreateTargetMachine(target, triple, options->cpu, options->features, level,
                                   options->relocation, options->model);
}

static void weaken(LLVMValueRef value, LLVMLinkage linkage)
{
    if (!LLVMIsDeclaration(value) && LLVMGetLinkage(value) == LLVMExternalLinkage)
        LLVMSetLinkage(value, linkage);
}

bool machine_link_core(struct module *module, bool whole, struct problem *problem)
{
    LLVMModuleRef core = module_read_core(module, "core", problem);
    if (!core)
        return false;
    /* With either linkage, the linker takes only what is used. */
    each_function(function, core)
        weaken(function, whole || module_has_attribute(function, "alwaysinline")
                             ? LLVMLinkOnceODRLinkage
                             : LLVMAvailableExternallyLinkage);
    if (LLVMLinkModules2(module->ir, core))
        return problem_set(problem, "internal error: LLVM could not link the core");
    each_function(function, module->ir)
        if (LLVMGetLinkage(function) == LLVMLinkOnceODRLinkage)
            LLVMSetLinkage(function, LLVMInternalLinkage);
    if (whole)
        LLVMSetLinkage(LLVMGetNamedGlobal(module->ir, "core_settings"), LLVMInternalLinkage);
    return true;
}

bool machine_run_passes(struct module *module, LLVMTargetMachineRef machine, const char *passes,
                        struct problem *problem)
{
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef error = LLVMRunPasses(module->ir, passes, machine, options);
    LLVMDisposePassBuilderOptions(options);
    if (!error)
        return true;
    char *message = LLVMGetErrorMessage(error);
    problem_describe(problem, "internal error: LLVM could not run its passes: %s", message);
    LLVMDisposeErrorMessage(message);
    return false;
}

/* The core arrives optimised, so a short pipeline that folds in the script's constants is enough. */
bool machine_optimise(struct module *module, LLVMTargetMachineRef machine, struct problem *problem)
{
    return machine_run_passes(
        module, machine,
        "elim-avail-extern,globaldce,function(sroa,simplifycfg),always-inline,"
        "cgscc(inline,function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg)),"
        "globaldce,function(loop(indvars,loop-deletion,loop-unroll-full),jump-threading,gvn,jump-threading,"
        "correlated-propagation,"
        "instcombine<no-verify-fixpoint>,dse,adce,simplifycfg,jump-threading,simplifycfg)",
        problem);
}

bool machine_emit(struct module *module, LLVMTargetMachineRef machine, struct bundle_bytes *object,
                  struct problem *problem)
{
    char *message = NULL;
    if (LLVMVerifyModule(module->ir, LLVMReturnStatusAction, &message))
        return fail_with(problem, "verify the module", message);
    LLVMDisposeMessage(message);

    *object = (struct bundle_bytes){0};
    if (module->build->options->ir) {
        char *text = LLVMPrintModuleToString(module->ir);
        buffer_add_text(module->build->options->ir, text);
        LLVMDisposeMessage(text);
        return true;
    }
    LLVMMemoryBufferRef buffer;
    if (LLVMTargetMachineEmitToMemoryBuffer(machine, module->ir, LLVMObjectFile, &message, &buffer))
        return fail_with(problem, "emit code", message);
    object->size = LLVMGetBufferSize(buffer);
    object->bytes = arena_copy(module->build->arena, LLVMGetBufferStart(buffer), object->size);
    LLVMDisposeMemoryBuffer(buffer);
    if (strstr(module->complaint.text, "stack limit"))
        return problem_set(
            problem,
            "a handler needs more stack than BPF has; split its longest expression, or use --runtime=kmod");
    return !module->complaint.text[0] || problem_set(problem, "internal error: %s", module->complaint.text);
}
