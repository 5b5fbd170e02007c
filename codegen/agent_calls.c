#include "codegen/agent_calls.h"

#include <string.h>

#include "abi/inprocess/agent.h"
#include "codegen/emitter.h"
#include "lang/check/builtins.h"

enum {
    /* In instructions, as emitted */
    LONGEST_WRAPPER = 40,
    LONGEST_TO_FILL = 300,
};

static LLVMValueRef thread_field(const struct module *module, size_t offset)
{
    return LLVMConstIntToPtr(
        LLVMConstInt(module->word, offset, false),
        LLVMPointerTypeInContext(module->llvm, module->build->arch->llvm.block_address_space));
}

/* It returns a word, so that the register for results need not be kept. */
static LLVMValueRef add_keeping_registers(struct module *module, const char *name)
{
    LLVMValueRef function = module_add_function(module, name, LLVMFunctionType(module->word, NULL, 0, false),
                                                LLVMExternalLinkage);
    for (const char *const *attribute = module->build->arch->llvm.entry_attributes; *attribute; attribute++)
        module_add_text_attribute(module, function, *attribute, "");
    return function;
}

static void add_entry(struct module *module, const char *name, LLVMValueRef handler)
{
    if (!module->build->arch->llvm.block_address_space)
        return;
    LLVMSetValueName2(handler, "", 0);
    LLVMSetVisibility(handler, LLVMDefaultVisibility);
    LLVMSetLinkage(handler, LLVMInternalLinkage);
    if (module_is_optimised(module))
        module_add_attribute(module, handler, WHOLE_FUNCTION, "alwaysinline");
    LLVMBuilderRef builder = module->builder;
    LLVMPositionBuilderAtEnd(
        builder, LLVMAppendBasicBlockInContext(module->llvm, add_keeping_registers(module, name), ""));
    LLVMValueRef context = LLVMBuildLoad2(builder, module->pointer, thread_field(module, AGENT_SELF), "");
    LLVMBuildCall2(builder, LLVMGlobalGetValueType(handler), handler, &context, 1, "");
    LLVMBuildRet(builder, LLVMGetUndef(module->word));
}

static LLVMValueRef callee_of(LLVMValueRef instruction)
{
    return LLVMIsACallInst(instruction) ? LLVMIsAFunction(LLVMGetCalledValue(instruction)) : NULL;
}

/* With at most one call of another, so that inlining cannot multiply. */
static bool is_wrapper(LLVMValueRef function)
{
    size_t calls = 0;
    each_block(block, function)
        each_instruction(instruction, block)
            calls += callee_of(instruction) && !LLVMIsDeclaration(callee_of(instruction));
    return calls <= 1 && module_function_size(function) <= LONGEST_WRAPPER;
}

/* A call of anything else would make the handler save every register. */
static void inline_wrappers(struct module *module)
{
    vector_each(routine, &module->pending)
        if (!(*routine)->is_recursive && is_wrapper(module->functions[(*routine)->number]))
            module_add_attribute(module, module->functions[(*routine)->number], WHOLE_FUNCTION,
                                 "alwaysinline");
}

/* Runs the handlers of the pending calls that end at this site. */
static void add_callee_exit(struct module *module)
{
    const struct build *build = module->build;
    LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(module->llvm), &module->pointer, 1, false);
    struct emitter state;
    struct emitter *emitter = &state;
    emitter_start(emitter, module,
                  module_add_function(module, CALLEE_EXIT_HANDLER, type, LLVMExternalLinkage), NULL);
    LLVMBasicBlockRef again = emit_new_block(emitter, "again");
    LLVMBasicBlockRef done = emit_new_block(emitter, "done");
    CALL(emitter, "tail_calls_pass", emitter->context);
    emit_enter(emitter, again);
    LLVMValueRef choice =
        LLVMBuildSwitch(emitter->builder, CALL(emitter, "tail_calls_next", emitter->context), done, 0);
    for (size_t i = 0; i < build->bundle->probes.count; i++) {
        if (build->first_user[i] != i ||
            !(build->program->handlers.items[i]->effects.builtin_flags & BUILTIN_TAIL_CALLS))
            continue;
        LLVMBasicBlockRef block = emit_new_block(emitter, "");
        LLVMAddCase(choice, emit_number(emitter, (int64_t)i + 1), block);
        emit_enter(emitter, block);
        LLVMValueRef handler = LLVMGetNamedFunction(module->ir, build->bundle->probes.items[i].handler);
        module_add_call_attribute(module,
                                  LLVMBuildCall2(emitter->builder, LLVMGlobalGetValueType(handler), handler,
                                                 &emitter->context, LLVMCountParams(handler), ""),
                                  "noinline");
        LLVMBuildBr(emitter->builder, again);
    }
    emit_enter(emitter, done);
    LLVMBuildRetVoid(emitter->builder);
    add_entry(module, CALLEE_EXIT_HANDLER, emitter->function);
}

void agent_add_entries(struct module *module)
{
    if (module->longest_size <= LONGEST_TO_FILL)
        inline_wrappers(module);
    struct bundle *bundle = module->build->bundle;
    for (size_t i = 0; i < bundle->probes.count; i++) {
        const char *name = bundle->probes.items[i].handler;
        LLVMValueRef handler = LLVMGetNamedFunction(module->ir, name);
        if (handler && module->build->first_user[i] == i)
            add_entry(module, name, handler);
    }
    if (bundle->needs & NEEDS_TAIL_CALLS && module->target == &user_target)
        add_callee_exit(module);

    /* Nothing here uses vector registers, so no frame needs padding. */
    static const char ALIGNMENT[] = "override-stack-alignment";
    LLVMAddModuleFlag(module->ir, LLVMModuleFlagBehaviorOverride, ALIGNMENT, strlen(ALIGNMENT),
                      LLVMValueAsMetadata(LLVMConstInt(LLVMInt32TypeInContext(module->llvm),
                                                       module->build->arch->llvm.stack_alignment, false)));
}

static bool is_cold_call(LLVMValueRef instruction)
{
    LLVMValueRef callee = callee_of(instruction);
    return callee && module_has_attribute(callee, "noinline") && LLVMIsDeclaration(callee) &&
           LLVMGetNumArgOperands(instruction) <= AGENT_COLD_ARGUMENTS;
}

static LLVMValueRef as_word(const struct module *module, LLVMValueRef value)
{
    return LLVMTypeOf(value) == module->pointer ? value
                                                : LLVMBuildZExt(module->builder, value, module->word, "");
}

/* The offset of a fixed place in the context, or -1 for any other value. */
static int64_t context_offset(const struct module *module, LLVMValueRef value)
{
    if (LLVMIsALoadInst(value))
        return LLVMGetOperand(value, 0) == thread_field(module, AGENT_SELF) ? 0 : -1;
    if (!LLVMIsAGetElementPtrInst(value) || LLVMGetNumOperands(value) != 2 ||
        !LLVMIsAConstantInt(LLVMGetOperand(value, 1)) ||
        LLVMGetGEPSourceElementType(value) != LLVMInt8TypeInContext(module->llvm))
        return -1;
    int64_t base = context_offset(module, LLVMGetOperand(value, 0));
    return base < 0 ? -1 : base + LLVMConstIntGetSExtValue(LLVMGetOperand(value, 1));
}

/* A place in the context is worked out again for a cold call, so that no register has to keep it. */
static LLVMValueRef made_here(const struct module *module, LLVMValueRef value)
{
    int64_t offset = context_offset(module, value);
    if (offset < 0)
        return value;
    LLVMValueRef context =
        LLVMBuildLoad2(module->builder, module->pointer, thread_field(module, AGENT_SELF), "");
    LLVMValueRef bytes = LLVMConstInt(module->word, (uint64_t)offset, false);
    return LLVMBuildGEP2(module->builder, LLVMInt8TypeInContext(module->llvm), context, &bytes, 1, "");
}

/* The context starts the thread's block, so its fields need no register either. */
static void address_by_thread(const struct module *module, LLVMValueRef access)
{
    unsigned operand = LLVMIsAStoreInst(access) != NULL;
    int64_t offset = context_offset(module, LLVMGetOperand(access, operand));
    if (offset >= 0)
        LLVMSetOperand(access, operand, thread_field(module, (size_t)offset));
}

static void replace_call(struct module *module, LLVMValueRef call, LLVMValueRef caller)
{
    LLVMBuilderRef builder = module->builder;
    LLVMPositionBuilderBefore(builder, call);
    for (unsigned i = 0; i < LLVMGetNumArgOperands(call); i++)
        LLVMBuildStore(builder, as_word(module, made_here(module, LLVMGetOperand(call, i))),
                       thread_field(module, AGENT_COLD_CALL + (1 + i) * sizeof(uint64_t)));
    LLVMBuildStore(builder, LLVMGetCalledValue(call), thread_field(module, AGENT_COLD_CALL));
    LLVMValueRef result = LLVMBuildCall2(builder, LLVMGlobalGetValueType(caller), caller, NULL, 0, "");
    LLVMTypeRef type = LLVMTypeOf(call);
    if (LLVMGetTypeKind(type) != LLVMVoidTypeKind)
        LLVMReplaceAllUsesWith(call, type == module->pointer ? LLVMBuildIntToPtr(builder, result, type, "")
                                                             : LLVMBuildTrunc(builder, result, type, ""));
    LLVMInstructionEraseFromParent(call);
}

void agent_spare_registers(struct module *module)
{
    LLVMValueRef caller = add_keeping_registers(module, "agent_call_cold");
    module_add_attribute(module, caller, WHOLE_FUNCTION, "cold");
    each_function(function, module->ir)
        each_block(block, function)
            each_instruction(instruction, block)
                if (is_cold_call(instruction))
                    replace_call(module, instruction, caller);
                else if (LLVMIsALoadInst(instruction) || LLVMIsAStoreInst(instruction))
                    address_by_thread(module, instruction);
}
