/* Following each byte of the arguments through a function's first instructions, to where it is stored. Any
 * instruction that is not a plain copy makes what it writes unknown. */
#include <Zydis/Zydis.h>

#include "arch/x86_64/description/parts.h"

enum {
    WORD = 8,
    VECTOR_BYTES = 16,
    VECTOR_ARGUMENTS = 8,
    MOST_INSTRUCTIONS = 500,
};

/* The `offset` of a byte is not used here. */
struct contents {
    struct spilled_byte bytes[VECTOR_BYTES];
};

struct state {
    struct arena *arena;
    struct contents general[REGISTER_COUNT], vectors[REGISTER_COUNT];
    /* The registers that point into the stack, and where */
    bool is_address[REGISTER_COUNT];
    int64_t addresses[REGISTER_COUNT];
    struct prologue found;
};

static struct contents from_place(int place, uint64_t known)
{
    struct contents contents;
    for (uint64_t i = 0; i < VECTOR_BYTES; i++)
        contents.bytes[i] = (struct spilled_byte){0, i < known ? place : PASSED_NOWHERE, i};
    return contents;
}

static struct contents unknown(void)
{
    return from_place(PASSED_NOWHERE, 0);
}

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
    if (base < 0 || !state->is_address[base])
        return false;
    *offset = state->addresses[base] + operand->mem.disp.value;
    return true;
}

static struct spilled_byte stack_byte(const struct state *state, int64_t offset)
{
    for (size_t i = state->found.bytes.count; i-- > 0;)
        if (state->found.bytes.items[i].offset == offset)
            return state->found.bytes.items[i];
    return (struct spilled_byte){0, offset >= WORD ? PASSED_ON_STACK : PASSED_NOWHERE, (uint64_t)offset};
}

static struct contents load(struct state *state, const ZydisDecodedOperand *operand)
{
    struct contents contents = unknown();
    int64_t offset = 0;
    bool is_on_stack = stack_offset(state, operand, &offset);
    const struct contents *source =
        operand->type == ZYDIS_OPERAND_TYPE_REGISTER && !is_high_byte(operand->reg.value)
            ? register_contents(state, operand->reg.value)
            : NULL;
    for (int i = 0; (source || is_on_stack) && i < operand->size / 8 && i < VECTOR_BYTES; i++)
        contents.bytes[i] = source ? source->bytes[i] : stack_byte(state, offset + i);
    return contents;
}

static void store(struct state *state, const ZydisDecodedOperand *operand, struct contents contents)
{
    int64_t offset;
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
        struct contents *place = register_contents(state, operand->reg.value);
        if (place)
            *place = is_high_byte(operand->reg.value) ? unknown() : contents;
        if (general_number(operand->reg.value) >= 0)
            state->is_address[general_number(operand->reg.value)] = false;
    } else if (stack_offset(state, operand, &offset)) {
        for (int i = 0; i < operand->size / 8; i++) {
            struct spilled_byte byte = i < VECTOR_BYTES ? contents.bytes[i] : unknown().bytes[0];
            vector_push(state->arena, &state->found.bytes,
                        (struct spilled_byte){offset + i, byte.place, byte.from});
        }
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
        state->is_address[into])
        address = state->addresses[into] - operands[1].imm.value.s;
    else if (instruction->mnemonic == ZYDIS_MNEMONIC_MOV && from >= 0 && state->is_address[from])
        address = state->addresses[from];
    else if (instruction->mnemonic != ZYDIS_MNEMONIC_LEA || !stack_offset(state, &operands[1], &address))
        return false;
    state->general[into] = unknown();
    state->is_address[into] = true;
    state->addresses[into] = address;
    return true;
}

static void run(struct state *state, const ZydisDecodedInstruction *instruction,
                const ZydisDecodedOperand *operands)
{
    /* A bool is masked before it is stored. */
    bool keeps_bool = instruction->mnemonic == ZYDIS_MNEMONIC_AND && operands[0].size == 8 &&
                      operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE && operands[1].imm.value.u == 1;
    if (instruction->mnemonic == ZYDIS_MNEMONIC_PUSH) {
        state->addresses[REGISTER_RSP] -= WORD;
    } else if (move_address(state, instruction, operands) || keeps_bool) {
        return;
    } else if (is_copy(instruction)) {
        struct contents contents = load(state, &operands[1]);
        for (int i = operands[0].size / 8; i < VECTOR_BYTES; i++)
            contents.bytes[i].place = PASSED_NOWHERE;
        store(state, &operands[0], contents);
    } else {
        for (size_t i = 0; i < instruction->operand_count; i++)
            if (operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
                store(state, &operands[i], unknown());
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
        state->general[i] = unknown();
        state->vectors[i] = from_place(DWARF_XMM0 + i, i < VECTOR_ARGUMENTS ? WORD : 0);
    }
    for (size_t i = 0; i < COUNT_OF(ARGUMENTS); i++)
        state->general[general_number(ARGUMENTS[i].name)] = from_place(ARGUMENTS[i].dwarf_number, WORD);
    state->is_address[REGISTER_RSP] = true;
}

static void note_frame(struct state *state)
{
    int frame_pointer = general_number(ZYDIS_REGISTER_RBP);
    state->found.is_complete = state->is_address[REGISTER_RSP];
    state->found.sp = state->addresses[REGISTER_RSP];
    state->found.has_frame_pointer = state->is_address[frame_pointer];
    state->found.frame_pointer = state->addresses[frame_pointer];
}

static bool has_stored_argument(const struct state *state)
{
    vector_each(byte, &state->found.bytes)
        if (byte->place != PASSED_NOWHERE)
            return true;
    return false;
}

struct prologue x86_64_read_prologue(struct arena *arena, const struct elf_file *elf, uint64_t entry,
                                     uint64_t end)
{
    struct state state = {.arena = arena};
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    start(&state);
    uint64_t address = entry;
    for (int i = 0; i < MOST_INSTRUCTIONS; i++) {
        ZydisDecodedInstruction instruction;
        ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT] = {0};
        size_t available;
        const uint8_t *bytes = elf_file_bytes_at(elf, address, &available);
        if (address == end)
            note_frame(&state);
        if (!bytes ||
            ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, bytes, available, &instruction, operands)) ||
            instruction.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE)
            break;
        run(&state, &instruction, operands);
        address += instruction.length;
    }
    /* The line table can put the end behind a loop. No argument is stored before there is a frame. */
    if (address < end && has_stored_argument(&state))
        note_frame(&state);
    return state.found;
}
