#include "debuginfo/code/exits.h"

#include <dwarf.h>
#include <inttypes.h>
#include <stdlib.h>

#include "abi/common.h"
#include "debuginfo/operand.h"

const char *const LINKAGE_SECTIONS[] = {".plt", ".plt.sec", ".plt.got", ".iplt", NULL};

struct function_outline exits_outline(struct debug_file *file, const struct elf_file *elf,
                                      struct instance *host)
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
    return (struct function_outline){
        .entry = host->entry, .ranges = ranges, .convention = instance_convention(file, host), .debug = file};
}

struct code_range exits_go_text(const struct elf_file *elf)
{
    if (elf->go.bytes || !elf_file_is_go(elf))
        return (struct code_range){elf->go.text, elf->go.text_end};
    return (struct code_range){elf_file_symbol(elf, GO_TEXT_START), elf_file_symbol(elf, GO_TEXT_END)};
}

Dwarf_Frame *exits_frame_at(const struct function_outline *outline, uint64_t address)
{
    Dwarf_Frame *frame;
    if (outline->debug)
        return debug_file_frame(outline->debug, address);
    return outline->rules && dwarf_cfi_addrframe(outline->rules, address, &frame) == 0 ? frame : NULL;
}

bool exits_has_frame(const struct elf_file *elf, const struct function_outline *outline, uint64_t address)
{
    Dwarf_Frame *frame = exits_frame_at(outline, address);
    Dwarf_Op *rule;
    size_t count;
    bool has = frame && dwarf_frame_cfa(frame, &rule, &count) == 0 && count &&
               !(count == 1 && rule->atom == DW_OP_bregx &&
                 rule->number == (Dwarf_Word)elf->arch->registers.dwarf_sp &&
                 rule->number2 == elf->arch->calls.pushed_bytes);
    free(frame);
    return has;
}

const char *exits_direct_target(struct arena *arena, uint64_t address)
{
    return arena_printf(arena, "$" LOAD_BIAS "+%" PRIu64, address);
}

void exits_note_overrun(struct arena *arena, struct function_exits *found, struct function_exit last,
                        uint64_t destination)
{
    vector_push(arena, &found->parts, destination);
    found->overrun = last;
    found->overrun.destination = destination;
    found->overrun.target = exits_direct_target(arena, destination);
}

void exits_note_choice(struct arena *arena, const struct elf_file *elf, address_list *choices,
                       uint64_t address)
{
    struct frame frame;
    vector_each(known, choices)
        if (*known == address)
            return;
    if (address && frame_find(elf, address, &frame) && frame.start == address)
        vector_push(arena, choices, address);
}

static uint64_t pack_part(const struct function_outline *outline, size_t number, uint64_t site)
{
    if (number >= outline->ranges.count)
        return 0;
    const struct code_range *part = &outline->ranges.items[number];
    return (part->start - site) << PART_DISTANCE_SHIFT | ((part->end - part->start) & PART_SIZE_MASK)
                                                             << PART_SIZE_SHIFT;
}

const char *exits_operands(struct arena *arena, const struct function_outline *outline,
                           const struct function_exit *exit, const char *vectors)
{
    uint64_t word =
        exit->kind | (exit->kind == EXIT_INDIRECT ? pack_part(outline, 1, exit->address)
                                                  : (uint64_t)exit->condition << EXIT_CONDITION_SHIFT);
    return arena_printf(arena, "$" LOAD_BIAS " $%" PRId64 " %s $%" PRId64 " %s", (int64_t)word,
                        exit->target ? exit->target : "$0",
                        (int64_t)(pack_part(outline, 0, exit->address) | outline->convention), vectors);
}

uint64_t exits_wanted(const struct arch *arch, uint64_t tested)
{
    const struct arch_registers *registers = &arch->registers;
    return 1 << USER_EXIT_OPERAND | 1 << USER_TARGET_OPERAND | 1 << USER_BOUNDS_OPERAND |
           (tested | registers->kept | UINT64_C(1) << registers->pc | UINT64_C(1) << registers->sp)
               << FIRST_REGISTER_BIT;
}

bool exits_is_instruction(const struct elf_file *elf, const struct function_outline *outline,
                          uint64_t address)
{
    vector_each(range, &outline->ranges) {
        struct branch branch = {.next = range->start};
        while (address < range->end && branch.next < address && exits_read_branch(elf, branch.next, &branch))
            continue;
        if (address < range->end && branch.next == address && exits_read_branch(elf, address, &branch))
            return true;
    }
    return false;
}

uint64_t exits_call_before(const struct elf_file *elf, uint64_t return_address)
{
    struct frame frame;
    struct branch branch;
    if (!frame_find(elf, return_address - 1, &frame))
        return 0;
    for (uint64_t at = frame.start; at < return_address && exits_read_branch(elf, at, &branch);
         at = branch.next)
        if (branch.next == return_address && branch.is_call)
            return at;
    return 0;
}

uint64_t exits_linkage_slot(const struct elf_file *elf, uint64_t address)
{
    for (const char *const *section = LINKAGE_SECTIONS; *section; section++) {
        uint64_t size = 0;
        uint64_t start = elf_file_section(elf, *section, &size);
        if (address - start < size)
            return elf->arch->code.linkage_slot(elf, address);
    }
    return 0;
}
