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

/* Without an address space, the block is the argument of the handler that is being built. */
static LLVMValueRef thread_field(const struct module *module, size_t offset)
{
    unsigned space = module->build->arch->llvm.block_address_space;
    LLVMValueRef bytes = LLVMConstInt(module->word, offset, false);
    if (space)
        return LLVMConstIntToPtr(bytes, LLVMPointerTypeInContext(module->llvm, space));
    LLVMValueRef block = LLVMGetParam(LLVMGetBasicBlockParent(LLVMGetInsertBlock(module->builder)), 0);
    return LLVMBuildGEP2(module->builder, LLVMInt8TypeInContext(module->llvm), block, &bytes, 1, "");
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
        if (build->first_user[i] != i || !module_has_probe(module, i) ||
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
    if (!module->build->arch->llvm.block_address_space && !LLVMIsAGetElementPtrInst(value))
        return LLVMIsAArgument(value) ? 0 : -1;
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
    if (!module->build->arch->llvm.block_address_space)
        return thread_field(module, (size_t)offset);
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

/* `caller` has the type `way`, which takes the block or nothing. */
static void replace_call(struct module *module, LLVMValueRef call, LLVMTypeRef way, LLVMValueRef caller)
{
    LLVMBuilderRef builder = module->builder;
    LLVMPositionBuilderBefore(builder, call);
    for (unsigned i = 0; i < LLVMGetNumArgOperands(call); i++)
        LLVMBuildStore(builder, as_word(module, made_here(module, LLVMGetOperand(call, i))),
                       thread_field(module, AGENT_COLD_CALL + (1 + i) * sizeof(uint64_t)));
    LLVMBuildStore(builder, LLVMGetCalledValue(call), thread_field(module, AGENT_COLD_CALL));
    LLVMValueRef block = thread_field(module, 0);
    LLVMValueRef result = LLVMBuildCall2(builder, way, caller, &block, LLVMCountParamTypes(way), "");
    LLVMTypeRef type = LLVMTypeOf(call);
    if (LLVMGetTypeKind(type) != LLVMVoidTypeKind)
        LLVMReplaceAllUsesWith(call, type == module->pointer ? LLVMBuildIntToPtr(builder, result, type, "")
                                                             : LLVMBuildTrunc(builder, result, type, ""));
    LLVMInstructionEraseFromParent(call);
}

static void spare_by_address_space(struct module *module)
{
    LLVMValueRef caller = add_keeping_registers(module, "agent_call_cold");
    module_add_attribute(module, caller, WHOLE_FUNCTION, "cold");
    each_function(function, module->ir)
        each_block(block, function)
            each_instruction(instruction, block)
                if (is_cold_call(instruction))
                    replace_call(module, instruction, LLVMGlobalGetValueType(caller), caller);
                else if (LLVMIsALoadInst(instruction) || LLVMIsAStoreInst(instruction))
                    address_by_thread(module, instruction);
}

static bool has_text(const char *text, size_t length, const char *part)
{
    return memmem(text, length, part, strlen(part));
}

/* Whether it needs what a light handler lacks: the registers for a call, which LLVM may also make up for a
 * copy or a wide division, or the register that leads to the block. */
static bool is_heavy(const struct module *module, LLVMValueRef instruction)
{
    size_t length;
    LLVMTypeRef type = LLVMTypeOf(instruction);
    if (!LLVMIsACallInst(instruction))
        return LLVMGetTypeKind(type) == LLVMIntegerTypeKind && LLVMGetIntTypeWidth(type) > 64;
    LLVMValueRef callee = LLVMGetCalledValue(instruction);
    if (LLVMIsAInlineAsm(callee)) {
        const char *code = LLVMGetInlineAsmAsmString(callee, &length);
        return has_text(code, length, module->build->arch->llvm.light.block_register);
    }
    if (!LLVMIsAFunction(callee) || !LLVMGetIntrinsicID(callee))
        return !is_cold_call(instruction);
    const char *name = LLVMGetValueName2(callee, &length);
    return has_text(name, length, "llvm.mem");
}

static bool can_be_light(const struct module *module, LLVMValueRef handler)
{
    each_block(block, handler)
        each_instruction(instruction, block)
            if (is_heavy(module, instruction))
                return false;
    return true;
}

static LLVMValueRef assembly(LLVMTypeRef type, const char *code, const char *constraints)
{
    return LLVMGetInlineAsm(type, code, strlen(code), constraints, strlen(constraints), true, false,
                            LLVMInlineAsmDialectATT, false);
}

static void load_multiplier(const struct module *module, LLVMValueRef instruction)
{
    if (LLVMGetInstructionOpcode(instruction) != LLVMMul ||
        LLVMGetOperand(instruction, 1) != LLVMConstInt(module->word, HASH_MULTIPLIER, false))
        return;
    LLVMPositionBuilderBefore(module->builder, instruction);
    LLVMValueRef place = thread_field(module, offsetof(struct agent_thread, hash_multiplier));
    LLVMSetOperand(instruction, 1, LLVMBuildLoad2(module->builder, module->word, place, ""));
}

static void make_light(struct module *module, const char *name, LLVMValueRef handler)
{
    static const char FEATURES[] = "target-features";
    const struct arch_light_handlers *light = &module->build->arch->llvm.light;
    struct arena *arena = module->build->arena;
    LLVMTypeRef way = LLVMFunctionType(module->word, &module->pointer, 1, false);
    LLVMTypeRef ending = LLVMFunctionType(LLVMVoidTypeInContext(module->llvm), &module->pointer, 1, false);
    LLVMValueRef context = LLVMGetParam(handler, 0);
    each_block(block, handler) {
        each_instruction(instruction, block)
            if (is_cold_call(instruction))
                replace_call(module, instruction, way,
                             assembly(way, light->cold_call, light->cold_call_constraints));
            else
                load_multiplier(module, instruction);
        if (LLVMIsAReturnInst(LLVMGetBasicBlockTerminator(block))) {
            LLVMPositionBuilderBefore(module->builder, LLVMGetBasicBlockTerminator(block));
            LLVMBuildCall2(module->builder, ending, assembly(ending, "", light->return_constraints), &context,
                           1, "");
        }
    }
    unsigned length;
    const char *features = LLVMGetStringAttributeValue(
        LLVMGetStringAttributeAtIndex(handler, WHOLE_FUNCTION, FEATURES, sizeof FEATURES - 1), &length);
    module_add_text_attribute(module, handler, FEATURES,
                              arena_printf(arena, "%.*s,%s", (int)length, features, light->features));
    LLVMAddAlias2(module->ir, LLVMGlobalGetValueType(handler), 0, handler,
                  arena_printf(arena, "%s" LIGHT_SUFFIX, name));
}

void agent_spare_registers(struct module *module)
{
    const struct build *build = module->build;
    if (build->arch->llvm.block_address_space) {
        spare_by_address_space(module);
        return;
    }
    for (size_t i = 0; module_is_optimised(module) && i < build->bundle->probes.count; i++) {
        const char *name = build->bundle->probes.items[i].handler;
        LLVMValueRef handler = build->first_user[i] == i ? LLVMGetNamedFunction(module->ir, name) : NULL;
        if (handler && can_be_light(module, handler))
            make_light(module, name, handler);
    }
}
