#include "arch/x86_64/patch/window.h"

#include <stdlib.h>

enum {
    MAX_INSTRUCTIONS = 16
};

/* What a window may include, from the most welcome to the least. */
enum licence {
    LICENCE_FAULTLESS, /* but for sites. A fault in a copy is hidden only while the supervisor lives. */
    LICENCE_PLAIN,
    LICENCE_CALL,    /* a call as its last instruction, which has to be emulated */
    LICENCE_ENTRIES, /* targets of direct branches, which then have to be pointed at the trampoline */
};

struct range {
    size_t first, end;
};

/* A window that touches part of another takes in all of it. */
static struct range widen(const struct function_flow *function, struct range range)
{
    const struct instruction *instructions = function->instructions.items;
    while (instructions[range.first].cover == COVER_INSIDE)
        range.first--;
    while (range.end < function->instructions.count && instructions[range.end].cover == COVER_INSIDE)
        range.end++;
    return range;
}

static bool is_allowed(const struct function_flow *function, struct range range, enum licence licence,
                       size_t least)
{
    size_t length = 0;
    for (size_t i = range.first; i < range.end; i++) {
        const struct instruction *instruction = &function->instructions.items[i];
        bool is_new_entry = i > range.first && instruction->entry && instruction->cover != COVER_INSIDE;
        if (instruction->kind == INSTRUCTION_PINNED || instruction->is_reserved ||
            (instruction->may_fault && !instruction->is_site && licence < LICENCE_PLAIN) ||
            (instruction->kind == INSTRUCTION_CALL && licence < LICENCE_CALL) ||
            (is_new_entry && (instruction->entry > ENTRY_DIRECT || licence < LICENCE_ENTRIES)))
            return false;
        length += instruction->length;
    }
    return length >= least;
}

static void cover(const struct function_flow *function, struct range range)
{
    for (size_t i = range.first; i < range.end; i++)
        function->instructions.items[i].cover = i == range.first ? COVER_START : COVER_INSIDE;
}

static bool search(struct function_flow *function, size_t site, enum licence most, size_t length);

/* A short branch cannot reach a trampoline, so it has to move into one itself. */
static bool move_short_branches(struct function_flow *function)
{
    for (size_t i = 0; i < function->instructions.count; i++) {
        const struct instruction *branch = &function->instructions.items[i];
        if (branch->cover || !flow_is_direct_branch(branch) || branch->field_size == sizeof(int32_t))
            continue;
        const struct instruction *target = flow_instruction_at(function, branch->target);
        if (target && target->cover == COVER_INSIDE && !search(function, i, LICENCE_CALL, JUMP_LENGTH))
            return false;
    }
    return true;
}

static bool try_with_entries(struct function_flow *function, struct range range)
{
    size_t count = function->instructions.count;
    uint8_t *before = arena_array(NULL, uint8_t, count);
    for (size_t i = 0; i < count; i++)
        before[i] = function->instructions.items[i].cover;
    cover(function, range);
    bool ok = move_short_branches(function);
    for (size_t i = 0; !ok && i < count; i++)
        function->instructions.items[i].cover = before[i];
    free(before);
    return ok;
}

static bool search_with(struct function_flow *function, size_t site, enum licence licence, size_t length)
{
    for (size_t count = 1; count <= MAX_INSTRUCTIONS; count++) {
        for (size_t before = 0; before < count && before <= site; before++) {
            if (site - before + count > function->instructions.count)
                continue;
            struct range range = widen(function, (struct range){site - before, site - before + count});
            if (!is_allowed(function, range, licence, length))
                continue;
            if (licence == LICENCE_ENTRIES && !try_with_entries(function, range))
                continue;
            if (licence != LICENCE_ENTRIES)
                cover(function, range);
            return true;
        }
    }
    return false;
}

static bool search(struct function_flow *function, size_t site, enum licence most, size_t length)
{
    for (enum licence licence = LICENCE_FAULTLESS; licence <= most; licence++)
        if (search_with(function, site, licence, length))
            return true;
    return false;
}

bool window_cover(struct function_flow *function, const struct instruction *site, size_t length)
{
    return site->cover ||
           search(function, (size_t)(site - function->instructions.items), LICENCE_ENTRIES, length);
}

bool window_cover_for_hop(struct function_flow *function, const struct instruction *site)
{
    if (!window_cover(function, site, SHORT_JUMP_LENGTH))
        return false;
    size_t index = (size_t)(site - function->instructions.items);
    struct range range = widen(function, (struct range){index, index + 1});
    const struct instruction *next = &function->instructions.items[range.end++];
    if (range.end <= function->instructions.count && next->is_site && !next->cover && next->length == 1 &&
        is_allowed(function, range, LICENCE_PLAIN, SHORT_JUMP_LENGTH))
        cover(function, range);
    return true;
}

void window_cover_short(struct function_flow *function, struct instruction *site)
{
    size_t length = JUMP_LENGTH - 1;
    while (length && !window_cover(function, site, length))
        length--;
    if (!site->cover)
        site->cover = COVER_START;
    window_reserve(function, site);
}

void window_reserve(struct function_flow *function, const struct instruction *member)
{
    size_t index = (size_t)(member - function->instructions.items);
    struct range range = widen(function, (struct range){index, index + 1});
    for (size_t i = range.first; i < range.end; i++)
        function->instructions.items[i].is_reserved = true;
}

size_t window_length(const struct function_flow *function, const struct instruction *start)
{
    size_t index = (size_t)(start - function->instructions.items);
    const struct instruction *last =
        &function->instructions.items[widen(function, (struct range){index, index + 1}).end - 1];
    return last->address + last->length - start->address;
}

/* Such a window may be left unpatched, so nothing in it may need to change. */
static bool can_be_optional(const struct function_flow *function, const struct instruction *instruction)
{
    const struct instruction *target =
        flow_is_direct_branch(instruction) ? flow_instruction_at(function, instruction->target) : NULL;
    return !instruction->cover && !instruction->is_reserved && !instruction->is_site &&
           instruction->kind != INSTRUCTION_PINNED && !(target && target->cover == COVER_INSIDE);
}

void window_cover_optional(struct function_flow *function, struct instruction *start)
{
    for (struct instruction *at = start;
         at <= &vector_last(&function->instructions) && at->address - start->address < JUMP_LENGTH &&
         can_be_optional(function, at) && (at == start || !at->entry);
         at++) {
        at->cover = at == start ? COVER_START : COVER_INSIDE;
        at->is_optional = at == start;
    }
}

/* The uncovered instructions from `first` on that make up `length` bytes, or an empty range. */
static struct range free_run(const struct function_flow *function, size_t first, size_t length,
                             bool only_padding)
{
    struct range range = {first, first};
    for (size_t found = 0; found < length; found += function->instructions.items[range.end++].length) {
        const struct instruction *next = &function->instructions.items[range.end];
        if (range.end == function->instructions.count || next->cover || next->is_reserved ||
            (only_padding && (next->kind != INSTRUCTION_PADDING || next->entry || next->is_site)))
            return (struct range){0};
    }
    return range;
}

uint64_t window_reserve_island(struct function_flow *function, uint64_t low, uint64_t high, bool by_force)
{
    size_t length = by_force ? 2 * JUMP_LENGTH : JUMP_LENGTH;
    for (size_t i = !by_force; i < function->instructions.count; i++) {
        const struct instruction *first = &function->instructions.items[i];
        uint64_t island = first->address + length - JUMP_LENGTH;
        if (island < low || island > high || (!by_force && !flow_ends_at(first - 1)))
            continue;
        struct range range = free_run(function, i, length, !by_force);
        if (!is_allowed(function, range, LICENCE_PLAIN, length))
            continue;
        if (by_force)
            cover(function, range);
        for (size_t j = range.first; j < range.end; j++)
            function->instructions.items[j].is_reserved = true;
        return island;
    }
    return 0;
}
