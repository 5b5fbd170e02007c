/* The kernel module target: one object with the handlers and the whole core, which kbuild then links. */
#include <string.h>

#include "abi/kernel.h"
#include "codegen/embedded/embedded.h"

/* Direct calls, so that the kernel's checks on indirect ones never meet our code. */
static void emit_dispatcher(struct module *module)
{
    const struct bundle *bundle = module->build->bundle;
    LLVMTypeRef parameters[] = {module->pointer, module->word};
    LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(module->llvm), parameters, 2, false);
    struct emitter emitter;
    emitter_start(&emitter, module, module_add_function(module, "script_dispatch", type, LLVMExternalLinkage),
                  NULL);
    LLVMBasicBlockRef done = emit_new_block(&emitter, "done");
    LLVMValueRef choice = LLVMBuildSwitch(emitter.builder, LLVMGetParam(emitter.function, 1), done, 0);
    LLVMBasicBlockRef *blocks = arena_array(module->build->arena, LLVMBasicBlockRef, bundle->probes.count);
    for (size_t i = 0; i < bundle->probes.count; i++) {
        if (!module_has_probe(module, i))
            continue;
        size_t first = module->build->first_user[i];
        blocks[i] = first == i ? emit_new_block(&emitter, "") : blocks[first];
        LLVMAddCase(choice, emit_number(&emitter, (int64_t)i), blocks[i]);
        if (first != i)
            continue;
        emit_enter(&emitter, blocks[i]);
        emit_call(&emitter, LLVMGetNamedFunction(module->ir, bundle->probes.items[i].handler),
                  &emitter.context, 1);
        LLVMBuildBr(emitter.builder, done);
    }
    emit_enter(&emitter, done);
    LLVMBuildRetVoid(emitter.builder);
}

/* struct tscript_sizes */
static void emit_sizes(struct module *module)
{
    const uint64_t sizes[] = {module->build->bundle->region_size + REGION_SLACK,
                              ROUND_UP(CONTEXT_BYTES + module->scratch_size, LOCK_BYTES), WORKERS_PER_CPU};
    module_export_words(module, "script_sizes", sizes, COUNT_OF(sizes));
}

/* Mitigations gained a prefix in Linux 6.9. */
static bool has_mitigation(struct kernel *kernel, const char *name)
{
    return kernel_config(kernel, arena_printf(kernel->arena, "CONFIG_%s", name)) ||
           kernel_config(kernel, arena_printf(kernel->arena, "CONFIG_MITIGATION_%s", name));
}

/* Compiles as the kernel itself was compiled. */
static void follow_kernel_options(struct module *module, struct kernel *kernel)
{
    struct arena *arena = module->build->arena;
    const char *features = kernel->arch->kernel.llvm_features;
    VECTOR(const struct arch_mitigation *) marks = {0};
    for (const struct arch_mitigation *mitigation = kernel->arch->kernel.mitigations; mitigation->option;
         mitigation++) {
        if (!has_mitigation(kernel, mitigation->option))
            continue;
        if (mitigation->attribute)
            vector_push(arena, &marks, mitigation);
        if (mitigation->feature)
            features = arena_printf(arena, "%s,%s", features, mitigation->feature);
    }
    each_function(function, module->ir) {
        if (LLVMIsDeclaration(function))
            continue;
        module_add_attribute(module, function, WHOLE_FUNCTION, "noredzone");
        vector_each(mark, &marks) {
            if ((*mark)->value)
                module_add_text_attribute(module, function, (*mark)->attribute, (*mark)->value);
            else
                module_add_attribute(module, function, WHOLE_FUNCTION, (*mark)->attribute);
        }
        if (kernel_config(kernel, "CONFIG_FRAME_POINTER"))
            module_add_text_attribute(module, function, "frame-pointer", "all");
        module_add_text_attribute(module, function, "target-features", features);
    }
}

static bool finish(struct module *module, struct problem *problem)
{
    const struct codegen_options *options = module->build->options;
    struct bundle *bundle = module->build->bundle;
    const struct arch *arch = module->build->arch;
    arch_start_llvm(arch);
    LLVMCodeModel model = arch->kernel.has_code_model ? LLVMCodeModelKernel : LLVMCodeModelSmall;
    module->always_allocates_registers = true;
    LLVMTargetMachineRef machine = machine_create(
        module, &(struct machine_options){arch->llvm.cpu, arch->llvm.features, LLVMRelocStatic, model},
        problem);
    if (!machine)
        return false;
    emit_dispatcher(module);
    module_core_function(module, "script_hit");
    struct bundle_bytes object;
    bool ok = machine_link_core(module, true, problem);
    if (ok) {
        LLVMSetLinkage(LLVMGetNamedFunction(module->ir, "script_hit"), LLVMExternalLinkage);
        ok = module_is_optimised(module)
                 ? machine_optimise(module, machine, problem)
                 : machine_run_passes(module, machine, "globaldce,function(mem2reg)", problem);
        follow_kernel_options(module, options->kernel);
        emit_sizes(module);
    }
    ok = ok && machine_emit(module, machine, &object, problem);
    LLVMDisposeTargetMachine(machine);
    bundle->kernel.image.scratch_size = module->scratch_size;
    if (!ok || !object.size ||
        kbuild_module(options->kernel, object, embedded_source(module->build), &options->signing, bundle,
                      problem))
        return ok;
    embedded_diagnose(module->build, problem->text);
    return false;
}

const struct target kmod_target = {"the kmod runtime", "kmod", HANDLERS_EVENTS, 10000, 32, finish};
