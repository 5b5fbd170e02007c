/* Whether code will read the status flags that it finds. Saving them takes a fifth of a short hit's time. */
#include "arch/x86_64/patch/flow.h"

enum {
    LONGEST_SEARCH = 40, /* instructions */
};

/* Others leave some flags alone, or all of them when a count is 0. */
static bool overwrites_all_flags(ZydisMnemonic mnemonic)
{
    switch (mnemonic) {
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_CMP:
    case ZYDIS_MNEMONIC_NEG:
    case ZYDIS_MNEMONIC_TEST:
    case ZYDIS_MNEMONIC_AND:
    case ZYDIS_MNEMONIC_OR:
    case ZYDIS_MNEMONIC_XOR:
        return true;
    default:
        return false;
    }
}

bool flags_are_dead(const struct flow_reader *reader, uint64_t address)
{
    struct instruction instruction;
    for (int i = 0; i < LONGEST_SEARCH && reader_read(reader, address, &instruction, &(uint64_t){0}); i++) {
        if (overwrites_all_flags(instruction.mnemonic))
            return true;
        if (instruction.tests_flags)
            return false;
        if (instruction.kind == INSTRUCTION_PLAIN || instruction.kind == INSTRUCTION_PADDING)
            address += instruction.length;
        else if (instruction.kind == INSTRUCTION_JUMP ||
                 (instruction.kind == INSTRUCTION_CALL && !instruction.operand_byte))
            address = instruction.target;
        else
            return false;
    }
    return false;
}
