/* After the first hit of a uprobe on a five-byte nop, Linux replaces the nop with a call. That overwrites the
 * red zone, where a function may keep its variables. */
#include "arch/patch/uprobe_place.h"

#include "arch/x86_64/patch/flow.h"

enum {
    CALL_BYTES = 5,
    BREAKPOINT_OPCODE = 0xcc,
    OLD_SEGMENT_PREFIXES = 0x26, /* es, cs, ss and ds */
    OLD_SEGMENT_MASK = 0xe7,
};

const char UPROBE_HARM_RELEASE[] = "6.18";
const char UPROBE_HARM[] = "it is a five-byte nop that branches lead to or around, and this kernel would "
                           "make a call of it that overwrites the stack";

static bool is_long_nop(const struct instruction *instruction)
{
    return instruction->mnemonic == ZYDIS_MNEMONIC_NOP && instruction->length == CALL_BYTES;
}

bool uprobe_place_is_unsafe(const struct elf_file *file, uint64_t address)
{
    struct instruction instruction;
    return flow_read(file, address, &instruction) && is_long_nop(&instruction);
}

/* It refuses some prefixes and privileged instructions, and older releases take AVX's for those. */
unsigned uprobe_place_doubt(const struct elf_file *file, uint64_t address)
{
    size_t available;
    const uint8_t *bytes = elf_file_bytes_at(file, address, &available);
    ZydisDecodedInstruction decoded;
    if (!bytes || !flow_decode(bytes, available, &decoded))
        return 1;
    if (decoded.attributes & ZYDIS_ATTRIB_HAS_LOCK)
        return UPROBE_SURELY_REFUSED;
    bool is_doubtful = decoded.encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY ||
                       decoded.meta.category == ZYDIS_CATEGORY_INTERRUPT ||
                       decoded.attributes & ZYDIS_ATTRIB_IS_PRIVILEGED;
    for (size_t i = 0; i < decoded.raw.prefix_count; i++)
        is_doubtful |= (decoded.raw.prefixes[i].value & OLD_SEGMENT_MASK) == OLD_SEGMENT_PREFIXES;
    return is_doubtful ? 1U + decoded.mnemonic : 0;
}

bool uprobe_place_is_breakpoint(uint8_t byte)
{
    return byte == BREAKPOINT_OPCODE;
}

static bool note_effects(const struct instruction *instruction, struct uprobe_place *place)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (!ZYAN_SUCCESS(
            ZydisDecoderDecodeFull(&decoder, instruction->bytes, instruction->length, &decoded, operands)))
        return false;
    for (const ZydisDecodedOperand *operand = operands; operand < operands + decoded.operand_count;
         operand++) {
        if (!(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
            continue;
        place->has_stale_memory |= operand->type == ZYDIS_OPERAND_TYPE_MEMORY;
        ZydisRegister whole =
            operand->type == ZYDIS_OPERAND_TYPE_REGISTER
                ? ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value)
                : ZYDIS_REGISTER_NONE;
        if (whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15)
            place->stale_registers |= UINT64_C(1) << (whole - ZYDIS_REGISTER_RAX);
    }
    return true;
}

static bool choose(const struct function_flow *function, const struct instruction *site,
                   struct uprobe_place *place)
{
    const struct instruction *first = function->instructions.items;
    for (const struct instruction *next = site + 1;
         next < first + function->instructions.count && next->entry == ENTRY_NONE; next++) {
        *place = (struct uprobe_place){.address = next->address};
        if (!is_long_nop(next))
            return true;
    }
    /* What follows is the head of a loop, as a rule, and the nop aligns it. */
    for (const struct instruction *at = site; at > first && at->entry == ENTRY_NONE; at--) {
        *place = (struct uprobe_place){.address = at[-1].address};
        if (!is_long_nop(at - 1))
            return (at[-1].kind == INSTRUCTION_PLAIN || at[-1].kind == INSTRUCTION_PADDING) &&
                   note_effects(at - 1, place);
    }
    return false;
}

bool uprobe_place_find(const struct elf_file *file, uint64_t address, struct uprobe_place *place)
{
    struct arena arena = {0};
    struct function_flow *function = flow_of_function(&arena, &(struct flow_reader){.file = file}, address);
    const struct instruction *site = function ? flow_instruction_at(function, address) : NULL;
    bool found = site && choose(function, site, place);
    arena_free(&arena);
    return found;
}
