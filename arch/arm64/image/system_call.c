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
    uint64_t number;
    CALL_REGISTER(context->operands[0], registers, FIRST_ARGUMENT_WORD, 64);
    CALL_REGISTER(context->operands[1], registers, 1, 64);
    CALL_REGISTER(context->operands[2], registers, 2, 64);
    CALL_REGISTER(context->operands[3], registers, 3, 64);
    CALL_REGISTER(context->operands[4], registers, 4, 64);
    CALL_REGISTER(context->operands[5], registers, 5, 64);
    CALL_REGISTER(number, registers, NUMBER_WORD, 32);
    return number;
}

HOT void system_call_set_argument(uint64_t *registers, uint64_t number, uint64_t value)
{
    registers[number] = value;
    if (!number)
        registers[FIRST_ARGUMENT_WORD] = value;
}
