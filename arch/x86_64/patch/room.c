#include "arch/patch/room.h"

#include <elfutils/libdwelf.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "arch/x86_64/patch/relocate.h"
#include "support/system/cache.h"

struct search {
    struct arena arena;
    const struct elf_file *file;
    const address_list *sites;
    flow_list functions; /* by address */
    hop_list hops;
    bool searches_file;
    bool is_complete; /* every function with a site is known, and the file has been searched for them */
};

static struct function_flow *function_around(struct search *search, uint64_t address)
{
    flow_list *functions = &search->functions;
    size_t at = functions->items ? flow_count_up_to(functions, address) : 0;
    if (at && address < functions->items[at - 1]->frame.end)
        return functions->items[at - 1];
    struct function_flow *function = flow_of_function(&search->arena, search->file, address);
    /* Overlapping functions would each take the same bytes for their own. */
    if (!function || (at && function->frame.start < functions->items[at - 1]->frame.end) ||
        (functions->items && at < functions->count &&
         function->frame.end > functions->items[at]->frame.start))
        return NULL;
    vector_push(&search->arena, functions, function);
    memmove((void *)(functions->items + at + 1), (void *)(functions->items + at),
            (functions->count - 1 - at) * sizeof(struct function_flow *));
    if (search->is_complete)
        flow_find_distant_entries(search->file, &(flow_list){&function, 1, 1});
    return functions->items[at] = function;
}

static uint64_t find_island(struct search *search, uint64_t window, bool by_force, bool in_neighbours)
{
    uint64_t low = window + SHORT_JUMP_LENGTH - SHORT_JUMP_REACH;
    uint64_t high = window + SHORT_JUMP_LENGTH + SHORT_JUMP_REACH;
    uint64_t island = window_reserve_island(function_around(search, window), low, high, by_force);
    for (uint64_t address = low; in_neighbours && address <= high && !island; address++) {
        struct function_flow *function = function_around(search, address);
        if (!function)
            continue;
        island = window_reserve_island(function, low, high, by_force);
        address = function->frame.end - 1;
    }
    return island;
}

static void cover_with_hop(struct search *search, struct function_flow *function, struct instruction *site,
                           bool in_neighbours)
{
    size_t size = function->instructions.count * sizeof *site;
    struct instruction *before = arena_copy(NULL, function->instructions.items, size);
    if (window_cover(function, site, SHORT_JUMP_LENGTH)) {
        while (site->cover != COVER_START)
            site--;
        uint64_t island = find_island(search, site->address, false, in_neighbours);
        island = island ? island : find_island(search, site->address, true, in_neighbours);
        if (island)
            vector_push(&search->arena, &search->hops, (struct hop){site->address, island});
        else
            memcpy(function->instructions.items, before, size);
        /* A later window must not take this one in, as its island would then be lost. */
        for (struct instruction *at = site; island && at <= &vector_last(&function->instructions) &&
                                            (at == site || at->cover == COVER_INSIDE);
             at++)
            at->is_reserved = true;
    }
    free(before);
}

static bool cover_with_windows(struct function_flow *function)
{
    bool all = true;
    vector_each(instruction, &function->instructions)
        if (instruction->is_site && instruction->kind != INSTRUCTION_PINNED)
            all &= window_cover(function, instruction, JUMP_LENGTH);
    return all;
}

static bool cover_with_hops(struct search *search, struct function_flow *function, bool in_neighbours)
{
    bool all = true;
    vector_each(instruction, &function->instructions) {
        if (!instruction->is_site || instruction->cover || instruction->kind == INSTRUCTION_PINNED)
            continue;
        cover_with_hop(search, function, instruction, in_neighbours);
        all &= instruction->cover != COVER_NONE;
    }
    return all;
}

/* Windows cost the least at run time, and a whole copy the most. A copy has to be chosen before a neighbour
 * has put an island in the function, so hops are first tried on each function's own bytes. */
static bool cover_alone(struct search *search, struct function_flow *function)
{
    if (cover_with_windows(function))
        return true;
    size_t known_hops = search->hops.count;
    if (cover_with_hops(search, function, false))
        return true;
    search->hops.count = known_hops;
    vector_each(instruction, &function->instructions) {
        instruction->cover = COVER_NONE;
        instruction->is_reserved = false;
    }
    return relocate_function(&search->arena, function, &search->hops) || cover_with_windows(function);
}

static void cover_sites(struct search *search)
{
    vector_each(address, search->sites) {
        struct function_flow *function = function_around(search, *address);
        struct instruction *site = function ? flow_instruction_at(function, *address) : NULL;
        if (site)
            site->is_site = true;
    }
    if (search->searches_file)
        flow_find_distant_entries(search->file, &search->functions);
    search->is_complete = true;
    flow_list crowded = {0};
    vector_each(function, &search->functions)
        if (!cover_alone(search, *function))
            vector_push(&search->arena, &crowded, *function);
    vector_each(function, &crowded)
        cover_with_hops(search, *function, true);
}

static void add_moves(struct arena *arena, const struct function_flow *function, move_list *moves)
{
    bool dispatches = relocate_needs_dispatch(function);
    vector_each(instruction, &function->instructions) {
        struct move move = {instruction->address, function->frame.start, 0, MOVE_AIMED, 0};
        const struct instruction *target =
            flow_is_direct_branch(instruction) ? flow_instruction_at(function, instruction->target) : NULL;
        if (instruction->cover)
            move.role = instruction->cover == COVER_START ? MOVE_WITH_JUMP : MOVE_INSIDE;
        else if (!target || target->cover != COVER_INSIDE)
            continue;
        if (dispatches && flow_is_indirect_jump(instruction))
            move.flags |= MOVE_DISPATCHES;
        if (move.role == MOVE_INSIDE && instruction->entry == ENTRY_INDIRECT)
            move.flags |= MOVE_DISPATCHED;
        vector_push(arena, moves, move);
    }
}

static move_list analyse(struct arena *arena, const struct elf_file *file, const address_list *sites,
                         bool searches_file)
{
    struct search search = {.file = file, .sites = sites, .searches_file = searches_file};
    move_list moves = {0};
    cover_sites(&search);
    vector_each(function, &search.functions)
        add_moves(arena, *function, &moves);
    vector_each(hop, &search.hops)
        ((struct move *)room_find(&moves, hop->window))->island = (int32_t)(hop->island - hop->window);
    arena_free(&search.arena);
    return moves;
}

/* Whoever makes a file chooses its build-id, and stripping keeps it. So the key has more than that. The time
 * of this program's own file stands for the version of the analysis. */
static char *cache_key(const struct elf_file *file, const address_list *sites)
{
    const uint8_t *identity;
    struct stat own;
    ssize_t size = dwelf_elf_gnu_build_id(file->elf, (const void **)&identity);
    if (size <= 0 || stat("/proc/self/exe", &own) != 0)
        return NULL;
    struct buffer key = {0};
    buffer_add_text(&key, "room ");
    for (ssize_t i = 0; i < size; i++)
        buffer_printf(&key, "%02x", identity[i]);
    buffer_printf(&key, " %zu %u %lld %lld.%ld", file->size, file->status.st_uid,
                  (long long)file->status.st_mtime, (long long)own.st_mtime, own.st_mtim.tv_nsec);
    vector_each(address, sites)
        buffer_printf(&key, " %" PRIx64, *address);
    return buffer_finish(&key, NULL);
}

move_list room_make(struct arena *arena, const struct elf_file *file, const address_list *sites,
                    bool searches_file)
{
    char *key = searches_file ? cache_key(file, sites) : NULL;
    struct buffer stored = {0};
    move_list moves = {0};
    if (key && cache_read(key, &stored)) {
        moves.count = stored.length / sizeof(struct move);
        moves.items = (struct move *)buffer_finish(&stored, arena);
    } else if (sites->count) {
        moves = analyse(arena, file, sites, searches_file);
        if (key)
            cache_write(key, moves.items, moves.count * sizeof(struct move));
    }
    free(key);
    return moves;
}

static int compare_move(const void *address, const void *move)
{
    uint64_t wanted = *(const uint64_t *)address;
    uint64_t actual = ((const struct move *)move)->address;
    return (wanted > actual) - (wanted < actual);
}

const struct move *room_find(const move_list *moves, uint64_t address)
{
    const struct move *move =
        moves->count ? bsearch(&address, moves->items, moves->count, sizeof *move, compare_move) : NULL;
    return move && move->role != MOVE_AIMED ? move : NULL;
}
