#include "arch/x86_64/patch/flow.h"

#include <stdlib.h>
#include <string.h>

enum {
    SHORT_REACH = 130,
    BOUND_PREFIX = 0xf2,
    MAX_TABLE_ENTRIES = 65536,
    SHORT_JUMP_OPCODE = 0xeb,
    SHORT_BRANCH_OPCODES = 0x70,
};

bool flow_is_direct_branch(const struct instruction *instruction)
{
    return instruction->kind == INSTRUCTION_BRANCH || instruction->kind == INSTRUCTION_JUMP;
}

bool flow_is_indirect_jump(const struct instruction *instruction)
{
    return instruction->kind == INSTRUCTION_LEAVE && instruction->mnemonic == ZYDIS_MNEMONIC_JMP;
}

struct instruction *flow_instruction_at(const struct function_flow *function, uint64_t address)
{
    if (!function->instructions.count || address < function->frame.start ||
        address > function->frame.end + FUNCTION_ALIGNMENT)
        return NULL;
    struct instruction *last = function->instructions.items; /* that starts up to there */
    for (size_t count = address == function->frame.start ? 1 : function->instructions.count; count > 1;
         count -= count / 2)
        last += last[count / 2].address <= address ? count / 2 : 0;
    return last->address == address ? last : NULL;
}

bool flow_mark_entry(const struct function_flow *function, uint64_t address, enum entry_kind kind)
{
    struct instruction *instruction = flow_instruction_at(function, address);
    if (instruction && instruction->entry < kind)
        instruction->entry = (uint8_t)kind;
    return instruction;
}

uint64_t flow_end(const struct function_flow *function)
{
    const struct instruction *last = &vector_last(&function->instructions);
    return last->address + last->length;
}

bool flow_ends_at(const struct instruction *instruction)
{
    return instruction->kind == INSTRUCTION_JUMP || instruction->kind == INSTRUCTION_LEAVE;
}

/* `constants` receives immediate operands, which in code at a fixed address may be those of labels. The
 * instructions are on the heap. */
static bool decode_function(struct arena *arena, const struct flow_reader *reader,
                            struct function_flow *function, address_list *constants)
{
    struct instruction instruction = {0};
    uint64_t constant;
    for (uint64_t address = function->frame.start; address < function->frame.end;
         address += instruction.length) {
        if (!reader_read(reader, address, &instruction, &constant))
            return false;
        if (constant >= function->frame.start && constant < function->frame.end)
            vector_push(arena, constants, constant);
        function->has_indirect_jump |= flow_is_indirect_jump(&instruction);
        vector_push(NULL, &function->instructions, instruction);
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
        flow_mark_entry(function, target, kind);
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
        flow_mark_entry(function, *label, ENTRY_FIXED);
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
                                  const struct flow_reader *reader)
{
    const struct elf_file *file = reader->file;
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
        decode_function(arena, reader, &part, &(address_list){0});
        function->is_entered_indirectly |= part.has_indirect_jump;
        mark_indirect_targets(arena, function, file, &part);
        vector_each(other, &part.instructions)
            if (flow_is_direct_branch(other))
                flow_mark_entry(function, other->target, ENTRY_FIXED);
        free(part.instructions.items);
    }
}

/* Where no function is known, anything may be one. */
static bool starts_instruction(const struct flow_reader *reader, uint64_t address)
{
    struct frame frame;
    struct instruction instruction;
    if (!frame_find(reader->file, address, &frame))
        return true;
    while (frame.start < address && reader_read(reader, frame.start, &instruction, &(uint64_t){0}))
        frame.start += instruction.length;
    return frame.start <= address;
}

static void mark_short_jump(const struct function_flow *function, const struct flow_reader *reader,
                            uint64_t address, const uint8_t *bytes)
{
    struct instruction *target = flow_instruction_at(function, address + 2 + (uint64_t)(int8_t)bytes[1]);
    /* The branch may have a prefix. */
    if (target && target->entry != ENTRY_FIXED &&
        (starts_instruction(reader, address) ||
         (bytes[-1] == BOUND_PREFIX && starts_instruction(reader, address - 1))))
        target->entry = ENTRY_FIXED;
}

/* Routines in assembly share their tails, by short jumps into their neighbours. */
static void mark_short_jumps(const struct function_flow *function, const struct flow_reader *reader,
                             uint64_t from)
{
    for (uint64_t address = from; address < from + SHORT_REACH; address++) {
        size_t available;
        const uint8_t *bytes = elf_file_bytes_at(reader->file, address, &available);
        for (; available >= 2 && address < from + SHORT_REACH; available--, address++, bytes++)
            if (*bytes == SHORT_JUMP_OPCODE || (*bytes & 0xf0) == SHORT_BRANCH_OPCODES)
                mark_short_jump(function, reader, address, bytes);
    }
}

static void mark_own_entries(const struct function_flow *function)
{
    vector_each(instruction, &function->instructions) {
        if (instruction->target && instruction->kind != INSTRUCTION_PLAIN &&
            instruction->kind != INSTRUCTION_PADDING)
            flow_mark_entry(function, instruction->target,
                            flow_is_direct_branch(instruction) ? ENTRY_DIRECT : ENTRY_FIXED);
        if (instruction->mnemonic == ZYDIS_MNEMONIC_CALL)
            flow_mark_entry(function, instruction->address + instruction->length, ENTRY_FIXED);
    }
    /* Code that nothing is seen to reach is reached in a way that was not seen. */
    bool is_reached = false;
    vector_each(instruction, &function->instructions) {
        if (!is_reached && !instruction->entry && instruction->kind != INSTRUCTION_PADDING)
            instruction->entry = ENTRY_FIXED;
        is_reached = (is_reached || instruction->entry) && !flow_ends_at(instruction);
    }
}

static bool is_marker(const struct elf_file *file, uint64_t address)
{
    vector_each(marker, &file->markers)
        if (marker->address == address)
            return true;
    return false;
}

/* A function starts with a nop so that the address after it can pass for a return address, as in Go's
 * runtime.goexit. That address is computed, perhaps out of sight. Go's compiler has other uses for nops. */
static void mark_after_first_nop(const struct function_flow *function, const struct elf_file *file)
{
    const struct instruction *first = function->instructions.items;
    if (function->instructions.count > 1 && first->kind == INSTRUCTION_PADDING &&
        first[1].kind != INSTRUCTION_PADDING && !is_marker(file, first->address) &&
        (first[1].kind == INSTRUCTION_CALL || !elf_file_is_go(file)))
        flow_mark_entry(function, first[1].address, ENTRY_FIXED);
}

static void mark_go_loop(const struct function_flow *function, struct instruction *last)
{
    struct instruction *first = flow_instruction_at(function, last->target);
    if (!first)
        return;
    first->entry = ENTRY_FIXED;
    for (const struct instruction *at = first; at <= last; at++)
        if (at->kind == INSTRUCTION_CALL)
            return;
    for (struct instruction *at = first; at <= last; at++)
        at->awaits_preemption = true;
}

/* Go preempts a goroutine only at an address that it knows, so each loop must keep one. Before version 1.17
 * it also returns to the start of a call of runtime.deferreturn, to make that again. */
static void mark_go_entries(const struct function_flow *function, uint64_t repeated_callee)
{
    vector_each(instruction, &function->instructions) {
        if (flow_is_direct_branch(instruction) && instruction->target <= instruction->address)
            mark_go_loop(function, instruction);
        if (instruction->kind == INSTRUCTION_CALL && repeated_callee &&
            instruction->target == repeated_callee)
            flow_mark_entry(function, instruction->address, ENTRY_FIXED);
    }
}

void flow_mark_language_entries(const struct elf_file *file, const flow_list *functions)
{
    if (!functions->count || !elf_file_is_go(file))
        return;
    uint64_t repeated_callee =
        elf_file_symbol(file, "runtime.jmpdefer") ? elf_file_symbol(file, "runtime.deferreturn") : 0;
    vector_each(function, functions)
        mark_go_entries(*function, repeated_callee);
}

struct function_flow *flow_of_instruction(struct arena *arena, const struct elf_file *file, uint64_t address)
{
    struct function_flow *function = arena_new(arena, struct function_flow);
    struct instruction instruction;
    if (!flow_read(file, address, &instruction))
        return NULL;
    instruction.entry = ENTRY_FIXED;
    function->frame = (struct frame){.start = address, .end = address + instruction.length};
    vector_push(arena, &function->instructions, instruction);
    add_trailing_padding(arena, file, function);
    return function;
}

struct function_flow *flow_of_function(struct arena *arena, const struct flow_reader *reader,
                                       uint64_t address)
{
    const struct elf_file *file = reader->file;
    struct function_flow *function = arena_new(arena, struct function_flow);
    address_list fixed = {0};
    if (!frame_find(file, address, &function->frame))
        return NULL;
    /* The unwinding rules of a signal's restorer start a byte early, in the middle of padding. */
    if (address == function->frame.start + 1 && !starts_instruction(reader, address))
        function->frame.start = address;
    bool ok = decode_function(arena, reader, function, &fixed) &&
              frame_landing_pads(arena, file, &function->frame, &fixed);
    if (ok)
        add_trailing_padding(NULL, file, function);
    struct instruction *grown = function->instructions.items;
    function->instructions.capacity = function->instructions.count;
    function->instructions.items =
        ok ? arena_copy(arena, grown, function->instructions.count * sizeof *grown) : NULL;
    free(grown);
    if (!ok)
        return NULL;
    flow_mark_entry(function, function->frame.start, ENTRY_FIXED);
    vector_each(entry, &fixed)
        flow_mark_entry(function, *entry, ENTRY_FIXED);
    mark_indirect_targets(arena, function, file, function);
    mark_from_other_parts(arena, function, reader);
    mark_short_jumps(function, reader, function->frame.start - SHORT_REACH);
    mark_short_jumps(function, reader, function->frame.end);
    mark_after_first_nop(function, file);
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
