#include "runtime/core/context/call_registers.h"

HOT uint64_t system_call_read(struct context *context, uint64_t address)
{
    uint64_t registers = platform_call_registers(address);
    context->operands[0] = platform_call_word(registers, SAVED_RDI, 64);
    context->operands[1] = platform_call_word(registers, SAVED_RSI, 64);
    context->operands[2] = platform_call_word(registers, SAVED_RDX, 64);
    context->operands[3] = platform_call_word(registers, SAVED_R10, 64);
    context->operands[4] = platform_call_word(registers, SAVED_R8, 64);
    context->operands[5] = platform_call_word(registers, SAVED_R9, 64);
    return platform_call_word(registers, SAVED_ORIG_RAX, 64);
}

HOT void system_call_set_argument(uint64_t *registers, uint64_t number, uint64_t value)
{
    registers[number == 3 ? SAVED_R10 : SAVED_ARGUMENT(number)] = value;
}
