#include "runtime/core/context/call_registers.h"

/* In struct pt_regs, after the saved registers. The result overwrites x0, so the first argument is kept
 * apart. The number has 32 bits. */
enum {
    FIRST_ARGUMENT_WORD = SAVED_WORDS,
    NUMBER_WORD,
};

HOT uint64_t system_call_read(struct context *context, uint64_t address)
{
    uint64_t registers = platform_call_registers(address);
    context->operands[0] = platform_call_word(registers, FIRST_ARGUMENT_WORD, 64);
    context->operands[1] = platform_call_word(registers, 1, 64);
    context->operands[2] = platform_call_word(registers, 2, 64);
    context->operands[3] = platform_call_word(registers, 3, 64);
    context->operands[4] = platform_call_word(registers, 4, 64);
    context->operands[5] = platform_call_word(registers, 5, 64);
    return platform_call_word(registers, NUMBER_WORD, 32);
}

HOT void system_call_set_argument(uint64_t *registers, uint64_t number, uint64_t value)
{
    registers[number] = value;
    if (!number)
        registers[FIRST_ARGUMENT_WORD] = value;
}
