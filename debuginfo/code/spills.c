#include "debuginfo/code/spills.h"

#include <dwarf.h>
#include <stdlib.h>

enum {
    LARGEST_VALUE = 4096
};

/* `number` is DWARF's. */
static bool register_offset(const struct arch *arch, const struct prologue *prologue, int number,
                            int64_t *offset)
{
    bool is_sp = number == arch->registers.dwarf_sp;
    *offset = is_sp ? prologue->sp : prologue->frame_pointer;
    return is_sp || (number == arch->registers.dwarf_frame_pointer && prologue->has_frame_pointer);
}

static bool frame_offset(const struct arch *arch, const struct prologue *prologue, Dwarf_Die *function,
                         const Dwarf_Op *operation, int64_t *offset)
{
    Dwarf_Attribute attribute;
    Dwarf_Op *base;
    size_t count;
    int number = operation->atom - DW_OP_breg0;
    if (operation->atom == DW_OP_fbreg && dwarf_attr(function, DW_AT_frame_base, &attribute) &&
        dwarf_getlocation(&attribute, &base, &count) == 0 && count == 1)
        number = base->atom - DW_OP_reg0;
    bool is_known = register_offset(arch, prologue, number, offset);
    *offset += (int64_t)operation->number;
    return is_known;
}

/* The first store counts, as the function may go on to change its parameter. */
static struct spilled_byte source_of(const struct arch *arch, const struct prologue *prologue, int64_t offset)
{
    if (offset >= (int64_t)arch->calls.pushed_bytes)
        return (struct spilled_byte){offset, PASSED_ON_STACK, (uint64_t)offset};
    vector_each(byte, &prologue->bytes)
        if (byte->offset == offset)
            return *byte;
    return (struct spilled_byte){.place = PASSED_NOWHERE};
}

static struct passing gather(const struct arch *arch, const struct prologue *prologue, int64_t start,
                             uint64_t size)
{
    struct passing passing = {.is_known = true};
    for (uint64_t i = 0; i < size && i < LARGEST_VALUE; i++) {
        struct spilled_byte byte = source_of(arch, prologue, start + (int64_t)i);
        struct passed_part *last = passing.count ? &passing.parts[passing.count - 1] : NULL;
        if (last && last->place == byte.place && last->offset + last->size == i &&
            last->from + last->size == byte.from)
            last->size++;
        else if (byte.place != PASSED_NOWHERE)
            passing_add(&passing, (struct passed_part){i, 1, byte.place, byte.from});
    }
    passing.is_known &= passing.count != 0;
    return passing;
}

static struct prologue read_prologue(struct debug_file *file, const struct elf_file *elf, Dwarf_Die *function,
                                     uint64_t entry)
{
    Dwarf_Addr *ends = NULL;
    struct prologue prologue = {0};
    if (dwarf_entry_breakpoints(function, &ends) > 0)
        prologue = convention_read_prologue(file->arena, elf, entry, ends[0]);
    free(ends);
    return prologue;
}

/* The earliest of a list of locations is the first store's. */
struct passing spills_find(struct debug_file *file, const struct elf_file *elf, Dwarf_Die *function,
                           uint64_t entry, Dwarf_Attribute *location, uint64_t size)
{
    struct prologue prologue = read_prologue(file, elf, function, entry);
    Dwarf_Addr base;
    Dwarf_Addr start;
    Dwarf_Addr end;
    Dwarf_Op *operations;
    size_t count;
    int64_t offset;
    if (!prologue.is_complete ||
        dwarf_getlocations(location, 0, &base, &start, &end, &operations, &count) <= 0 || !count)
        return (struct passing){0};
    bool by_reference = count == 2 && operations[1].atom == DW_OP_deref;
    if (count != 1U + by_reference || !frame_offset(file->arch, &prologue, function, operations, &offset))
        return (struct passing){0};
    struct passing passing = gather(file->arch, &prologue, offset, by_reference ? sizeof(uint64_t) : size);
    passing.by_reference = by_reference;
    passing.is_known &= !by_reference || passing.parts[0].size == sizeof(uint64_t);
    return passing;
}
