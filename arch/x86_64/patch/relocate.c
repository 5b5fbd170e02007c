#include "arch/x86_64/patch/relocate.h"

#include <string.h>

struct relocation {
    struct instruction *first, *end;
    bool *is_taken; /* per byte of the function: it stays, or holds a jump */
    uint64_t size;
    bool can_dispatch;
};

static struct instruction *window_end(const struct relocation *relocation, struct instruction *start)
{
    do
        start++;
    while (start < relocation->end && start->cover == COVER_INSIDE);
    return start;
}

static uint64_t window_size(const struct relocation *relocation, struct instruction *start)
{
    const struct instruction *last = window_end(relocation, start) - 1;
    return last->address + last->length - start->address;
}

static void cover_everything(const struct relocation *relocation)
{
    for (struct instruction *at = relocation->first; at < relocation->end; at++) {
        bool gets_jump = at == relocation->first || at->entry > ENTRY_DIRECT || !at[-1].cover;
        at->cover = gets_jump ? COVER_START : COVER_INSIDE;
        if (at->kind == INSTRUCTION_PINNED)
            at->cover = COVER_NONE;
    }
}

/* A window of one byte has room for no jump. Without a site, it can stay where it is. With one, it joins a
 * neighbour, if only indirect jumps lead to the window's start between them. */
static void mend_single_bytes(const struct relocation *relocation)
{
    for (struct instruction *at = relocation->first; at < relocation->end; at++) {
        if (at->cover != COVER_START || window_size(relocation, at) >= SHORT_JUMP_LENGTH)
            continue;
        bool may_join = at->is_site && relocation->can_dispatch;
        if (may_join && at->entry == ENTRY_INDIRECT && at > relocation->first && at[-1].cover)
            at->cover = COVER_INSIDE;
        else if (may_join && at + 1 < relocation->end && at[1].cover && at[1].entry == ENTRY_INDIRECT)
            at[1].cover = COVER_INSIDE;
        else
            at->cover = COVER_NONE;
    }
}

static void take(const struct relocation *relocation, uint64_t address, uint64_t size)
{
    memset(relocation->is_taken + (address - relocation->first->address), true, size);
}

static uint64_t take_island(const struct relocation *relocation, uint64_t window)
{
    uint64_t base = relocation->first->address;
    uint64_t from = window + SHORT_JUMP_LENGTH - base;
    for (uint64_t at = from > SHORT_JUMP_REACH ? from - SHORT_JUMP_REACH : 0;
         at <= from + SHORT_JUMP_REACH && at + JUMP_LENGTH <= relocation->size; at++) {
        if (!memchr(relocation->is_taken + at, true, JUMP_LENGTH)) {
            take(relocation, base + at, JUMP_LENGTH);
            return base + at;
        }
    }
    return 0;
}

static bool place_jumps(struct arena *arena, const struct relocation *relocation, hop_list *hops)
{
    for (struct instruction *at = relocation->first; at < relocation->end; at++) {
        if (!at->cover && at->is_site && at->kind != INSTRUCTION_PINNED)
            return false;
        if (!at->cover)
            take(relocation, at->address, at->length);
        else if (at->cover == COVER_START)
            take(relocation, at->address,
                 window_size(relocation, at) < JUMP_LENGTH ? SHORT_JUMP_LENGTH : JUMP_LENGTH);
    }
    for (struct instruction *at = relocation->first; at < relocation->end; at++) {
        if (at->cover != COVER_START || window_size(relocation, at) >= JUMP_LENGTH)
            continue;
        vector_push(arena, hops, (struct hop){at->address, take_island(relocation, at->address)});
        if (!vector_last(hops).island)
            return false;
    }
    return true;
}

bool relocate_function(struct arena *arena, struct function_flow *function, hop_list *hops)
{
    struct relocation relocation = {.first = function->instructions.items,
                                    .end = &vector_last(&function->instructions) + 1,
                                    .can_dispatch = true};
    relocation.size = relocation.end[-1].address + relocation.end[-1].length - relocation.first->address;
    relocation.is_taken = arena_array(arena, bool, relocation.size);
    vector_each(instruction, &function->instructions)
        relocation.can_dispatch &= !flow_is_indirect_jump(instruction) || !instruction->uses_stack_pointer;
    size_t known_hops = hops->count;
    cover_everything(&relocation);
    mend_single_bytes(&relocation);
    bool ok = place_jumps(arena, &relocation, hops);
    vector_each(instruction, &function->instructions) {
        instruction->is_reserved = ok;
        instruction->cover = ok ? instruction->cover : COVER_NONE;
    }
    hops->count = ok ? hops->count : known_hops;
    return ok;
}

bool relocate_needs_dispatch(const struct function_flow *function)
{
    vector_each(instruction, &function->instructions)
        if (instruction->cover == COVER_INSIDE && instruction->entry == ENTRY_INDIRECT)
            return true;
    return false;
}
