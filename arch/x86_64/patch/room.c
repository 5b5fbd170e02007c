#include "arch/patch/room.h"

#include <elfutils/libdwelf.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "arch/x86_64/patch/references.h"
#include "arch/x86_64/patch/relocate.h"
#include "support/system/cache.h"

const uint64_t ROOM_JUMP_BYTES = JUMP_LENGTH;
const uint64_t ROOM_MOVE_REACH = SHORT_JUMP_LENGTH + SHORT_JUMP_REACH + JUMP_LENGTH;

enum {
    SITES_FOR_SHAPES = 32
};

struct search {
    struct arena arena;
    const struct elf_file *file;
    struct flow_reader reader;
    const address_list *sites;
    flow_list functions; /* by address */
    hop_list hops;
    bool searches_file;
};

/* Of those found so far. The padding after a function counts as part of it. */
static struct function_flow *function_around(const struct search *search, uint64_t address)
{
    size_t at = search->functions.items ? flow_count_up_to(&search->functions, address) : 0;
    struct function_flow *function = at ? search->functions.items[at - 1] : NULL;
    return function && address < flow_end(function) ? function : NULL;
}

/* Overlapping functions would each take the same bytes for their own, so the second is turned away. */
static bool add_function(struct search *search, struct function_flow *function)
{
    flow_list *functions = &search->functions;
    if (!function)
        return false;
    size_t at = functions->items ? flow_count_up_to(functions, function->frame.start) : 0;
    if (function_around(search, function->frame.start) ||
        (functions->items && at < functions->count && flow_end(function) > functions->items[at]->frame.start))
        return false;
    vector_push(&search->arena, functions, function);
    memmove((void *)(functions->items + at + 1), (void *)(functions->items + at),
            (functions->count - 1 - at) * sizeof(struct function_flow *));
    functions->items[at] = function;
    return true;
}

static struct instruction *instruction_at(const struct search *search, uint64_t address)
{
    const struct function_flow *function = function_around(search, address);
    return function ? flow_instruction_at(function, address) : NULL;
}

static void mark_distant_entries(const struct search *search, const flow_list *functions, bool searches_file)
{
    flow_mark_language_entries(search->file, functions);
    if (searches_file)
        references_mark(search->file, functions);
}

static void find_sites(struct search *search)
{
    uint64_t tried_until = 0;
    vector_each(address, search->sites) {
        struct frame frame;
        if (*address < tried_until || function_around(search, *address) ||
            add_function(search, flow_of_function(&search->arena, &search->reader, *address)))
            continue;
        tried_until = frame_find(search->file, *address, &frame) ? frame.end : 0;
    }
    vector_each(address, search->sites) {
        const GElf_Phdr *segment = elf_file_segment_at(search->file, *address);
        if (!segment || !(segment->p_flags & PF_X))
            continue;
        if (!function_around(search, *address))
            add_function(search, flow_of_instruction(&search->arena, search->file, *address));
        struct instruction *site = instruction_at(search, *address);
        if (site)
            site->is_site = !site->is_far;
        /* Padding that has a site is code that no symbol describes. */
        if (site && site->address >= function_around(search, *address)->frame.end)
            site->entry = ENTRY_FIXED;
    }
    mark_distant_entries(search, &search->functions, search->searches_file);
}

/* Adds the functions within a short jump of these sites, all at once, as that takes a search of the file. */
static void find_neighbours(struct search *search, const address_list *sites)
{
    flow_list added = {0};
    uint64_t last_tried = 0;
    uint64_t address = 0;
    vector_each(site, sites) {
        if (address + SHORT_JUMP_REACH < *site)
            address = *site - SHORT_JUMP_REACH;
        while (address <= *site + SHORT_JUMP_LENGTH + SHORT_JUMP_REACH) {
            struct function_flow *function = function_around(search, address);
            struct frame frame;
            if (!function && frame_find(search->file, address, &frame) && frame.start != last_tried) {
                last_tried = frame.start;
                function = flow_of_function(&search->arena, &search->reader, address);
                if (add_function(search, function))
                    vector_push(&search->arena, &added, function);
            }
            function = function_around(search, address);
            address = function ? flow_end(function) : address + 1;
        }
    }
    mark_distant_entries(search, &added, true);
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
        address = flow_end(function) - 1;
    }
    return island;
}

static void cover_with_hop(struct search *search, struct function_flow *function, struct instruction *site,
                           bool in_neighbours)
{
    size_t size = function->instructions.count * sizeof *site;
    struct instruction *before = arena_copy(NULL, function->instructions.items, size);
    if (window_cover_for_hop(function, site)) {
        while (site->cover != COVER_START)
            site--;
        uint64_t island = find_island(search, site->address, false, in_neighbours);
        island = island ? island : find_island(search, site->address, true, in_neighbours);
        if (island)
            vector_push(&search->arena, &search->hops, (struct hop){site->address, island});
        else
            memcpy(function->instructions.items, before, size);
        /* A later window must not take this one in, as its island would then be lost. */
        if (island)
            window_reserve(function, site);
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
static void cover_alone(struct search *search, struct function_flow *function)
{
    size_t known_hops = search->hops.count;
    if (cover_with_windows(function) || cover_with_hops(search, function, false))
        return;
    search->hops.count = known_hops;
    vector_each(instruction, &function->instructions) {
        instruction->cover = COVER_NONE;
        instruction->is_reserved = false;
    }
    if (!relocate_function(&search->arena, function, &search->hops))
        cover_with_windows(function);
}

static address_list uncovered_sites(struct search *search)
{
    address_list sites = {0};
    vector_each(address, search->sites) {
        const struct instruction *site = instruction_at(search, *address);
        if (site && site->is_site && !site->cover)
            vector_push(&search->arena, &sites, *address);
    }
    return sites;
}

/* A jump from the site's window overlaps the windows after it, and so on until one has room for a whole jump.
 */
static void cover_followers(const struct search *search, uint64_t site)
{
    struct instruction *next = instruction_at(search, site);
    while (next->cover != COVER_START)
        next--;
    for (; next && next->address <= site + SHORT_JUMP_REACH;
         next = instruction_at(search, next->address + next->length)) {
        struct function_flow *function = function_around(search, next->address);
        window_cover_optional(function, next);
        if (next->cover == COVER_START && window_length(function, next) >= JUMP_LENGTH)
            return;
    }
}

static void cover_sites(struct search *search)
{
    find_sites(search);
    vector_each(function, &search->functions)
        cover_alone(search, *function);
    address_list crowded = uncovered_sites(search);
    find_neighbours(search, &crowded);
    vector_each(address, &crowded) {
        struct instruction *site = instruction_at(search, *address);
        if (!site->cover && site->kind != INSTRUCTION_PINNED)
            cover_with_hop(search, function_around(search, *address), site, true);
    }
    crowded = uncovered_sites(search);
    vector_each(address, &crowded)
        window_cover_short(function_around(search, *address), instruction_at(search, *address));
    vector_each(address, &crowded)
        cover_followers(search, *address);
}

static void add_moves(struct arena *arena, const struct flow_reader *reader,
                      const struct function_flow *function, move_list *moves)
{
    bool dispatches = relocate_needs_dispatch(function);
    bool has_inner_entry = false;
    vector_each(instruction, &function->instructions)
        has_inner_entry |= instruction->cover == COVER_INSIDE && instruction->entry;
    vector_each(instruction, &function->instructions) {
        struct move move = {
            .address = instruction->address, .function = function->frame.start, .role = MOVE_AIMED};
        const struct instruction *target = has_inner_entry && flow_is_direct_branch(instruction)
                                               ? flow_instruction_at(function, instruction->target)
                                               : NULL;
        if (instruction->cover)
            move.role = instruction->cover == COVER_START ? MOVE_WITH_JUMP : MOVE_INSIDE;
        else if (!target || target->cover != COVER_INSIDE)
            continue;
        if (move.role == MOVE_WITH_JUMP) {
            size_t length = window_length(function, instruction);
            move.length = (uint8_t)(length < JUMP_LENGTH ? length : JUMP_LENGTH);
        }
        if (move.role == MOVE_WITH_JUMP && instruction->awaits_preemption)
            move.flags |= MOVE_BRAKES;
        if (instruction->is_site && flags_are_dead(reader, instruction->address))
            move.flags |= MOVE_FLAGS_DEAD;
        if (instruction->is_optional)
            move.flags |= MOVE_OPTIONAL;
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
    search.reader = sites->count < SITES_FOR_SHAPES ? (struct flow_reader){.file = file}
                                                    : reader_start(&search.arena, file);
    move_list moves = {0};
    cover_sites(&search);
    vector_each(function, &search.functions)
        add_moves(arena, &search.reader, *function, &moves);
    vector_each(hop, &search.hops) {
        struct move *move = (struct move *)room_find(&moves, hop->window);
        move->island = (int32_t)(hop->island - hop->window);
        /* A window that has grown since may have an island in it. */
        move->length = move->length < JUMP_LENGTH ? move->length : SHORT_JUMP_LENGTH;
    }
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
    char *key = searches_file && cache_is_on() ? cache_key(file, sites) : NULL;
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

const char *room_obstacle(const struct elf_file *file, uint64_t address)
{
    const GElf_Phdr *segment = elf_file_segment_at(file, address);
    struct instruction instruction;
    if (!segment || !(segment->p_flags & PF_X))
        return "it lies outside the file's code";
    if (!flow_read(file, address, &instruction))
        return "the bytes there are no instruction that tscript knows";
    return instruction.is_far ? "the instruction there changes the code segment, and cannot move"
                              : "it lies inside another instruction";
}
