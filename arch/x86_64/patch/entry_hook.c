/* At a function's entry, the flags and %r11 are free. At those of the heap, so are %rax and %r10. */
#include "arch/x86_64/patch/entry_hook.h"

#include "abi/inprocess/agent.h"

#define AL asm_register(ZYDIS_REGISTER_AL)
#define RBP asm_register(ZYDIS_REGISTER_RBP)
#define R10 asm_register(ZYDIS_REGISTER_R10)
#define R11 asm_register(ZYDIS_REGISTER_R11)
#define R11D asm_register(ZYDIS_REGISTER_R11D)

/* A hook of the heap, with the handles of the branches that lead there, or 0. */
struct hook_detour {
    const struct entry_hook *hook;
    size_t if_spent, if_marked;
    uint64_t rest; /* of the function */
};

/* In the order of their pushes, whose first make a `struct hooked_call`. */
static const ZydisRegister KEPT[] = {ZYDIS_REGISTER_R9,  ZYDIS_REGISTER_R8,  ZYDIS_REGISTER_RCX,
                                     ZYDIS_REGISTER_RDX, ZYDIS_REGISTER_RSI, ZYDIS_REGISTER_RDI,
                                     ZYDIS_REGISTER_RAX, ZYDIS_REGISTER_R10};

static struct argument argument(unsigned number)
{
    return asm_register(KEPT[HOOK_ARGUMENTS - number]);
}

static struct argument through_r11(struct assembler *assembler, uint64_t address, int size)
{
    ASM(assembler, MOV, R11, asm_immediate((int64_t)address));
    return asm_memory(ZYDIS_REGISTER_R11, 0, size);
}

/* Turns %r11 into the number that abi/inprocess/heap_gate.h says, and that into a place in the table. */
static struct argument hashed_place(struct assembler *assembler, uint64_t table, int bits, int shift,
                                    int size)
{
    ASM(assembler, IMUL, R11D, R11D, asm_immediate(HEAP_HASH));
    ASM(assembler, SHR, R11D, asm_immediate(32 - bits));
    if (shift)
        ASM(assembler, SHL, R11D, asm_immediate(shift));
    ASM(assembler, MOV, RAX, asm_immediate((int64_t)table));
    ASM(assembler, ADD, R11, RAX);
    return asm_memory(ZYDIS_REGISTER_R11, 0, size);
}

/* Nearly every call falls through it. */
static void emit_heap_gate(struct assembler *assembler, const struct heap_gate *gate, uint64_t adapter,
                           struct hook_detour *detour)
{
    if (gate->count) {
        ASM(assembler, MOV, R10, argument(gate->size));
        ASM(assembler, IMUL, R10, argument(gate->count));
    }
    if (gate->size) {
        ASM(assembler, MOV, R11, RSP);
        ASM(assembler, SHR, R11, asm_immediate(HEAP_STACK_SHIFT));
        struct argument budget =
            hashed_place(assembler, adapter + gate->budgets, HEAP_BUDGET_BITS, HEAP_BUDGET_SHIFT, WORD);
        ASM(assembler, SUB, budget, gate->count ? R10 : argument(gate->size));
        detour->if_spent = asm_branch(assembler, ZYDIS_MNEMONIC_JBE, asm_here(assembler));
    }
    if (gate->block) {
        ASM(assembler, MOV, R11, argument(gate->block));
        struct argument mark = hashed_place(assembler, adapter + gate->marks, HEAP_MARK_BITS, 0, 1);
        ASM(assembler, CMP, mark, asm_immediate(0));
        detour->if_marked = asm_branch(assembler, ZYDIS_MNEMONIC_JNZ, asm_here(assembler));
    }
    detour->rest = asm_here(assembler);
}

/* The hook may run for long, and leaves a return address into the trampoline on the stack, so it is counted.
 * Returns the handle of its second argument. */
static size_t emit_call(struct assembler *assembler, const struct placement *placement, uint64_t handler,
                        bool keeps_result)
{
    uint64_t count = placement->process + offsetof(struct agent_process, hooks_running);
    asm_emit_locked(assembler, ZYDIS_MNEMONIC_INC, through_r11(assembler, count, WORD));
    ASM(assembler, PUSH, RBP);
    ASM(assembler, MOV, RBP, RSP);
    for (size_t i = 0; i < COUNT_OF(KEPT); i++)
        ASM(assembler, PUSH, asm_register(KEPT[i]));
    ASM(assembler, LEA, argument(1),
        asm_memory(ZYDIS_REGISTER_RBP, -(int64_t)offsetof(struct hooked_call, frame_pointer), WORD));
    size_t rest = asm_address(assembler, ZYDIS_REGISTER_RSI, asm_here(assembler));
    ASM(assembler, MOV, R11, asm_immediate((int64_t)(placement->adapter + handler)));
    ASM(assembler, CALL, R11);
    for (size_t i = COUNT_OF(KEPT); i-- > 0;)
        ASM(assembler, POP, keeps_result && KEPT[i] == ZYDIS_REGISTER_RAX ? R11 : asm_register(KEPT[i]));
    ASM(assembler, POP, RBP);
    asm_emit_locked(assembler, ZYDIS_MNEMONIC_DEC, through_r11(assembler, count, WORD));
    return rest;
}

void entry_hook_emit(struct site_writer *writer, const struct entry_hook *hook)
{
    struct assembler *assembler = writer->assembler;
    const struct placement *placement = writer->placement;
    if (hook->heap.size || hook->heap.block) {
        vector_push(writer->arena, &writer->hook_detours, (struct hook_detour){.hook = hook});
        emit_heap_gate(assembler, &hook->heap, placement->adapter, &vector_last(&writer->hook_detours));
        return;
    }
    size_t if_closed = 0;
    if (hook->gate) {
        ASM(assembler, CMP, through_r11(assembler, placement->adapter + hook->gate, 1), asm_immediate(0));
        if_closed = asm_branch(assembler, ZYDIS_MNEMONIC_JZ, asm_here(assembler));
    }
    size_t rest = emit_call(assembler, placement, hook->handler, false);
    asm_aim(assembler, rest, asm_here(assembler));
    if (if_closed)
        asm_aim(assembler, if_closed, asm_here(assembler));
}

void entry_hook_emit_detours(struct site_writer *writer)
{
    struct assembler *assembler = writer->assembler;
    vector_each(detour, &writer->hook_detours) {
        if (detour->if_spent)
            asm_aim(assembler, detour->if_spent, asm_here(assembler));
        if (detour->if_marked)
            asm_aim(assembler, detour->if_marked, asm_here(assembler));
        asm_aim(assembler, emit_call(assembler, writer->placement, detour->hook->handler, true),
                detour->rest);
        ASM(assembler, TEST, AL, AL);
        asm_branch(assembler, ZYDIS_MNEMONIC_JZ, detour->rest);
        ASM(assembler, MOV, RAX, argument(1));
        asm_emit(assembler, ZYDIS_MNEMONIC_RET, NULL, 0);
    }
    writer->hook_detours.count = 0;
}
