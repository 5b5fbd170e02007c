#include "debuginfo/code/sharing.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    NEIGHBOURS = 8 /* on each side. Routines that share code come from one source file. */
};

static void start(struct sharing *sharing, const struct debug_file *file, const struct elf_file *elf)
{
    sharing->functions = callees_start_in(file, elf);
    address_list starts = frame_starts(file->arena, elf);
    vector_each(symbol, &file->symbols)
        if (symbol->is_function && symbol->size)
            vector_push(file->arena, &starts, symbol->address);
    address_list_sort(&starts);
    vector_each(address, &starts)
        if (!sharing->starts.count || vector_last(&sharing->starts) != *address)
            vector_push(file->arena, &sharing->starts, *address);
}

static bool has_rules(const struct function_outline *outline, uint64_t address)
{
    Dwarf_Frame *rules = exits_frame_at(outline, address);
    bool has = rules;
    free(rules);
    return has;
}

/* What starts with a frame cannot be called, and so is a cold part. A jump to the start of anything else is a
 * call, unless that `comes_back`. */
static enum exit_sharing take_in(struct sharing *sharing, struct function_outline *outline, uint64_t address,
                                 bool comes_back)
{
    struct arena *arena = sharing->functions.arena;
    const struct elf_file *elf = sharing->functions.elf;
    struct frame frame;
    if (ranges_contain(&outline->ranges, address) || !frame_find(elf, address, &frame) ||
        ranges_contain(&outline->ranges, frame.start) ||
        code_range_has((struct code_range){frame.start, frame.end}, outline->entry))
        return EXITS_OWN;
    bool is_cold = exits_has_frame(elf, outline, frame.start);
    if (!is_cold && address == frame.start && !comes_back)
        return EXITS_OWN;
    vector_push(arena, &outline->ranges, (struct code_range){frame.start, frame.end});
    if (is_cold)
        return EXITS_OWN;
    const char *key = arena_printf(arena, "%" PRIx64, frame.start);
    bool is_others = map_get(&sharing->borrowed, key) || debug_file_symbol_at(outline->debug, frame.start);
    map_put(arena, &sharing->borrowed, key, sharing);
    return is_others ? EXITS_BORROWED : EXITS_SHARED;
}

static bool is_past_entry(const struct function_outline *outline, uint64_t address)
{
    return address != outline->entry && ranges_contain(&outline->ranges, address);
}

static bool is_joined_from(struct sharing *sharing, const struct function_outline *outline, uint64_t address)
{
    const struct callee *other =
        ranges_contain(&outline->ranges, address) ? NULL : callees_read(&sharing->functions, address);
    if (!other)
        return false;
    vector_each(exit, &other->exits.exits)
        if (is_past_entry(outline, exit->destination))
            return true;
    vector_each(part, &other->exits.parts)
        if (is_past_entry(outline, *part))
            return true;
    return false;
}

static bool is_joined_by_neighbour(struct sharing *sharing, const struct function_outline *outline)
{
    const address_list *starts = &sharing->starts;
    size_t place = 0;
    for (size_t count = starts->count; count > 1; count -= count / 2)
        place += starts->items[place + count / 2] <= outline->entry ? count / 2 : 0;
    for (size_t i = place > NEIGHBOURS ? place - NEIGHBOURS : 0; i < starts->count && i <= place + NEIGHBOURS;
         i++)
        if (is_joined_from(sharing, outline, starts->items[i]))
            return true;
    return false;
}

static enum exit_sharing more(enum exit_sharing one, enum exit_sharing other)
{
    return one > other ? one : other;
}

/* A jump with no frame is followed as a tail call. Without unwinding rules there is
 * no telling, so a jump into the middle of a function is then taken to have one. */
enum exit_sharing sharing_complete(struct sharing *sharing, const struct elf_file *elf,
                                   struct function_outline *outline)
{
    if (!sharing->functions.arena)
        start(sharing, outline->debug, elf);
    enum exit_sharing found = EXITS_OWN;
    for (size_t i = 0; i < outline->ranges.count; i++) {
        const struct callee *own = callees_read(&sharing->functions, outline->ranges.items[i].start);
        if (!own)
            continue;
        vector_each(part, &own->exits.parts)
            found = more(found, take_in(sharing, outline, *part, false));
        vector_each(exit, &own->exits.exits) {
            if (!exit->destination || exit->slot)
                continue;
            bool comes_back = is_joined_from(sharing, outline, exit->destination);
            if (comes_back || !has_rules(outline, exit->address))
                found = more(found, take_in(sharing, outline, exit->destination, comes_back));
        }
    }
    return found == EXITS_OWN && is_joined_by_neighbour(sharing, outline) ? EXITS_SHARED : found;
}
