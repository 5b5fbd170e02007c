#include "arch/x86_64/patch/flow.h"

#include <stdlib.h>
#include <string.h>

enum {
    FUNCTION_ALIGNMENT = 16,
    SHORT_REACH = 130,
    BOUND_PREFIX = 0xf2,
    MAX_TABLE_ENTRIES = 65536,
    CALL_OPCODE = 0xe8,
    JUMP_OPCODE = 0xe9,
    SHORT_JUMP_OPCODE = 0xeb,
    SHORT_BRANCH_OPCODES = 0x70,
    TWO_BYTE_OPCODE = 0x0f,
    BRANCH_OPCODES = 0x80
};

bool flow_decode(const uint8_t *bytes, size_t size, ZydisDecodedInstruction *decoded)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, bytes, size, decoded));
}

bool flow_is_rip_relative(const ZydisDecodedInstruction *decoded)
{
    return decoded->attributes & ZYDIS_ATTRIB_HAS_MODRM && decoded->raw.modrm.mod == 0 &&
           decoded->raw.modrm.rm == 5;
}

bool flow_is_direct_branch(const struct instruction *instruction)
{
    return instruction->kind == INSTRUCTION_BRANCH || instruction->kind == INSTRUCTION_JUMP;
}

bool flow_is_indirect_jump(const struct instruction *instruction)
{
    return instruction->kind == INSTRUCTION_LEAVE && instruction->mnemonic == ZYDIS_MNEMONIC_JMP;
}

static bool uses_stack_pointer(const ZydisDecodedInstruction *decoded)
{
    enum {
        STACK_POINTER = 4
    };
    return decoded->attributes & ZYDIS_ATTRIB_HAS_MODRM && decoded->raw.modrm.rm == STACK_POINTER &&
           !decoded->raw.rex.B && (decoded->raw.modrm.mod == 3 || decoded->raw.sib.base == STACK_POINTER);
}

static enum instruction_kind kind_of(const ZydisDecodedInstruction *decoded)
{
    bool is_direct = decoded->raw.imm[0].is_relative;
    switch (decoded->meta.category) {
    case ZYDIS_CATEGORY_COND_BR:
        /* loop, jrcxz and xbegin have no long form that means the same. */
        return (decoded->opcode & 0xf0) == SHORT_BRANCH_OPCODES || (decoded->opcode & 0xf0) == BRANCH_OPCODES
                   ? INSTRUCTION_BRANCH
                   : INSTRUCTION_PINNED;
    case ZYDIS_CATEGORY_UNCOND_BR:
        return is_direct ? INSTRUCTION_JUMP : INSTRUCTION_LEAVE;
    case ZYDIS_CATEGORY_CALL:
        return uses_stack_pointer(decoded) || decoded->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR
                   ? INSTRUCTION_PINNED
                   : INSTRUCTION_CALL;
    case ZYDIS_CATEGORY_RET:
        return INSTRUCTION_LEAVE;
    case ZYDIS_CATEGORY_SYSCALL:
    case ZYDIS_CATEGORY_INTERRUPT:
        return INSTRUCTION_PINNED;
    default:
        if (decoded->mnemonic == ZYDIS_MNEMONIC_UD2 || decoded->mnemonic == ZYDIS_MNEMONIC_HLT)
            return INSTRUCTION_PINNED;
        return decoded->mnemonic == ZYDIS_MNEMONIC_NOP ? INSTRUCTION_PADDING : INSTRUCTION_PLAIN;
    }
}

static bool read_instruction(const struct elf_file *file, uint64_t address, struct instruction *instruction,
                             uint64_t *constant)
{
    size_t available;
    const uint8_t *bytes = elf_file_bytes_at(file, address, &available);
    ZydisDecodedInstruction decoded;
    if (!bytes || !flow_decode(bytes, available, &decoded))
        return false;
    *instruction = (struct instruction){.address = address,
                                        .bytes = bytes,
                                        .mnemonic = decoded.mnemonic,
                                        .length = decoded.length,
                                        .kind = (uint8_t)kind_of(&decoded),
                                        .operand_byte = decoded.raw.modrm.offset,
                                        .uses_stack_pointer = uses_stack_pointer(&decoded)};
    *constant = decoded.raw.imm[0].is_relative ? 0 : decoded.raw.imm[0].value.u;
    if (decoded.raw.imm[0].is_relative) {
        instruction->field = decoded.raw.imm[0].offset;
        instruction->field_size = decoded.raw.imm[0].size / 8;
        instruction->target = address + decoded.length + (uint64_t)decoded.raw.imm[0].value.s;
    } else if (flow_is_rip_relative(&decoded)) {
        instruction->field = decoded.raw.disp.offset;
        instruction->field_size = sizeof(int32_t);
        instruction->target = address + decoded.length + (uint64_t)decoded.raw.disp.value;
    }
    return true;
}

bool flow_read(const struct elf_file *file, uint64_t address, struct instruction *instruction)
{
    return read_instruction(file, address, instruction, &(uint64_t){0});
}

static int compare_address(const void *address, const void *instruction)
{
    uint64_t wanted = *(const uint64_t *)address;
    uint64_t actual = ((const struct instruction *)instruction)->address;
    return (wanted > actual) - (wanted < actual);
}

struct instruction *flow_instruction_at(const struct function_flow *function, uint64_t address)
{
    if (!function->instructions.count || address < function->frame.start ||
        address > function->frame.end + FUNCTION_ALIGNMENT)
        return NULL;
    return bsearch(&address, function->instructions.items, function->instructions.count,
                   sizeof(struct instruction), compare_address);
}

static void mark_entry(const struct function_flow *function, uint64_t address, enum entry_kind kind)
{
    struct instruction *instruction = flow_instruction_at(function, address);
    if (instruction && instruction->entry < kind)
        instruction->entry = (uint8_t)kind;
}

bool flow_ends_at(const struct instruction *instruction)
{
    return instruction->kind == INSTRUCTION_JUMP || instruction->kind == INSTRUCTION_LEAVE;
}

/* `constants` receives immediate operands, which in code at a fixed address may be those of labels. */
static bool decode_function(struct arena *arena, const struct elf_file *file, struct function_flow *function,
                            address_list *constants)
{
    struct instruction instruction = {0};
    uint64_t constant;
    for (uint64_t address = function->frame.start; address < function->frame.end;
         address += instruction.length) {
        if (!read_instruction(file, address, &instruction, &constant))
            return false;
        if (constant >= function->frame.start && constant < function->frame.end)
            vector_push(arena, constants, constant);
        function->has_indirect_jump |= flow_is_indirect_jump(&instruction);
        vector_push(arena, &function->instructions, instruction);
    }
    return function->instructions.items;
}

/* The filler up to the next function belongs to nobody. After the last function, it lies past the segment's
 * end. */
static void add_trailing_padding(struct arena *arena, const struct elf_file *file,
                                 struct function_flow *function)
{
    const struct instruction *last = &vector_last(&function->instructions);
    uint64_t end = ROUND_UP(function->frame.end, FUNCTION_ALIGNMENT);
    struct frame other;
    struct instruction filler;
    if (!flow_ends_at(last))
        return;
    for (uint64_t address = last->address + last->length; address < end; address += filler.length) {
        if (!flow_read(file, address, &filler) || frame_find(file, address, &other) ||
            (filler.kind != INSTRUCTION_PADDING && filler.mnemonic != ZYDIS_MNEMONIC_INT3))
            return;
        filler.kind = INSTRUCTION_PADDING;
        vector_push(arena, &function->instructions, filler);
    }
}

/* A table's length is unknown, so it is read for as long as its entries lead into code. */
static void mark_table(const struct function_flow *function, const struct elf_file *file, uint64_t table,
                       uint64_t base, enum entry_kind kind)
{
    size_t available;
    const uint8_t *bytes = elf_file_bytes_at(file, table, &available);
    for (size_t i = 0; i < available / sizeof(int32_t) && i < MAX_TABLE_ENTRIES; i++) {
        int32_t distance;
        memcpy(&distance, bytes + i * sizeof distance, sizeof distance);
        uint64_t target = base + (uint64_t)distance;
        const GElf_Phdr *segment = elf_file_segment_at(file, target);
        if (!segment || !(segment->p_flags & PF_X) ||
            (base != table && !flow_instruction_at(function, target)))
            return;
        mark_entry(function, target, kind);
    }
}

/* Marks what the indirect jumps of `owner` can reach: labels whose address it takes, the entries of its jump
 * tables, and entries that are distances from such a label. */
static void mark_indirect_targets(struct arena *arena, const struct function_flow *function,
                                  const struct elf_file *file, const struct function_flow *owner)
{
    address_list labels = {0};
    address_list tables = {0};
    vector_each(instruction, &owner->instructions) {
        if (instruction->mnemonic != ZYDIS_MNEMONIC_LEA || !instruction->target)
            continue;
        address_list *list = flow_instruction_at(function, instruction->target) ? &labels : &tables;
        vector_push(arena, list, instruction->target);
    }
    vector_each(label, &labels)
        mark_entry(function, *label, ENTRY_FIXED);
    if (!owner->has_indirect_jump)
        return;
    enum entry_kind kind = owner == function ? ENTRY_INDIRECT : ENTRY_FIXED;
    vector_each(table, &tables) {
        mark_table(function, file, *table, *table, kind);
        vector_each(label, &labels)
            mark_table(function, file, *table, *label, kind);
    }
}

/* A jump into the middle of another function shows that the two are parts of one, such as `f` and `f.cold`.
 */
static void mark_from_other_parts(struct arena *arena, struct function_flow *function,
                                  const struct elf_file *file)
{
    address_list seen = {0};
    vector_each(instruction, &function->instructions) {
        struct function_flow part = {0};
        if (!flow_is_direct_branch(instruction) || flow_instruction_at(function, instruction->target) ||
            !frame_find(file, instruction->target, &part.frame) || part.frame.start == instruction->target)
            continue;
        bool is_new = true;
        vector_each(start, &seen)
            is_new &= *start != part.frame.start;
        if (!is_new)
            continue;
        vector_push(arena, &seen, part.frame.start);
        decode_function(arena, file, &part, &(address_list){0});
        function->is_entered_indirectly |= part.has_indirect_jump;
        mark_indirect_targets(arena, function, file, &part);
        vector_each(other, &part.instructions)
            if (flow_is_direct_branch(other))
                mark_entry(function, other->target, ENTRY_FIXED);
    }
}

/* Where no function is known, anything may be one. */
static bool starts_instruction(const struct elf_file *file, uint64_t address)
{
    struct frame frame;
    struct instruction instruction;
    if (!frame_find(file, address, &frame))
        return true;
    while (frame.start < address && flow_read(file, frame.start, &instruction))
        frame.start += instruction.length;
    return frame.start <= address;
}

/* Routines in assembly share their tails, by short jumps into their neighbours. */
static void mark_short_jumps(const struct function_flow *function, const struct elf_file *file, uint64_t from)
{
    for (uint64_t address = from; address < from + SHORT_REACH; address++) {
        size_t available;
        const uint8_t *bytes = elf_file_bytes_at(file, address, &available);
        if (available < 2 || (*bytes != SHORT_JUMP_OPCODE && (*bytes & 0xf0) != SHORT_BRANCH_OPCODES))
            continue;
        uint64_t target = address + 2 + (uint64_t)(int8_t)bytes[1];
        /* The branch may have a prefix. */
        if (flow_instruction_at(function, target) &&
            (starts_instruction(file, address) ||
             (bytes[-1] == BOUND_PREFIX && starts_instruction(file, address - 1))))
            mark_entry(function, target, ENTRY_FIXED);
    }
}

static void mark_own_entries(const struct function_flow *function)
{
    vector_each(instruction, &function->instructions) {
        if (instruction->target && instruction->kind != INSTRUCTION_PLAIN &&
            instruction->kind != INSTRUCTION_PADDING)
            mark_entry(function, instruction->target,
                       flow_is_direct_branch(instruction) ? ENTRY_DIRECT : ENTRY_FIXED);
        if (instruction->mnemonic == ZYDIS_MNEMONIC_CALL)
            mark_entry(function, instruction->address + instruction->length, ENTRY_FIXED);
    }
    /* Code that nothing is seen to reach is reached in a way that was not seen. */
    bool is_reached = false;
    vector_each(instruction, &function->instructions) {
        if (!is_reached && !instruction->entry && instruction->kind != INSTRUCTION_PADDING)
            instruction->entry = ENTRY_FIXED;
        is_reached = (is_reached || instruction->entry) && !flow_ends_at(instruction);
    }
}

struct function_flow *flow_of_function(struct arena *arena, const struct elf_file *file, uint64_t address)
{
    struct function_flow *function = arena_new(arena, struct function_flow);
    address_list fixed = {0};
    if (!frame_find(file, address, &function->frame) || !decode_function(arena, file, function, &fixed) ||
        !frame_landing_pads(arena, file, &function->frame, &fixed))
        return NULL;
    add_trailing_padding(arena, file, function);
    mark_entry(function, function->frame.start, ENTRY_FIXED);
    vector_each(entry, &fixed)
        mark_entry(function, *entry, ENTRY_FIXED);
    mark_indirect_targets(arena, function, file, function);
    mark_from_other_parts(arena, function, file);
    mark_short_jumps(function, file, function->frame.start - SHORT_REACH);
    mark_short_jumps(function, file, function->frame.end);
    mark_own_entries(function);
    return function;
}

size_t flow_count_up_to(const flow_list *functions, uint64_t address)
{
    size_t low = 0;
    for (size_t high = functions->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (functions->items[middle]->frame.start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* `source` is a jump, or 0 for a pointer in data. */
static void mark_distant(const flow_list *functions, uint64_t source, uint64_t target)
{
    if (target < functions->items[0]->frame.start || target >= vector_last(functions)->frame.end)
        return;
    const struct function_flow *function = functions->items[flow_count_up_to(functions, target) - 1];
    bool is_own_table = !source && function->has_indirect_jump && !function->is_entered_indirectly;
    if (source < function->frame.start || source >= function->frame.end)
        mark_entry(function, target, is_own_table ? ENTRY_INDIRECT : ENTRY_FIXED);
}

/* Takes every byte sequence that looks like a long jump or call for one, which is much faster than decoding
 * the file. */
static void scan_jumps(const flow_list *functions, const uint8_t *bytes, const GElf_Phdr *segment,
                       uint8_t opcode)
{
    size_t length = opcode == TWO_BYTE_OPCODE ? 6 : 5;
    if (segment->p_filesz < length)
        return;
    const uint8_t *end = bytes + segment->p_filesz - length + 1;
    for (const uint8_t *at = bytes; (at = memchr(at, opcode, (size_t)(end - at))); at++) {
        if (opcode == TWO_BYTE_OPCODE && (at[1] & 0xf0) != BRANCH_OPCODES)
            continue;
        int32_t distance;
        memcpy(&distance, at + length - sizeof distance, sizeof distance);
        uint64_t source = segment->p_vaddr + (uint64_t)(at - bytes);
        mark_distant(functions, source, source + length + (uint64_t)distance);
    }
}

void flow_find_distant_entries(const struct elf_file *file, const flow_list *functions)
{
    vector_each(segment, &file->segments) {
        if (segment->p_type != PT_LOAD || !functions->count)
            continue;
        const uint8_t *bytes = file->bytes + segment->p_offset;
        if (segment->p_flags & PF_X) {
            scan_jumps(functions, bytes, segment, CALL_OPCODE);
            scan_jumps(functions, bytes, segment, JUMP_OPCODE);
            scan_jumps(functions, bytes, segment, TWO_BYTE_OPCODE);
        }
        /* This finds tables of addresses, and the relocations that fill them in. */
        for (uint64_t i = -segment->p_vaddr % sizeof(uint64_t); i + sizeof(uint64_t) <= segment->p_filesz;
             i += sizeof(uint64_t)) {
            uint64_t word;
            memcpy(&word, bytes + i, sizeof word);
            mark_distant(functions, 0, word);
        }
    }
}
