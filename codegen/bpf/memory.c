#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "abi/kernel.h"
#include "codegen/bpf/bpf.h"

enum {
    SIZE_MASK = 0xffff, /* more than any string, and less than the region's slack */
};

static bool write_constant(LLVMTargetDataRef layout, LLVMValueRef value, char *into)
{
    LLVMTypeRef type = LLVMTypeOf(value);
    LLVMTypeKind kind = LLVMGetTypeKind(type);
    if (LLVMIsNull(value) || LLVMIsUndef(value))
        return true;
    if (LLVMIsAConstantInt(value)) {
        uint64_t number = LLVMConstIntGetZExtValue(value);
        memcpy(into, &number, LLVMStoreSizeOfType(layout, type));
        return true;
    }
    if (LLVMIsAConstantDataArray(value) && LLVMIsConstantString(value)) {
        size_t size;
        const char *bytes = LLVMGetAsString(value, &size);
        memcpy(into, bytes, size);
        return true;
    }
    bool is_array = kind == LLVMArrayTypeKind;
    bool ok = is_array || kind == LLVMStructTypeKind;
    for (unsigned i = 0; ok && i < (is_array ? LLVMGetArrayLength2(type) : LLVMCountStructElementTypes(type));
         i++) {
        uint64_t offset = is_array ? i * LLVMABISizeOfType(layout, LLVMGetElementType(type))
                                   : LLVMOffsetOfElement(layout, type, i);
        ok = write_constant(layout, LLVMGetAggregateElement(value, i), into + offset);
    }
    return ok;
}

bool memory_place_constants(struct module *module, struct problem *problem)
{
    struct bundle *bundle = module->build->bundle;
    LLVMTargetDataRef layout = LLVMGetModuleDataLayout(module->ir);
    struct buffer constants = {0};
    bool ok = true;
    bundle->kernel.constants_offset = bundle->static_size;
    for (LLVMValueRef global; (global = LLVMGetFirstGlobal(module->ir));) {
        /* The only global without a value is the region. */
        uint64_t offset = LLVMIsDeclaration(global) ? 0 : bundle->kernel.constants_offset + constants.length;
        if (offset) {
            size_t size =
                ROUND_UP(LLVMABISizeOfType(layout, LLVMGlobalGetValueType(global)), sizeof(uint64_t));
            ok &= write_constant(layout, LLVMGetInitializer(global), buffer_extend(&constants, size));
        }
        LLVMReplaceAllUsesWith(global,
                               LLVMConstIntToPtr(word(module, REGION_BIAS + offset), module->pointer));
        LLVMDeleteGlobal(global);
    }
    bundle->static_size += ROUND_UP(constants.length, LOCK_BYTES);
    bundle->kernel.constants.size = constants.length;
    bundle->kernel.constants.bytes = buffer_finish(&constants, module->build->arena);
    if (bundle->static_size > bundle->region_size / 2)
        return problem_set(problem, "the script's constants do not fit its memory; raise --memory");
    return ok || problem_set(problem, "internal error: a constant holds an address");
}

struct confiner {
    struct module *module;
    LLVMValueRef region, programs_region;
    LLVMValueRef barrier_word; /* on the stack of the function at hand, once it needs one */
};

/* As assembly, the mask is one that no optimiser can find redundant. */
static LLVMValueRef mask(const struct module *module, LLVMValueRef value, uint64_t bits)
{
    static const char *const PROMISES[] = {"nounwind", "willreturn", "memory"};
    if (LLVMIsAConstantInt(value))
        return word(module, LLVMConstIntGetZExtValue(value) & bits);
    const char *text = arena_printf(module->build->arena, "$0 &= %" PRIu64, bits);
    LLVMTypeRef type = LLVMFunctionType(module->word, (LLVMTypeRef[]){module->word}, 1, false);
    LLVMValueRef code = LLVMGetInlineAsm(type, text, strlen(text), "=r,0", strlen("=r,0"), false, false,
                                         LLVMInlineAsmDialectATT, false);
    LLVMValueRef call = LLVMBuildCall2(module->builder, type, code, &value, 1, "");
    for (size_t i = 0; i < COUNT_OF(PROMISES); i++)
        module_add_call_attribute(module, call, PROMISES[i]);
    return call;
}

static bool is_displaced(LLVMValueRef pointer)
{
    return LLVMIsAConstantExpr(pointer) ? LLVMGetConstOpcode(pointer) == LLVMGetElementPtr
                                        : LLVMIsAGetElementPtrInst(pointer) != NULL;
}

static bool is_from_integer(LLVMValueRef pointer)
{
    return LLVMIsAConstantExpr(pointer) ? LLVMGetConstOpcode(pointer) == LLVMIntToPtr
                                        : LLVMIsAIntToPtrInst(pointer) != NULL;
}

/* Takes small constant steps off a pointer, so that the fields of one object share a mask. */
static LLVMValueRef peel(const struct module *module, LLVMValueRef pointer, uint64_t *displacement)
{
    while (is_displaced(pointer) && LLVMGetNumOperands(pointer) == 2 &&
           LLVMIsAConstantInt(LLVMGetOperand(pointer, 1))) {
        int64_t count = LLVMConstIntGetSExtValue(LLVMGetOperand(pointer, 1));
        uint64_t size =
            LLVMABISizeOfType(LLVMGetModuleDataLayout(module->ir), LLVMGetGEPSourceElementType(pointer));
        if (count < 0 || count > LARGEST_DISPLACEMENT ||
            *displacement + (uint64_t)count * size > LARGEST_DISPLACEMENT)
            break;
        *displacement += (uint64_t)count * size;
        pointer = LLVMGetOperand(pointer, 0);
    }
    return pointer;
}

static LLVMValueRef advance(const struct module *module, LLVMValueRef pointer, LLVMValueRef bytes)
{
    return LLVMBuildGEP2(module->builder, LLVMInt8TypeInContext(module->llvm), pointer, &bytes, 1, "");
}

/* The stack is used only for what a program shares with its callback. */
static bool is_on_stack(LLVMValueRef pointer)
{
    if (LLVMIsAGetElementPtrInst(pointer))
        pointer = LLVMGetOperand(pointer, 0);
    return LLVMIsAAllocaInst(pointer) || LLVMIsAArgument(pointer);
}

/* The pointer as an integer, but for the bits that the mask is about to remove. Those take several
 * instructions: the core has masked most offsets already, and REGION_BIAS is no immediate operand. */
static LLVMValueRef offset_of(const struct module *module, LLVMValueRef pointer)
{
    uint64_t bits = module->settings.region_mask;
    if (is_from_integer(pointer) && LLVMTypeOf(LLVMGetOperand(pointer, 0)) == module->word) {
        LLVMValueRef offset = LLVMGetOperand(pointer, 0);
        return LLVMIsAConstantInt(offset) ? word(module, LLVMConstIntGetZExtValue(offset) & bits) : offset;
    }
    if (!is_displaced(pointer) || LLVMGetNumOperands(pointer) != 2 ||
        LLVMGetGEPSourceElementType(pointer) != LLVMInt8TypeInContext(module->llvm) ||
        LLVMTypeOf(LLVMGetOperand(pointer, 1)) != module->word)
        return LLVMBuildPtrToInt(module->builder, pointer, module->word, "");
    LLVMValueRef base = offset_of(module, LLVMGetOperand(pointer, 0));
    LLVMValueRef bytes = LLVMGetOperand(pointer, 1);
    if (LLVMIsAInstruction(bytes) && LLVMGetInstructionOpcode(bytes) == LLVMAnd &&
        LLVMGetOperand(bytes, 1) == word(module, bits))
        bytes = LLVMGetOperand(bytes, 0);
    return LLVMIsNull(base) ? bytes : LLVMBuildAdd(module->builder, base, bytes, "");
}

static LLVMValueRef real_address(const struct confiner *confiner, LLVMValueRef pointer, bool aligned)
{
    const struct module *module = confiner->module;
    if (is_on_stack(pointer))
        return pointer;
    uint64_t displacement = 0;
    if (!aligned)
        pointer = peel(module, pointer, &displacement);
    LLVMValueRef offset = offset_of(module, pointer);
    offset = mask(module, offset, module->settings.region_mask & (aligned ? -sizeof(uint64_t) : UINT64_MAX));
    return advance(module, advance(module, confiner->region, offset), word(module, displacement));
}

static void confine_operand(const struct confiner *confiner, LLVMValueRef instruction, unsigned index,
                            bool aligned)
{
    LLVMSetOperand(instruction, index, real_address(confiner, LLVMGetOperand(instruction, index), aligned));
}

static void confine_call(const struct confiner *confiner, LLVMValueRef call)
{
    size_t length;
    const char *name = LLVMGetValueName2(LLVMGetCalledValue(call), &length);
    if (LLVMIsAMemIntrinsic(call))
        confine_operand(confiner, call, 0, false);
    if (LLVMIsAMemCpyInst(call) || LLVMIsAMemMoveInst(call))
        confine_operand(confiner, call, 1, false);
    if (strncmp(name, "helper.", strlen("helper.")) == 0)
        LLVMSetOperand(call, LLVMGetNumArgOperands(call),
                       LLVMConstIntToPtr(word(confiner->module, strtoull(name + strlen("helper."), NULL, 10)),
                                         confiner->module->pointer));
    if (strncmp(name, "bpf_", strlen("bpf_")) != 0)
        return;
    LLVMValueRef argument = LLVMGetOperand(call, 0);
    if (strcmp(name, "bpf_task_ids") == 0)
        argument = task_read_ids(confiner->module);
    else if (strcmp(name, "bpf_typed_load") == 0)
        argument = task_load_typed(confiner->module, call);
    else if (strcmp(name, "bpf_program") == 0)
        argument = LLVMGetParam(LLVMGetBasicBlockParent(LLVMGetInstructionParent(call)), 0);
    else if (strcmp(name, "bpf_bounded") == 0)
        argument = mask(confiner->module, argument, SIZE_MASK);
    else
        argument = real_address(confiner, argument, strcmp(name, "bpf_real_word") == 0);
    if (strcmp(name, "bpf_task_name") == 0)
        task_copy_name(confiner->module, argument);
    else
        LLVMReplaceAllUsesWith(call, argument);
    LLVMInstructionEraseFromParent(call);
}

static LLVMValueRef add_barrier_word(const struct module *module, LLVMValueRef function)
{
    LLVMBuilderRef builder = module->builder;
    LLVMPositionBuilderBefore(builder, LLVMGetFirstInstruction(LLVMGetEntryBasicBlock(function)));
    LLVMValueRef place = LLVMBuildAlloca(builder, module->word, "");
    LLVMSetVolatile(LLVMBuildStore(builder, word(module, 0), place), true);
    return place;
}

/* Where the processor keeps the order by itself, only LLVM has to be told. BPF has no instruction for a
 * barrier, but an exchange is one on every machine. */
static void add_barrier_before(struct confiner *confiner, LLVMValueRef instruction)
{
    static const char CLOBBERS[] = "~{memory}";
    const struct module *module = confiner->module;
    bool keeps_order = module->build->arch->keeps_order;
    if (!keeps_order && !confiner->barrier_word)
        confiner->barrier_word =
            add_barrier_word(module, LLVMGetBasicBlockParent(LLVMGetInstructionParent(instruction)));
    LLVMPositionBuilderBefore(module->builder, instruction);
    if (keeps_order) {
        LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(module->llvm), NULL, 0, false);
        LLVMValueRef code = LLVMGetInlineAsm(type, "", 0, CLOBBERS, strlen(CLOBBERS), true, false,
                                             LLVMInlineAsmDialectATT, false);
        LLVMBuildCall2(module->builder, type, code, NULL, 0, "");
    } else {
        LLVMSetVolatile(LLVMBuildAtomicRMW(module->builder, LLVMAtomicRMWBinOpXchg, confiner->barrier_word,
                                           word(module, 0), LLVMAtomicOrderingSequentiallyConsistent, false),
                        true);
    }
}

/* BPF has only plain loads and stores. So one that releases gets a barrier before it, and one that acquires
 * gets one after it. */
static void spell_out_ordering(struct confiner *confiner, LLVMValueRef access)
{
    LLVMAtomicOrdering ordering = LLVMGetOrdering(access);
    if (ordering == LLVMAtomicOrderingNotAtomic)
        return;
    LLVMSetOrdering(access, LLVMAtomicOrderingNotAtomic);
    LLVMSetVolatile(access, true);
    if (ordering > LLVMAtomicOrderingMonotonic)
        add_barrier_before(confiner, LLVMIsAStoreInst(access) ? access : LLVMGetNextInstruction(access));
}

static bool reads_programs_region(LLVMValueRef instruction)
{
    return LLVMIsACallInst(instruction) &&
           strcmp(LLVMGetValueName2(LLVMGetCalledValue(instruction), &(size_t){0}), "bpf_programs_word") == 0;
}

static void load_from_programs(struct confiner *confiner, LLVMValueRef call)
{
    const struct module *module = confiner->module;
    LLVMValueRef offset =
        mask(module, LLVMGetOperand(call, 0), module->settings.region_mask & -sizeof(uint64_t));
    LLVMValueRef value =
        LLVMBuildLoad2(module->builder, module->word, advance(module, confiner->programs_region, offset), "");
    LLVMSetVolatile(value, true);
    add_barrier_before(confiner, call);
    LLVMReplaceAllUsesWith(call, value);
    LLVMInstructionEraseFromParent(call);
}

static void confine_instruction(struct confiner *confiner, LLVMValueRef instruction)
{
    /* An undefined value would become a register that was never set, which the verifier refuses. */
    for (unsigned i = 0; i < (unsigned)LLVMGetNumOperands(instruction); i++)
        if (LLVMIsUndef(LLVMGetOperand(instruction, i)))
            LLVMSetOperand(instruction, i, LLVMConstNull(LLVMTypeOf(LLVMGetOperand(instruction, i))));

    LLVMPositionBuilderBefore(confiner->module->builder, instruction);
    if (LLVMIsALoadInst(instruction) || LLVMIsAStoreInst(instruction)) {
        confine_operand(confiner, instruction, LLVMIsAStoreInst(instruction) != NULL, false);
        /* Every machine that tscript knows takes any alignment. */
        LLVMSetAlignment(instruction, sizeof(uint64_t));
        spell_out_ordering(confiner, instruction);
    } else if (LLVMIsAAtomicRMWInst(instruction) || LLVMIsAAtomicCmpXchgInst(instruction)) {
        confine_operand(confiner, instruction, 0, true);
        /* An addition whose value is not used becomes an instruction that does not release. */
        if (!LLVMGetFirstUse(instruction))
            add_barrier_before(confiner, instruction);
    } else if (reads_programs_region(instruction)) {
        load_from_programs(confiner, instruction);
    } else if (LLVMIsACallInst(instruction)) {
        confine_call(confiner, instruction);
    } else if (LLVMIsAUnreachableInst(instruction)) {
        LLVMBuildRet(confiner->module->builder, word(confiner->module, 0));
        LLVMInstructionEraseFromParent(instruction);
    }
}

void memory_confine(struct module *module)
{
    struct confiner confiner = {
        module, LLVMAddGlobal(module->ir, LLVMInt8TypeInContext(module->llvm), "region"),
        LLVMAddGlobal(module->ir, LLVMInt8TypeInContext(module->llvm), PROGRAMS_REGION_SYMBOL), NULL};
    each_function(function, module->ir) {
        confiner.barrier_word = NULL;
        each_block(block, function)
            each_instruction(instruction, block)
                confine_instruction(&confiner, instruction);
    }
}
