/* Setting a thread up to run inject_stub.S. */
#include "arch/arm64/threads/layout.h"

extern const char stub_function_entry[], stub_function_exit[], stub_code_end[];

static uint64_t offset_in_stub(const char *label)
{
    return (uintptr_t)label - (uintptr_t)stub_code;
}

size_t stub_size(void)
{
    return offset_in_stub(stub_code_end);
}

void stub_aim_at_call(struct registers *registers, uint64_t stub, uint64_t frame, const uint64_t *call)
{
    registers_leave_call(registers);
    registers_set_pc(registers, stub);
    registers->words[SAVED_STACK_POINTER] = frame;
    registers->words[SAVED_X8] = call[0];
    for (unsigned i = 0; i < CALL_ARGUMENTS; i++)
        registers_set_call_argument(registers, i, call[1 + i]);
}

void stub_aim_at_function(struct registers *registers, uint64_t stub, uint64_t frame, uint64_t function)
{
    stub_aim_at_call(registers, stub + offset_in_stub(stub_function_entry), frame,
                     (const uint64_t[1 + CALL_ARGUMENTS]){function});
}

void stub_aim_past_function(struct registers *registers, uint64_t stub, uint64_t frame)
{
    stub_aim_at_call(registers, stub + offset_in_stub(stub_function_exit), frame,
                     (const uint64_t[1 + CALL_ARGUMENTS]){0});
}

uint64_t stub_pc_after_call(uint64_t stub)
{
    return stub + INSTRUCTION_BYTES;
}

/* These two are lost if the supervisor dies meanwhile. No C library keeps anything in them across clone(). */
void stub_aim_at_show_memory(struct registers *registers, uint64_t function, uint64_t mask)
{
    registers_leave_call(registers);
    registers->words[SAVED_X16] = mask;
    registers->words[SAVED_X17] = registers_pc(registers);
    registers_set_pc(registers, function);
}
