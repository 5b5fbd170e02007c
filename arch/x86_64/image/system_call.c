#include "runtime/core/context/call_registers.h"

HOT uint64_t system_call_read(struct context *context, uint64_t address)
{
    uint64_t registers = platform_call_registers(address);
    uint64_t number;
    CALL_REGISTER(context->operands[0], registers, SAVED_RDI, 64);
    CALL_REGISTER(context->operands[1], registers, SAVED_RSI, 64);
    CALL_REGISTER(context->operands[2], registers, SAVED_RDX, 64);
    CALL_REGISTER(context->operands[3], registers, SAVED_R10, 64);
    CALL_REGISTER(context->operands[4], registers, SAVED_R8, 64);
    CALL_REGISTER(context->operands[5], registers, SAVED_R9, 64);
    CALL_REGISTER(number, registers, SAVED_ORIG_RAX, 64);
    return number;
}

HOT void system_call_set_argument(uint64_t *registers, uint64_t number, uint64_t value)
{
    registers[number == 3 ? SAVED_R10 : SAVED_ARGUMENT(number)] = value;
}
