#include "runtime/inprocess/planning/callee_sites.h"

#include <stdlib.h>

#include "abi/tail_calls.h"

struct callees callee_sites_foresee(struct elf_file *file, const struct bundle *bundle,
                                    const marker_match_list *matches)
{
    struct callees callees = callees_start(&file->arena, file);
    vector_each(match, matches)
        if (!match->marker->adapter)
            callees_add(&callees, match->marker->address, match->is_tail_call);
    vector_each(probe, &bundle->probes) {
        if (probe->attachment.kind != PROBE_USER_CODE)
            continue;
        vector_each(name, &probe->attachment.code.callees) {
            uint64_t address = elf_file_export(file, *name);
            if (address)
                callees_add(&callees, address, true);
        }
    }
    callees_end(&callees);
    return callees;
}

/* Any handler that follows tail calls may run at a callee's exit. */
static uint64_t operands_of_all(const struct bundle *bundle)
{
    uint64_t operands = 0;
    vector_each(probe, &bundle->probes) {
        bool has_tail_call = false;
        if (probe->attachment.kind == PROBE_USER_CODE)
            vector_each(site, &probe->attachment.code.sites)
                has_tail_call |= site->turn == TURN_TAIL_CALL;
        operands |= has_tail_call ? probe->attachment.operands : 0;
    }
    return operands;
}

static bool can_be_followed(const struct callee *callee)
{
    return callee->exits.is_decoded && !callee->exits.jumps_by_return;
}

void callee_sites_add(struct file_plan *plan, const struct bundle *bundle, const struct callees *callees)
{
    struct arena *arena = &plan->file->arena;
    const struct arch *arch = plan->file->arch;
    uint64_t for_handlers = operands_of_all(bundle);
    text_list handlers = {0};
    vector_push(arena, &handlers, CALLEE_EXIT_HANDLER);
    vector_each(callee, &callees->found) {
        vector_each(exit, &(*callee)->exits.exits) {
            if (exit->kind == EXIT_LOOP || !can_be_followed(*callee))
                continue;
            struct marker *marker = arena_new(arena, struct marker);
            *marker = (struct marker){
                .provider = "",
                .name = "",
                .operands = exits_operands(arena, &(*callee)->outline, exit, arch->calls.vector_arguments),
                .address = exit->address};
            vector_push(arena, &plan->sites,
                        (struct planned_site){.address = exit->address,
                                              .order = plan->sites.count,
                                              .marker = marker,
                                              .handlers = handlers,
                                              .operands = exit->kind == EXIT_RETURN
                                                              ? for_handlers
                                                              : exits_wanted(arch, exit->tested),
                                              .ends_pending_calls = true});
        }
    }
}

static int compare_ranges(const void *left, const void *right)
{
    const struct code_range *a = left;
    const struct code_range *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

static void sort_ranges(range_list *ranges)
{
    if (ranges->count)
        qsort(ranges->items, ranges->count, sizeof *ranges->items, compare_ranges);
}

void callee_sites_review(struct file_plan *plan, const struct callees *callees)
{
    struct arena *arena = &plan->file->arena;
    vector_each(callee, &callees->found) {
        bool is_whole = can_be_followed(*callee);
        vector_each(exit, &(*callee)->exits.exits)
            is_whole &= exit->kind == EXIT_LOOP || room_find(&plan->moves, exit->address);
        if (is_whole)
            vector_push(arena, &plan->callees, (*callee)->outline.ranges.items[0]);
        if (is_whole && (*callee)->is_expected)
            vector_push(arena, &plan->expected, (*callee)->outline.entry);
    }
    sort_ranges(&plan->callees);
}

static int compare_with_range(const void *address, const void *item)
{
    uint64_t wanted = *(const uint64_t *)address;
    const struct code_range *range = item;
    return (wanted >= range->end) - (wanted < range->start);
}

bool plan_has_callee(const struct file_plan *plan, uint64_t address)
{
    return plan->callees.count && bsearch(&address, plan->callees.items, plan->callees.count,
                                          sizeof *plan->callees.items, compare_with_range);
}

/* A jump may overlap what follows its instruction, and then needs that to stay as it is. */
static struct code_range bytes_of(const struct file_plan *plan, const struct move *move)
{
    struct branch instruction = {.next = move->address};
    exits_read_branch(plan->file, move->address, &instruction);
    uint64_t jump_end = move->address + (move->role == MOVE_WITH_JUMP && !move->island ? ROOM_JUMP_BYTES : 1);
    return (struct code_range){move->address, instruction.next > jump_end ? instruction.next : jump_end};
}

static bool overlap(struct code_range a, struct code_range b)
{
    return a.start < b.end && b.start < a.end;
}

static struct code_range island_of(const struct move *move)
{
    uint64_t start = move->address + (uint64_t)move->island;
    return (struct code_range){start, start + (move->island ? ROOM_JUMP_BYTES : 0)};
}

static bool moves_collide(const struct file_plan *plan, const struct move *one, const struct move *other)
{
    struct code_range own[] = {bytes_of(plan, one), island_of(one)};
    struct code_range others[] = {bytes_of(plan, other), island_of(other)};
    return overlap(own[0], others[0]) || overlap(own[0], others[1]) || overlap(own[1], others[0]) ||
           overlap(own[1], others[1]);
}

bool plans_collide(const struct file_plan *one, const struct file_plan *other)
{
    const struct move *near = other->moves.items;
    const struct move *end = other->moves.count ? near + other->moves.count : near;
    vector_each(move, &one->moves) {
        while (near < end && near->address + 2 * ROOM_MOVE_REACH < move->address)
            near++;
        for (const struct move *at = near; at < end && at->address <= move->address + 2 * ROOM_MOVE_REACH;
             at++)
            if (moves_collide(one, move, at))
                return true;
    }
    return false;
}
