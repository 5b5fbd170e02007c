#include "arch/x86_64/patch/liveness.h"

#include "arch/x86_64/patch/flow.h"

enum {
    STATUS_FLAGS = ZYDIS_CPUFLAG_CF | ZYDIS_CPUFLAG_PF | ZYDIS_CPUFLAG_AF | ZYDIS_CPUFLAG_ZF |
                   ZYDIS_CPUFLAG_SF | ZYDIS_CPUFLAG_OF,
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

bool flags_are_dead(const struct elf_file *file, uint64_t address)
{
    struct instruction instruction;
    ZydisDecodedInstruction decoded;
    for (int i = 0; i < LONGEST_SEARCH && flow_read(file, address, &instruction) &&
                    flow_decode(instruction.bytes, instruction.length, &decoded);
         i++) {
        if (overwrites_all_flags(instruction.mnemonic))
            return true;
        if (decoded.cpu_flags && decoded.cpu_flags->tested & STATUS_FLAGS)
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
