/* Whether any caller of a function is seen to read its result. */
#include "arch/arm64/description/effects.h"
#include "arch/arm64/description/parts.h"

enum {
    MOST_INSTRUCTIONS = 64
};

/* Follows one way from where the call returns, up to the next call. */
static bool reads_result(const struct elf_file *elf, uint64_t address)
{
    uint64_t intact = register_bit(SAVED_X0) | register_bit(FIRST_VECTOR);
    struct instruction step;
    for (int i = 0; i < MOST_INSTRUCTIONS && instruction_read(elf, address, &step); i++) {
        struct effects effects = effects_of(&step);
        if (effects.read & intact)
            return true;
        intact &= ~effects.written;
        if (step.kind != INSTRUCTION_JUMP && !instruction_goes_on(&step))
            return false;
        address = step.kind == INSTRUCTION_JUMP ? step.target : address + INSTRUCTION_BYTES;
    }
    return false;
}

bool arm64_result_is_read(const struct elf_file *elf, uint64_t entry)
{
    const GElf_Phdr *segment = elf_file_segment_at(elf, entry);
    for (uint64_t at = 0; segment && at + INSTRUCTION_BYTES <= segment->p_filesz; at += INSTRUCTION_BYTES) {
        uint32_t word;
        memcpy(&word, elf->bytes + segment->p_offset + at, sizeof word);
        struct instruction step = instruction_decode(segment->p_vaddr + at, word);
        if (step.kind == INSTRUCTION_CALL && step.target == entry &&
            reads_result(elf, step.address + INSTRUCTION_BYTES))
            return true;
    }
    return false;
}
