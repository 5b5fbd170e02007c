/* Reading a function's instructions, for debuginfo/code/exits.h. */
#include <Zydis/Zydis.h>
#include <inttypes.h>
#include <string.h>

#include "arch/x86_64/description/parts.h"

struct reader {
    const struct elf_file *elf;
    uint64_t address, next, end;
    ZydisDecoderContext context;
    ZydisDecodedInstruction instruction;
};

static ZydisDecoder new_decoder(void)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return decoder;
}

/* False at the end, and at what is no instruction. */
static bool advance(struct reader *reader)
{
    ZydisDecoder decoder = new_decoder();
    size_t available;
    const uint8_t *bytes = elf_file_bytes_at(reader->elf, reader->next, &available);
    if (reader->next >= reader->end || !bytes ||
        ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, &reader->context, bytes, available,
                                                  &reader->instruction)))
        return false;
    reader->address = reader->next;
    reader->next += reader->instruction.length;
    return true;
}

static ZydisDecodedOperand operand_of(const struct reader *reader, size_t index)
{
    ZydisDecoder decoder = new_decoder();
    ZydisDecodedOperand operands[2] = {0};
    if (index < reader->instruction.operand_count)
        ZydisDecoderDecodeOperands(&decoder, &reader->context, &reader->instruction, operands,
                                   (ZyanU8)(index + 1));
    return operands[index];
}

/* What an operand such as 0x10(%rip) refers to, or 0. */
static uint64_t referent(const struct reader *reader, size_t index)
{
    ZydisDecodedOperand operand = operand_of(reader, index);
    return operand.type == ZYDIS_OPERAND_TYPE_MEMORY && operand.mem.base == ZYDIS_REGISTER_RIP
               ? reader->next + (uint64_t)operand.mem.disp.value
               : 0;
}

static const char *describe_target(struct arena *arena, const struct reader *reader)
{
    ZydisDecodedOperand operand = operand_of(reader, 0);
    if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER)
        return arena_printf(arena, "8@%%%s", ZydisRegisterGetString(operand.reg.value));
    const char *base =
        operand.mem.base ? arena_printf(arena, "%%%s", ZydisRegisterGetString(operand.mem.base)) : "";
    const char *index =
        operand.mem.index
            ? arena_printf(arena, ",%%%s,%d", ZydisRegisterGetString(operand.mem.index), operand.mem.scale)
            : "";
    return arena_printf(arena, "8@%" PRId64 "(%s%s)", (int64_t)operand.mem.disp.value, base, index);
}

static void set_condition(struct function_exit *exit, unsigned opcode)
{
    exit->condition = CONDITIONAL | (opcode & 0xfU);
    exit->tested = UINT64_C(1) << SAVED_FLAGS;
}

static void note_branch(struct arena *arena, const struct reader *reader,
                        const struct function_outline *outline, struct function_exits *found)
{
    const ZydisDecodedInstruction *instruction = &reader->instruction;
    struct function_exit exit = {.address = reader->address, .kind = EXIT_TAIL_CALL};
    if (instruction->meta.category == ZYDIS_CATEGORY_COND_BR) {
        /* The others are `loop`, `jrcxz` and `xbegin`, which no compiler aims at a function. */
        if (instruction->opcode >> 4 != 7 && instruction->opcode >> 4 != 8)
            return;
        set_condition(&exit, instruction->opcode);
    }
    if (instruction->raw.imm[0].is_relative) {
        exit.destination = reader->next + (uint64_t)instruction->raw.imm[0].value.s;
        if (exit.destination == found->entry)
            exit.kind = EXIT_LOOP;
        else if (ranges_contain(&outline->ranges, exit.destination))
            return;
        exit.slot = exits_linkage_slot(reader->elf, exit.destination);
    } else if (instruction->mnemonic != ZYDIS_MNEMONIC_JMP ||
               instruction->attributes & ZYDIS_ATTRIB_HAS_NOTRACK) {
        return;
    } else if (!(exit.slot = referent(reader, 0))) {
        exit.kind = EXIT_INDIRECT;
    }
    if (exit.kind != EXIT_LOOP && exits_has_frame(reader->elf, outline, exit.address)) {
        if (exit.destination && !exit.slot)
            vector_push(arena, &found->parts, exit.destination);
        return;
    }
    if (exit.kind == EXIT_INDIRECT)
        exit.target = describe_target(arena, reader);
    else if (exit.slot)
        exit.target = arena_printf(arena, "8@" LOAD_BIAS "+%" PRIu64 "(%%rip)", exit.slot);
    else
        exit.target = exits_direct_target(arena, exit.destination);
    vector_push(arena, &found->exits, exit);
}

/* Go starts a function by comparing with the limit in its goroutine, at 16(%r14), and then branches. */
static uint64_t skip_stack_check(const struct elf_file *elf, struct code_range range)
{
    enum {
        LONGEST_CHECK = 5,
        LIMIT_OFFSET = 16
    };
    struct reader reader = {.elf = elf, .next = range.start, .end = range.end};
    for (int i = 0; i < LONGEST_CHECK && advance(&reader); i++) {
        ZydisDecodedOperand limit = operand_of(&reader, 1);
        if (reader.instruction.mnemonic == ZYDIS_MNEMONIC_CMP && limit.type == ZYDIS_OPERAND_TYPE_MEMORY &&
            limit.mem.base == ZYDIS_REGISTER_R14 && limit.mem.disp.value == LIMIT_OFFSET &&
            advance(&reader) && reader.instruction.mnemonic == ZYDIS_MNEMONIC_JBE)
            return reader.next;
    }
    return range.start;
}

static bool goes_on(const ZydisDecodedInstruction *instruction)
{
    ZydisInstructionCategory category = instruction->meta.category;
    return category != ZYDIS_CATEGORY_RET && category != ZYDIS_CATEGORY_UNCOND_BR &&
           category != ZYDIS_CATEGORY_CALL && category != ZYDIS_CATEGORY_INTERRUPT &&
           instruction->mnemonic != ZYDIS_MNEMONIC_UD2 && instruction->mnemonic != ZYDIS_MNEMONIC_HLT;
}

/* Assembly may run on into the next function, past the padding. */
static void note_overrun(struct arena *arena, struct reader *reader, struct function_exit last,
                         struct function_exits *found)
{
    for (reader->end = UINT64_MAX; advance(reader);) {
        if (reader->instruction.mnemonic != ZYDIS_MNEMONIC_NOP) {
            exits_note_overrun(arena, found, last, reader->address);
            return;
        }
    }
}

/* The lowest bit of a branch's condition negates it. */
static struct function_exit exit_by_going_on(const struct reader *reader)
{
    struct function_exit exit = {.address = reader->address, .kind = EXIT_TAIL_CALL};
    if (reader->instruction.meta.category == ZYDIS_CATEGORY_COND_BR)
        set_condition(&exit, reader->instruction.opcode ^ 1U);
    return exit;
}

/* Whether any bytes of the range, read as the distance that ends a branch, lead to `target`. */
static bool may_branch_to(const struct elf_file *elf, struct code_range range, uint64_t target)
{
    enum {
        SHORT_JUMP = 0xeb,
        SHORT_BRANCHES = 0x70,
        CALL = 0xe8
    };
    size_t size;
    const uint8_t *bytes = elf_file_bytes_at(elf, range.start, &size);
    size = range.end - range.start < size ? range.end - range.start : size;
    int64_t distance = (int64_t)(target - range.start);
    for (size_t end = 2; end <= size && distance - (int64_t)end >= INT8_MIN; end++)
        if ((int8_t)bytes[end - 1] == distance - (int64_t)end &&
            (bytes[end - 2] == SHORT_JUMP || (bytes[end - 2] & 0xf0) == SHORT_BRANCHES))
            return true;
    for (size_t end = 1 + sizeof(int32_t); end <= size; end++) {
        int32_t field;
        memcpy(&field, bytes + end - sizeof field, sizeof field);
        if (field == distance - (int64_t)end && bytes[end - sizeof field - 1] != CALL)
            return true;
    }
    return false;
}

struct function_exits x86_64_find_exits(struct arena *arena, const struct elf_file *elf,
                                        const struct function_outline *outline)
{
    struct function_exits found = {.entry = outline->entry, .is_decoded = true};
    if (outline->ranges.count && outline->convention != CONVENTION_C)
        found.entry = skip_stack_check(elf, outline->ranges.items[0]);
    bool is_worth_decoding = !outline->only_loops_matter;
    vector_each(range, &outline->ranges)
        is_worth_decoding = is_worth_decoding || may_branch_to(elf, *range, found.entry);
    if (!is_worth_decoding)
        return found;
    vector_each(range, &outline->ranges) {
        struct reader reader = {.elf = elf, .next = range->start, .end = range->end};
        struct function_exit last = {0};
        while (advance(&reader)) {
            ZydisInstructionCategory category = reader.instruction.meta.category;
            if (category == ZYDIS_CATEGORY_RET) {
                vector_push(arena, &found.exits, (struct function_exit){.address = reader.address});
                found.jumps_by_return |= exits_has_frame(elf, outline, reader.address);
            } else if (category == ZYDIS_CATEGORY_COND_BR || category == ZYDIS_CATEGORY_UNCOND_BR) {
                note_branch(arena, &reader, outline, &found);
            }
            if (reader.instruction.mnemonic != ZYDIS_MNEMONIC_NOP)
                last = goes_on(&reader.instruction) ? exit_by_going_on(&reader) : (struct function_exit){0};
        }
        found.is_decoded &= reader.next == range->end;
        if (found.is_decoded && last.address && !exits_has_frame(elf, outline, reader.address))
            note_overrun(arena, &reader, last, &found);
    }
    if (!found.is_decoded)
        found.exits.count = 0;
    return found;
}

/* Running the resolver would run the library's code in tscript, and choose for this machine only. */
address_list x86_64_resolver_choices(struct arena *arena, const struct elf_file *elf,
                                     const struct function_outline *resolver)
{
    address_list choices = {0};
    bool decides = false;
    vector_each(range, &resolver->ranges) {
        struct reader reader = {.elf = elf, .next = range->start, .end = range->end};
        while (advance(&reader)) {
            uint64_t address = reader.instruction.mnemonic == ZYDIS_MNEMONIC_LEA ? referent(&reader, 1) : 0;
            if (reader.instruction.mnemonic == ZYDIS_MNEMONIC_MOV && !elf->is_position_independent)
                address = reader.instruction.raw.imm[0].value.u;
            ZydisInstructionCategory category = reader.instruction.meta.category;
            decides |= category == ZYDIS_CATEGORY_CMOV || category == ZYDIS_CATEGORY_COND_BR;
            exits_note_choice(arena, elf, &choices, address);
        }
    }
    return decides && choices.count == 1 ? (address_list){0} : choices;
}

linkage_list x86_64_linkage_table(struct arena *arena, const struct elf_file *elf)
{
    import_list imports = elf_file_imports(arena, elf);
    linkage_list entries = {0};
    for (const char *const *section = LINKAGE_SECTIONS; *section; section++) {
        uint64_t size = 0;
        struct reader reader = {.elf = elf, .next = elf_file_section(elf, *section, &size)};
        for (reader.end = reader.next + size; advance(&reader);) {
            uint64_t slot = reader.instruction.mnemonic == ZYDIS_MNEMONIC_JMP ? referent(&reader, 0) : 0;
            const char *name = slot ? imports_name(&imports, slot) : NULL;
            if (name)
                vector_push(arena, &entries, (struct linkage_entry){name, reader.address});
        }
    }
    return entries;
}

uint64_t x86_64_linkage_slot(const struct elf_file *elf, uint64_t address)
{
    enum {
        LONGEST_WAY = 8
    };
    struct reader reader = {.elf = elf, .next = address, .end = UINT64_MAX};
    for (int i = 0; i < LONGEST_WAY && advance(&reader); i++) {
        if (reader.instruction.mnemonic != ZYDIS_MNEMONIC_JMP)
            continue;
        if (!reader.instruction.raw.imm[0].is_relative)
            return referent(&reader, 0);
        reader.next += (uint64_t)reader.instruction.raw.imm[0].value.s;
    }
    return 0;
}

bool x86_64_read_branch(const struct elf_file *elf, uint64_t address, struct branch *branch)
{
    struct reader reader = {.elf = elf, .next = address, .end = UINT64_MAX};
    if (!advance(&reader))
        return false;
    const ZydisDecodedInstruction *instruction = &reader.instruction;
    *branch = (struct branch){.is_call = instruction->mnemonic == ZYDIS_MNEMONIC_CALL,
                              .is_return = instruction->mnemonic == ZYDIS_MNEMONIC_RET,
                              .next = reader.next,
                              .destination = instruction->raw.imm[0].is_relative
                                                 ? reader.next + (uint64_t)instruction->raw.imm[0].value.s
                                                 : 0};
    if (branch->is_call)
        branch->slot = instruction->raw.imm[0].is_relative
                           ? exits_linkage_slot(elf, reader.next + (uint64_t)instruction->raw.imm[0].value.s)
                           : referent(&reader, 0);
    return true;
}
