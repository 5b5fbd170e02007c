#include "debuginfo/code/callees.h"

#include <inttypes.h>

struct visit {
    uint64_t address;
    bool is_expected;
};

struct callees callees_start(struct arena *arena, const struct elf_file *elf)
{
    return (struct callees){
        .arena = arena, .elf = elf, .rules = dwarf_getcfi_elf(elf->elf), .go_text = exits_go_text(elf)};
}

struct callees callees_start_in(const struct debug_file *file, const struct elf_file *elf)
{
    return (struct callees){.arena = file->arena, .elf = elf, .debug = file, .go_text = exits_go_text(elf)};
}

static const char *key_of(const struct callees *callees, uint64_t start)
{
    return arena_printf(callees->arena, "%" PRIx64, start);
}

void callees_exclude(struct callees *callees, uint64_t start)
{
    struct callee *callee = arena_new(callees->arena, struct callee);
    callee->is_expected = true;
    map_put(callees->arena, &callees->by_start, key_of(callees, start), callee);
}

static struct callee *read_callee(struct callees *callees, const struct frame *frame)
{
    struct callee *callee = arena_new(callees->arena, struct callee);
    bool is_go = code_range_has(callees->go_text, frame->start);
    callee->outline = (struct function_outline){.entry = frame->start,
                                                .convention = is_go ? CONVENTION_GO : CONVENTION_C,
                                                .debug = callees->debug,
                                                .rules = callees->rules};
    vector_push(callees->arena, &callee->outline.ranges, (struct code_range){frame->start, frame->end});
    callee->exits = exits_find(callees->arena, callees->elf, &callee->outline);
    callee->outline.rules = NULL;
    map_put(callees->arena, &callees->by_start, key_of(callees, frame->start), callee);
    vector_push(callees->arena, &callees->found, callee);
    return callee;
}

void callees_add(struct callees *callees, uint64_t address, bool is_expected)
{
    VECTOR(struct visit) due = {0};
    vector_push(callees->arena, &due, (struct visit){address, is_expected});
    while (due.count) {
        struct visit visit = due.items[--due.count];
        struct frame frame;
        if (!frame_find(callees->elf, visit.address, &frame))
            continue;
        struct callee *callee = map_get(&callees->by_start, key_of(callees, frame.start));
        if (callee && (callee->is_expected || !visit.is_expected))
            continue;
        callee = callee ? callee : read_callee(callees, &frame);
        callee->is_expected = visit.is_expected;
        vector_each(part, &callee->exits.parts)
            vector_push(callees->arena, &due, (struct visit){*part, visit.is_expected});
        vector_each(exit, &callee->exits.exits)
            if (visit.is_expected && exit->destination && !exit->slot)
                vector_push(callees->arena, &due, (struct visit){exit->destination, true});
    }
}

const struct callee *callees_read(struct callees *callees, uint64_t address)
{
    struct frame frame;
    if (!frame_find(callees->elf, address, &frame))
        return NULL;
    const struct callee *callee = map_get(&callees->by_start, key_of(callees, frame.start));
    return callee ? callee : read_callee(callees, &frame);
}

text_list callees_take_imports(struct callees *callees)
{
    if (!callees->taken)
        callees->imports = elf_file_imports(callees->arena, callees->elf);
    text_list names = {0};
    for (; callees->taken < callees->found.count; callees->taken++) {
        vector_each(exit, &callees->found.items[callees->taken]->exits.exits) {
            const char *name = imports_name(&callees->imports, exit->slot);
            if (name)
                text_list_add(callees->arena, &names, name);
        }
    }
    return names;
}

void callees_end(struct callees *callees)
{
    if (callees->rules)
        dwarf_cfi_end(callees->rules);
    callees->rules = NULL;
}
