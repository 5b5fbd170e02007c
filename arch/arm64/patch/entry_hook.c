/* At the entry to a function that other files may call, the flags and x9 to x17 are free. */
#include "abi/inprocess/agent.h"
#include "arch/arm64/patch/site_code.h"

/* In the order in which they lie on the stack, where the last eight make a `struct hooked_call`. */
static const int KEPT[] = {X8, X9, 6, 7, 0, 1, 2, 3, 4, 5, X29, X30};

enum {
    FRAME_BYTES = COUNT_OF(KEPT) * WORD,
    CALL_PLACE = FRAME_BYTES - sizeof(struct hooked_call),
};

/* Turns x16 into the number that abi/inprocess/heap_gate.h says, and that into a place in the table. */
static void hash_to_place(struct site_writer *writer, uint64_t table, unsigned bits, unsigned shift)
{
    struct assembler *assembler = writer->assembler;
    site_code_load(writer, X17, HEAP_HASH);
    asm_multiply(assembler, X16, X16, X17);
    asm_extract(assembler, X16, X16, 32 - bits, bits, false);
    site_code_load(writer, X17, writer->placement->adapter + table);
    asm_operate(assembler, OP_ADD, X16, X17, X16, shift);
}

/* Nearly every call takes the jump whose handle this gives. The others fall through. */
static size_t emit_heap_gate(struct site_writer *writer, const struct heap_gate *gate)
{
    struct assembler *assembler = writer->assembler;
    size_t if_spent = 0;
    if (gate->count)
        asm_multiply(assembler, X9, (int)gate->size - 1, (int)gate->count - 1);
    if (gate->size) {
        /* The hook goes by the address of its `return_address`. */
        asm_add_number(assembler, X16, SP, -WORD);
        asm_extract(assembler, X16, X16, HEAP_STACK_SHIFT, 32, false);
        hash_to_place(writer, gate->budgets, HEAP_BUDGET_BITS, HEAP_BUDGET_SHIFT);
        asm_load(assembler, X17, X16, 0, WORD, false);
        asm_operate(assembler, OP_SUBTRACT_SETTING_FLAGS, X17, X17, gate->count ? X9 : (int)gate->size - 1,
                    0);
        asm_store(assembler, X17, X16, 0, WORD);
        if_spent = asm_jump_if(assembler, IF_LOWER_OR_SAME);
    }
    if (gate->block) {
        asm_move(assembler, X16, (int)gate->block - 1);
        hash_to_place(writer, gate->marks, HEAP_MARK_BITS, 0);
        asm_load(assembler, X16, X16, 0, 1, false);
    }
    size_t past = gate->block ? asm_jump_if_zero(assembler, X16) : asm_jump(assembler);
    if (if_spent)
        asm_aim_here(assembler, if_spent);
    return past;
}

static void count_hook(struct site_writer *writer, int64_t change)
{
    site_code_load(writer, X9, writer->placement->process + offsetof(struct agent_process, hooks_running));
    asm_add_atomically(writer->assembler, X9, change);
}

/* The hook may run for long, and leaves a return address into the trampoline on the stack, so it is counted.
 * Its result is left in x10. Returns the handle of its second argument. */
static size_t emit_call(struct site_writer *writer, uint64_t handler)
{
    struct assembler *assembler = writer->assembler;
    asm_push_pair(assembler, KEPT[0], KEPT[1], FRAME_BYTES);
    for (int64_t i = 2; i < (int64_t)COUNT_OF(KEPT); i += 2)
        asm_store_pair(assembler, KEPT[i], KEPT[i + 1], SP, i * WORD);
    count_hook(writer, 1);
    asm_add_number(assembler, X29, SP, CALL_PLACE + offsetof(struct hooked_call, frame_pointer));
    asm_add_number(assembler, X0, SP, CALL_PLACE);
    size_t rest = asm_address(assembler, X1);
    site_code_load(writer, X16, writer->placement->adapter + handler);
    asm_call(assembler, X16);
    asm_move(assembler, X10, X0);
    count_hook(writer, -1);
    for (int64_t i = 2; i < (int64_t)COUNT_OF(KEPT); i += 2)
        asm_load_pair(assembler, KEPT[i], KEPT[i + 1], SP, i * WORD);
    asm_pop_pair(assembler, KEPT[0], KEPT[1], FRAME_BYTES);
    return rest;
}

void entry_hook_emit(struct site_writer *writer, const struct entry_hook *hook)
{
    struct assembler *assembler = writer->assembler;
    bool may_answer = hook->heap.size || hook->heap.block;
    size_t past = 0;
    if (may_answer) {
        past = emit_heap_gate(writer, &hook->heap);
    } else if (hook->gate) {
        site_code_load(writer, X16, writer->placement->adapter + hook->gate);
        asm_load(assembler, X16, X16, 0, 1, false);
        past = asm_jump_if_zero(assembler, X16);
    }
    size_t rest = emit_call(writer, hook->handler);
    if (may_answer) {
        size_t if_unanswered = asm_jump_if_bit(assembler, X10, 0, false);
        asm_return(assembler, X30);
        asm_aim_here(assembler, if_unanswered);
    }
    asm_aim_here(assembler, rest);
    if (past)
        asm_aim_here(assembler, past);
}
