#include "runtime/core/core.h"

/* The words from %r10 to the call's number take one read, into the operands, with %r10 in its final place. */
#define SAVED(name) operands[3 + SAVED_##name - SAVED_R10]

HOT bool system_call_read(struct context *context, uint64_t registers, uint64_t *number)
{
    uint64_t *operands = context->operands;
    if (!platform_read(context, SPACE_KERNEL, &SAVED(R10), registers + SAVED_R10 * sizeof *operands,
                       (SAVED_ORIG_RAX + 1 - SAVED_R10) * sizeof *operands))
        return false;
    uint64_t fifth = SAVED(R8);
    *number = SAVED(ORIG_RAX);
    operands[0] = SAVED(RDI);
    operands[1] = SAVED(RSI);
    operands[2] = SAVED(RDX);
    operands[5] = SAVED(R9);
    operands[4] = fifth;
    return true;
}

HOT void system_call_set_argument(uint64_t *registers, uint64_t number, uint64_t value)
{
    registers[number == 3 ? SAVED_R10 : SAVED_ARGUMENT(number)] = value;
}
