#include "codegen/module.h"

#include <llvm-c/BitReader.h>
#include <string.h>

#include "support/system/embedded.h"

LLVMModuleRef module_read_core(const struct module *module, const char *part, struct problem *problem)
{
    const char *name = arena_printf(module->build->arena, "%s-%s-%s.bc", part, module->target->core,
                                    module->build->arch->name);
    const struct embedded_file *file = embedded_find(name);
    LLVMModuleRef core;
    /* Function bodies are read only if they are linked. */
    if (file &&
        !LLVMGetBitcodeModuleInContext2(
            module->llvm, LLVMCreateMemoryBufferWithMemoryRange(file->bytes, file->size, name, false), &core))
        return core;
    problem_describe(problem, "this build of tscript lacks a usable %s", name);
    return NULL;
}

static struct core_settings settings_for(const struct build *build, const struct target *target)
{
    const struct limits *limits = &build->options->limits;
    /* As in SystemTap, begin and end may do ten times as much as other handlers. */
    uint64_t actions = limits->actions > INT64_MAX / 10
                           ? INT64_MAX
                           : limits->actions * (target->handlers == HANDLERS_EVENTS ? 1 : 10);
    return (struct core_settings){
        .region_mask = build->bundle->region_size - 1,
        .string_limit = build->bundle->string_limit,
        .shard_size = build->layout.shard_size,
        .map_limit = limits->map_entries ? limits->map_entries : UINT32_MAX,
        .error_limit = limits->errors,
        .action_limit = actions ? actions : target->actions,
        .nesting_limit = limits->nesting ? limits->nesting : target->nesting,
        .lock_count = build->bundle->lock_count,
        .worker_size = build->bundle->worker_size,
        .ring_growth = build->bundle->ring_growth,
        .backtrace_limit = limits->backtrace ? limits->backtrace : DEFAULT_BACKTRACE,
        .is_split = bundle_is_split(build->bundle),
        .calls = build->calls,
        .loops = build->loops,
        .call_sites = build->bundle->call_sites,
        .user_maps = build->bundle->user_maps,
        .task = build->task_offsets,
        .placement = build->placement_offsets,
    };
}

/* Without a handler of ours, LLVM would print an error and exit. */
static void on_diagnostic(LLVMDiagnosticInfoRef info, void *module)
{
    struct problem *complaint = &((struct module *)module)->complaint;
    if (LLVMGetDiagInfoSeverity(info) != LLVMDSError || complaint->text[0])
        return;
    char *text = LLVMGetDiagInfoDescription(info);
    problem_describe(complaint, "%s", text);
    LLVMDisposeMessage(text);
}

bool module_open(struct module *module, struct build *build, const struct target *target,
                 struct problem *problem)
{
    LLVMContextRef llvm = LLVMContextCreate();
    *module = (struct module){
        .build = build,
        .target = target,
        .settings = settings_for(build, target),
        .llvm = llvm,
        .ir = LLVMModuleCreateWithNameInContext(target->name, llvm),
        .builder = LLVMCreateBuilderInContext(llvm),
        .word = LLVMInt64TypeInContext(llvm),
        .pointer = LLVMPointerTypeInContext(llvm, 0),
        .functions = arena_array(build->arena, LLVMValueRef, build->program->routines.count),
        .shapes = arena_array(build->arena, LLVMValueRef, build->program->globals.count),
    };
    LLVMContextSetDiagnosticHandler(llvm, on_diagnostic, module);
    module->exports = module_read_core(module, "exports", problem);
    if (!module->exports)
        return false;
    LLVMSetTarget(module->ir, LLVMGetTarget(module->exports));
    LLVMSetDataLayout(module->ir, LLVMGetDataLayoutStr(module->exports));
    LLVMValueRef settings =
        module_add_constant(module, "core_settings", &module->settings, sizeof module->settings);
    LLVMSetLinkage(settings, LLVMExternalLinkage);
    LLVMSetVisibility(settings, LLVMHiddenVisibility);
    return true;
}

void module_close(struct module *module)
{
    LLVMDisposeBuilder(module->builder);
    /* The context owns the modules. */
    LLVMContextDispose(module->llvm);
}

void module_add_attribute(struct module *module, LLVMValueRef function, LLVMAttributeIndex index,
                          const char *name)
{
    unsigned kind = LLVMGetEnumAttributeKindForName(name, strlen(name));
    LLVMAddAttributeAtIndex(function, index, LLVMCreateEnumAttribute(module->llvm, kind, 0));
}

void module_add_call_attribute(const struct module *module, LLVMValueRef call, const char *name)
{
    unsigned kind = LLVMGetEnumAttributeKindForName(name, strlen(name));
    LLVMAddCallSiteAttribute(call, WHOLE_FUNCTION, LLVMCreateEnumAttribute(module->llvm, kind, 0));
}

void module_add_text_attribute(struct module *module, LLVMValueRef function, const char *name,
                               const char *value)
{
    LLVMAddAttributeAtIndex(function, WHOLE_FUNCTION,
                            LLVMCreateStringAttribute(module->llvm, name, (unsigned)strlen(name), value,
                                                      (unsigned)strlen(value)));
}

bool module_has_attribute(LLVMValueRef function, const char *name)
{
    return LLVMGetEnumAttributeAtIndex(function, WHOLE_FUNCTION,
                                       LLVMGetEnumAttributeKindForName(name, strlen(name)));
}

LLVMValueRef module_add_function(struct module *module, const char *name, LLVMTypeRef type,
                                 LLVMLinkage linkage)
{
    static const char *const INHERITED[] = {"target-cpu", "target-features", "no-builtins", "frame-pointer",
                                            "no-jump-tables"};
    LLVMValueRef function = LLVMAddFunction(module->ir, name, type);
    LLVMSetLinkage(function, linkage);
    if (linkage == LLVMExternalLinkage)
        LLVMSetVisibility(function, LLVMHiddenVisibility);
    module_add_attribute(module, function, WHOLE_FUNCTION, "nounwind");
    LLVMValueRef model = LLVMGetNamedFunction(module->exports, "hit_enter");
    for (size_t i = 0; i < COUNT_OF(INHERITED); i++) {
        LLVMAttributeRef attribute = LLVMGetStringAttributeAtIndex(model, WHOLE_FUNCTION, INHERITED[i],
                                                                   (unsigned)strlen(INHERITED[i]));
        if (attribute)
            LLVMAddAttributeAtIndex(function, WHOLE_FUNCTION, attribute);
    }
    return function;
}

LLVMValueRef module_core_function(struct module *module, const char *name)
{
    LLVMValueRef function = LLVMGetNamedFunction(module->ir, name);
    LLVMValueRef original = function ? NULL : LLVMGetNamedFunction(module->exports, name);
    if (!original)
        return function;
    return module_add_function(module, name, LLVMGlobalGetValueType(original), LLVMExternalLinkage);
}

LLVMValueRef module_add_constant(struct module *module, const char *name, const void *bytes, size_t size)
{
    LLVMValueRef value = LLVMConstStringInContext2(module->llvm, bytes, size, true);
    LLVMValueRef global = LLVMAddGlobal(module->ir, LLVMTypeOf(value), name);
    LLVMSetInitializer(global, value);
    LLVMSetGlobalConstant(global, true);
    LLVMSetLinkage(global, LLVMPrivateLinkage);
    LLVMSetAlignment(global, sizeof(uint64_t));
    return global;
}

void module_export_words(struct module *module, const char *name, const uint64_t *numbers, size_t count)
{
    LLVMSetLinkage(module_add_constant(module, name, numbers, count * sizeof *numbers), LLVMExternalLinkage);
}

size_t module_function_size(LLVMValueRef function)
{
    size_t size = 0;
    each_block(block, function)
        each_instruction(instruction, block)
            size++;
    return size;
}
