/* Whether any caller of a function is seen to read its result. */
#include <Zydis/Zydis.h>
#include <string.h>

#include "arch/x86_64/description/parts.h"

enum {
    CALL_OPCODE = 0xe8,
    CALL_LENGTH = 5,
    MOST_INSTRUCTIONS = 64,
};

/* A bit for each of the two registers that a result starts in. */
static unsigned result_bit(ZydisRegister name)
{
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    return (unsigned)(whole == ZYDIS_REGISTER_RAX) | (unsigned)(whole == ZYDIS_REGISTER_ZMM0) << 1;
}

static bool only_clears(const ZydisDecodedInstruction *instruction, const ZydisDecodedOperand *operands)
{
    ZydisMnemonic mnemonic = instruction->mnemonic;
    return (mnemonic == ZYDIS_MNEMONIC_XOR || mnemonic == ZYDIS_MNEMONIC_XORPS ||
            mnemonic == ZYDIS_MNEMONIC_PXOR) &&
           operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
           operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER && operands[0].reg.value == operands[1].reg.value;
}

/* Follows one way from where the call returns, up to the next call. */
static bool reads_result(const struct elf_file *elf, uint64_t address)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    unsigned intact = result_bit(ZYDIS_REGISTER_RAX) | result_bit(ZYDIS_REGISTER_XMM0);
    for (int i = 0; i < MOST_INSTRUCTIONS; i++) {
        ZydisDecodedInstruction instruction;
        ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT] = {0};
        size_t available;
        const uint8_t *bytes = elf_file_bytes_at(elf, address, &available);
        if (!bytes || ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, bytes, available, &instruction, operands)))
            return false;
        unsigned read = 0;
        unsigned written = 0;
        for (const ZydisDecodedOperand *operand = operands; operand < operands + instruction.operand_count;
             operand++) {
            unsigned bit = operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? result_bit(operand->reg.value) : 0;
            if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
                read |= result_bit(operand->mem.base) | result_bit(operand->mem.index);
            read |= operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ ? bit : 0;
            written |= operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE ? bit : 0;
        }
        if (read & intact && instruction.mnemonic != ZYDIS_MNEMONIC_NOP &&
            !only_clears(&instruction, operands))
            return true;
        intact &= ~written;
        address += instruction.length;
        if (instruction.mnemonic == ZYDIS_MNEMONIC_JMP && instruction.raw.imm[0].is_relative)
            address += (uint64_t)instruction.raw.imm[0].value.s;
        else if (instruction.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE &&
                 instruction.meta.category != ZYDIS_CATEGORY_COND_BR)
            return false;
    }
    return false;
}

bool x86_64_result_is_read(const struct elf_file *elf, uint64_t entry)
{
    const GElf_Phdr *segment = elf_file_segment_at(elf, entry);
    if (!segment || segment->p_filesz < CALL_LENGTH)
        return false;
    const uint8_t *start = elf->bytes + segment->p_offset;
    const uint8_t *end = start + segment->p_filesz - CALL_LENGTH;
    for (const uint8_t *call = start; (call = memchr(call, CALL_OPCODE, (size_t)(end - call))); call++) {
        int32_t distance;
        memcpy(&distance, call + 1, sizeof distance);
        uint64_t after = segment->p_vaddr + (uint64_t)(call - start) + CALL_LENGTH;
        if (after + (uint64_t)(int64_t)distance == entry && reads_result(elf, after))
            return true;
    }
    return false;
}
