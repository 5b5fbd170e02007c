/* Following each byte of the arguments through a function's first instructions, to where it is stored. Any
 * instruction that is not a plain copy makes what it writes unknown. */
#include <Zydis/Zydis.h>

#include "arch/description/tracking.h"
#include "arch/x86_64/description/parts.h"

enum {
    WORD = 8,
    VECTOR_ARGUMENTS = 8,
};

struct state {
    struct contents general[REGISTER_COUNT], vectors[REGISTER_COUNT];
    struct tracking stack;
};

/* Negative for any other. */
static int general_number(ZydisRegister name)
{
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    return ZydisRegisterGetClass(whole) == ZYDIS_REGCLASS_GPR64 ? ZydisRegisterGetId(whole) : -1;
}

static struct contents *register_contents(struct state *state, ZydisRegister name)
{
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    if (general_number(name) >= 0)
        return &state->general[general_number(name)];
    bool is_vector =
        ZydisRegisterGetClass(whole) == ZYDIS_REGCLASS_ZMM && ZydisRegisterGetId(whole) < REGISTER_COUNT;
    return is_vector ? &state->vectors[ZydisRegisterGetId(whole)] : NULL;
}

static bool is_high_byte(ZydisRegister name)
{
    return name >= ZYDIS_REGISTER_AH && name <= ZYDIS_REGISTER_BH;
}

static bool stack_offset(const struct state *state, const ZydisDecodedOperand *operand, int64_t *offset)
{
    int base = operand->type == ZYDIS_OPERAND_TYPE_MEMORY && !operand->mem.index
                   ? general_number(operand->mem.base)
                   : -1;
    if (base < 0 || !state->stack.is_address[base])
        return false;
    *offset = state->stack.addresses[base] + operand->mem.disp.value;
    return true;
}

static struct contents load(struct state *state, const ZydisDecodedOperand *operand)
{
    int64_t offset;
    if (stack_offset(state, operand, &offset))
        return tracking_load(&state->stack, offset, operand->size / 8U);
    const struct contents *source =
        operand->type == ZYDIS_OPERAND_TYPE_REGISTER && !is_high_byte(operand->reg.value)
            ? register_contents(state, operand->reg.value)
            : NULL;
    return source ? contents_cut(*source, operand->size / 8U) : contents_unknown();
}

static void store(struct state *state, const ZydisDecodedOperand *operand, struct contents contents)
{
    int64_t offset;
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
        struct contents *place = register_contents(state, operand->reg.value);
        if (place)
            *place = is_high_byte(operand->reg.value) ? contents_unknown() : contents;
        if (general_number(operand->reg.value) >= 0)
            state->stack.is_address[general_number(operand->reg.value)] = false;
    } else if (stack_offset(state, operand, &offset)) {
        tracking_store(&state->stack, offset, operand->size / 8U, contents);
    }
}

static bool is_copy(const ZydisDecodedInstruction *instruction)
{
    static const ZydisMnemonic COPIES[] = {
        ZYDIS_MNEMONIC_MOV,    ZYDIS_MNEMONIC_MOVZX,  ZYDIS_MNEMONIC_MOVSX,   ZYDIS_MNEMONIC_MOVSXD,
        ZYDIS_MNEMONIC_MOVD,   ZYDIS_MNEMONIC_MOVQ,   ZYDIS_MNEMONIC_MOVSS,   ZYDIS_MNEMONIC_MOVSD,
        ZYDIS_MNEMONIC_MOVAPS, ZYDIS_MNEMONIC_MOVUPS, ZYDIS_MNEMONIC_MOVDQA,  ZYDIS_MNEMONIC_MOVDQU,
        ZYDIS_MNEMONIC_VMOVSS, ZYDIS_MNEMONIC_VMOVSD, ZYDIS_MNEMONIC_VMOVAPS, ZYDIS_MNEMONIC_VMOVUPS};
    for (size_t i = 0; i < COUNT_OF(COPIES); i++)
        if (instruction->mnemonic == COPIES[i])
            return instruction->operand_count_visible == 2;
    return false;
}

/* Returns whether the instruction only moves a pointer into the stack, as those that make a frame do. */
static bool move_address(struct state *state, const ZydisDecodedInstruction *instruction,
                         const ZydisDecodedOperand *operands)
{
    int into = operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER && operands[0].size == 64
                   ? general_number(operands[0].reg.value)
                   : -1;
    int from = operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER ? general_number(operands[1].reg.value) : -1;
    int64_t address;
    if (into < 0)
        return false;
    if (instruction->mnemonic == ZYDIS_MNEMONIC_SUB && operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
        state->stack.is_address[into])
        address = state->stack.addresses[into] - operands[1].imm.value.s;
    else if (instruction->mnemonic == ZYDIS_MNEMONIC_MOV && from >= 0 && state->stack.is_address[from])
        address = state->stack.addresses[from];
    else if (instruction->mnemonic != ZYDIS_MNEMONIC_LEA || !stack_offset(state, &operands[1], &address))
        return false;
    state->general[into] = contents_unknown();
    state->stack.is_address[into] = true;
    state->stack.addresses[into] = address;
    return true;
}

static void run(struct state *state, const ZydisDecodedInstruction *instruction,
                const ZydisDecodedOperand *operands)
{
    /* A bool is masked before it is stored. */
    bool keeps_bool = instruction->mnemonic == ZYDIS_MNEMONIC_AND && operands[0].size == 8 &&
                      operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE && operands[1].imm.value.u == 1;
    if (instruction->mnemonic == ZYDIS_MNEMONIC_PUSH) {
        state->stack.addresses[REGISTER_RSP] -= WORD;
    } else if (move_address(state, instruction, operands) || keeps_bool) {
        return;
    } else if (is_copy(instruction)) {
        store(state, &operands[0], contents_cut(load(state, &operands[1]), operands[0].size / 8U));
    } else {
        for (size_t i = 0; i < instruction->operand_count; i++)
            if (operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
                store(state, &operands[i], contents_unknown());
    }
}

static void start(struct state *state)
{
    static const struct {
        ZydisRegister name;
        int dwarf_number;
    } ARGUMENTS[] = {{ZYDIS_REGISTER_RDI, DWARF_RDI}, {ZYDIS_REGISTER_RSI, DWARF_RSI},
                     {ZYDIS_REGISTER_RDX, DWARF_RDX}, {ZYDIS_REGISTER_RCX, DWARF_RCX},
                     {ZYDIS_REGISTER_R8, DWARF_R8},   {ZYDIS_REGISTER_R9, DWARF_R9}};
    for (int i = 0; i < REGISTER_COUNT; i++) {
        state->general[i] = contents_unknown();
        state->vectors[i] = i < VECTOR_ARGUMENTS ? contents_of(DWARF_XMM0 + i) : contents_unknown();
    }
    for (size_t i = 0; i < COUNT_OF(ARGUMENTS); i++)
        state->general[general_number(ARGUMENTS[i].name)] = contents_of(ARGUMENTS[i].dwarf_number);
}

struct prologue x86_64_read_prologue(struct arena *arena, const struct elf_file *elf, uint64_t entry,
                                     uint64_t end)
{
    struct state state = {
        .stack = tracking_start(arena, elf->arch, REGISTER_RSP, general_number(ZYDIS_REGISTER_RBP))};
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    start(&state);
    uint64_t address = entry;
    for (int i = 0; i < LONGEST_PROLOGUE; i++) {
        ZydisDecodedInstruction instruction;
        ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT] = {0};
        size_t available;
        const uint8_t *bytes = elf_file_bytes_at(elf, address, &available);
        if (address == end)
            tracking_note_frame(&state.stack);
        if (!bytes ||
            ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, bytes, available, &instruction, operands)) ||
            instruction.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE)
            break;
        run(&state, &instruction, operands);
        address += instruction.length;
    }
    return tracking_finish(&state.stack, address < end);
}
