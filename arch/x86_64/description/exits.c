/* Reading a function's instructions, for debuginfo/exits.h. */
#include <Zydis/Zydis.h>
#include <dwarf.h>
#include <inttypes.h>
#include <stdlib.h>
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

/* A jump that leaves a frame behind is no call. Without unwinding rules, there is no telling. */
static bool has_frame(const struct debug_file *file, uint64_t address)
{
    Dwarf_Frame *frame = debug_file_frame(file, address);
    Dwarf_Op *rule;
    size_t count;
    bool has = frame && dwarf_frame_cfa(frame, &rule, &count) == 0 && count &&
               !(count == 1 && rule->atom == DW_OP_bregx && rule->number == DWARF_RSP && rule->number2 == 8);
    free(frame);
    return has;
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

static void note_branch(struct debug_file *file, const struct reader *reader, struct function_exits *found)
{
    const ZydisDecodedInstruction *instruction = &reader->instruction;
    struct function_exit exit = {reader->address, EXIT_TAIL_CALL, ALWAYS, NULL};
    if (instruction->meta.category == ZYDIS_CATEGORY_COND_BR) {
        /* The others are `loop`, `jrcxz` and `xbegin`, which no compiler aims at a function. */
        if (instruction->opcode >> 4 != 7 && instruction->opcode >> 4 != 8)
            return;
        exit.condition = CONDITIONAL | (instruction->opcode & 0xfU);
    }
    if (instruction->raw.imm[0].is_relative) {
        uint64_t target = reader->next + (uint64_t)instruction->raw.imm[0].value.s;
        if (target == found->entry)
            exit.kind = EXIT_LOOP;
        else if (ranges_contain(&found->ranges, target))
            return;
    } else if (instruction->mnemonic != ZYDIS_MNEMONIC_JMP ||
               instruction->attributes & ZYDIS_ATTRIB_HAS_NOTRACK) {
        return;
    } else if (!referent(reader, 0)) {
        exit.kind = EXIT_INDIRECT;
        exit.target = describe_target(file->arena, reader);
    }
    if (exit.kind == EXIT_LOOP || !has_frame(file, exit.address))
        vector_push(file->arena, &found->exits, exit);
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

static range_list code_of(struct debug_file *file, const struct elf_file *elf, struct instance *host)
{
    range_list ranges = instance_ranges(file, host);
    struct frame frame;
    if ((!ranges.count || ranges.items[0].start == ranges.items[0].end) &&
        frame_find(elf, host->entry, &frame)) {
        ranges.count = 0;
        vector_push(file->arena, &ranges, (struct code_range){host->entry, frame.end});
    }
    vector_each(range, &ranges) {
        struct code_range first = ranges.items[0];
        if (range->start == host->entry) {
            ranges.items[0] = *range;
            *range = first;
        }
    }
    return ranges;
}

struct function_exits x86_64_find_exits(struct debug_file *file, const struct elf_file *elf,
                                        struct instance *host)
{
    struct function_exits found = {
        .ranges = code_of(file, elf, host), .entry = host->entry, .is_decoded = true};
    if (found.ranges.count && instance_is_go(file, host))
        found.entry = skip_stack_check(elf, found.ranges.items[0]);
    vector_each(range, &found.ranges) {
        struct reader reader = {.elf = elf, .next = range->start, .end = range->end};
        while (advance(&reader)) {
            ZydisInstructionCategory category = reader.instruction.meta.category;
            if (category == ZYDIS_CATEGORY_RET)
                vector_push(file->arena, &found.exits,
                            (struct function_exit){reader.address, EXIT_RETURN, ALWAYS, NULL});
            else if (category == ZYDIS_CATEGORY_COND_BR || category == ZYDIS_CATEGORY_UNCOND_BR)
                note_branch(file, &reader, &found);
        }
        found.is_decoded &= reader.next == range->end;
    }
    if (!found.is_decoded)
        found.exits.count = 0;
    return found;
}

bool x86_64_is_instruction(struct debug_file *file, const struct elf_file *elf, struct instance *host,
                           uint64_t address)
{
    range_list ranges = code_of(file, elf, host);
    vector_each(range, &ranges)
        for (struct reader reader = {.elf = elf, .next = range->start, .end = range->end}; advance(&reader);)
            if (reader.address == address)
                return true;
    return false;
}

static bool starts_function(const struct elf_file *elf, uint64_t address)
{
    struct frame frame;
    return address && frame_find(elf, address, &frame) && frame.start == address;
}

/* Running the resolver would run the library's code in tscript, and choose for this machine only. */
address_list x86_64_resolver_choices(struct debug_file *file, const struct elf_file *elf,
                                     struct instance *resolver)
{
    range_list ranges = code_of(file, elf, resolver);
    address_list choices = {0};
    vector_each(range, &ranges) {
        struct reader reader = {.elf = elf, .next = range->start, .end = range->end};
        while (advance(&reader)) {
            uint64_t address = reader.instruction.mnemonic == ZYDIS_MNEMONIC_LEA ? referent(&reader, 1) : 0;
            if (reader.instruction.mnemonic == ZYDIS_MNEMONIC_MOV && !elf->is_position_independent)
                address = reader.instruction.raw.imm[0].value.u;
            if (starts_function(elf, address))
                vector_push(file->arena, &choices, address);
        }
    }
    return choices;
}

/* The name of the function whose address the loader puts at `slot`, or NULL. */
static const char *name_of_slot(const struct elf_file *elf, uint64_t slot)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf->elf, section));) {
        GElf_Shdr header;
        Elf_Data *data =
            gelf_getshdr(section, &header) && header.sh_type == SHT_RELA ? elf_getdata(section, NULL) : NULL;
        GElf_Rela relocation;
        for (int i = 0; data && gelf_getrela(data, i, &relocation); i++) {
            if (relocation.r_offset != slot)
                continue;
            Elf_Scn *table = elf_getscn(elf->elf, header.sh_link);
            GElf_Sym symbol;
            return gelf_getshdr(table, &header) &&
                           gelf_getsym(elf_getdata(table, NULL), (int)GELF_R_SYM(relocation.r_info), &symbol)
                       ? elf_strptr(elf->elf, header.sh_link, symbol.st_name)
                       : NULL;
        }
    }
    return NULL;
}

linkage_list x86_64_linkage_table(struct arena *arena, const struct elf_file *elf)
{
    static const char *const SECTIONS[] = {".plt", ".plt.sec", ".plt.got"};
    linkage_list entries = {0};
    for (size_t i = 0; i < COUNT_OF(SECTIONS); i++) {
        uint64_t size = 0;
        struct reader reader = {.elf = elf, .next = elf_file_section(elf, SECTIONS[i], &size)};
        for (reader.end = reader.next + size; advance(&reader);) {
            uint64_t slot = reader.instruction.mnemonic == ZYDIS_MNEMONIC_JMP ? referent(&reader, 0) : 0;
            const char *name = slot ? name_of_slot(elf, slot) : NULL;
            if (name && *name)
                vector_push(arena, &entries, (struct linkage_entry){name, reader.address});
        }
    }
    return entries;
}

/* The word through which an entry of the linkage table jumps, or 0. */
static uint64_t slot_of_entry(const struct elf_file *elf, uint64_t address)
{
    enum {
        ENTRY_INSTRUCTIONS = 2 /* a jump, perhaps after endbr64 */
    };
    struct reader reader = {.elf = elf, .next = address, .end = UINT64_MAX};
    uint64_t slot = 0;
    for (int i = 0; i < ENTRY_INSTRUCTIONS && !slot && advance(&reader); i++)
        slot = referent(&reader, 0);
    return slot;
}

bool x86_64_read_branch(const struct elf_file *elf, uint64_t address, struct branch *branch)
{
    struct reader reader = {.elf = elf, .next = address, .end = UINT64_MAX};
    if (!advance(&reader))
        return false;
    const ZydisDecodedInstruction *instruction = &reader.instruction;
    *branch = (struct branch){.is_call = instruction->mnemonic == ZYDIS_MNEMONIC_CALL,
                              .is_return = instruction->mnemonic == ZYDIS_MNEMONIC_RET,
                              .next = reader.next};
    if (branch->is_call)
        branch->slot = instruction->raw.imm[0].is_relative
                           ? slot_of_entry(elf, reader.next + (uint64_t)instruction->raw.imm[0].value.s)
                           : referent(&reader, 0);
    return true;
}
