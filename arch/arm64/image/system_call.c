#include "runtime/core/core.h"

/* In struct pt_regs, after the saved registers. The result overwrites x0, so the first argument is kept
 * apart. The number has 32 bits. */
enum {
    FIRST_ARGUMENT_WORD = SAVED_WORDS,
    LATER_ARGUMENTS = 5,
};

HOT bool system_call_read(struct context *context, uint64_t registers, uint64_t *number)
{
    uint64_t *operands = context->operands;
    if (!platform_read(context, SPACE_KERNEL, operands, registers + FIRST_ARGUMENT_WORD * sizeof *operands,
                       2 * sizeof *operands))
        return false;
    *number = (uint32_t)operands[1];
    return platform_read(context, SPACE_KERNEL, operands + 1, registers + sizeof *operands,
                         LATER_ARGUMENTS * sizeof *operands);
}

HOT void system_call_set_argument(uint64_t *registers, uint64_t number, uint64_t value)
{
    registers[number] = value;
    if (!number)
        registers[FIRST_ARGUMENT_WORD] = value;
}
