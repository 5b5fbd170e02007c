#include "arch/patch/fault.h"

#include "arch/arm64/patch/assembler.h"
#include "arch/core.h"

static struct instruction instruction_in(const struct faulting_code *code, const struct registers *registers,
                                         size_t number)
{
    uint32_t word;
    memcpy(&word, code->bytes + number * sizeof word, sizeof word);
    return instruction_decode(registers_pc(registers) + number * sizeof word, word);
}

/* The load is followed by an `adr` into no register, whose operand is where to go if it faults. */
bool fault_fail_load(const struct faulting_code *code, struct registers *registers)
{
    struct instruction next = instruction_in(code, registers, 1);
    if (next.kind != INSTRUCTION_ADDRESS || bits_of(next.word, 0, 5) != ZERO)
        return false;
    registers_set_pc(registers, next.target);
    return true;
}

/* The look goes through nothing of the program's. */
bool fault_miss_block(const struct faulting_code *code, struct registers *registers)
{
    (void)code, (void)registers;
    return false;
}

/* From Linux 6.12 on, PR_SET_TSC can forbid a process to read cntvct_el0 and cntvctss_el0. */
bool fault_emulate_clock(const struct faulting_code *code, struct registers *registers)
{
    uint32_t word = instruction_in(code, registers, 0).word;
    uint32_t to = bits_of(word, 0, 5);
    if ((word - to != 0xd53be040 && word - to != 0xd53be0c0) || to == ZERO)
        return false;
    registers->words[to] = cpu_ticks();
    registers_set_pc(registers, registers_pc(registers) + INSTRUCTION_BYTES);
    return true;
}
