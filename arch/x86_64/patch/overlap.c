#include "arch/x86_64/patch/overlap.h"

#include <stdlib.h>
#include <string.h>

#include "arch/x86_64/patch/window.h"
#include "support/system/page.h"

enum {
    JUMP_OPCODE = 0xe9,
    TRAP_OPCODE = 0xcc,
    LONGEST_OVERLAP = JUMP_LENGTH - 1,
    /* An earlier jump may have any byte of this one for its highest. From a program at a low address, these
     * lead above the heap and yet within reach of the trampolines. */
    FIRST_HELPFUL_BYTE = 0x54,
    LAST_HELPFUL_BYTE = 0x7b,
    LARGEST_GROUP = 64, /* of jumps that are chosen again together */
    ATTEMPTS = 128,
    THRIFTY_ATTEMPTS = 16, /* these prefer the pages that have relays already */
    PAGES_PER_ATTEMPT = 4,
};

/* A jump ignores the prefixes that name a segment, and REX. As a distance's highest byte each leads upward,
 * which is the only way from a program at a low address. */
static const uint8_t IGNORED_PREFIXES[] = {0x26, 0x3e, 0x4f, 0x64, 0x65};

/* The patch at the start of a window, whose bytes are yet to be chosen. */
struct jump {
    struct patch *patch;
    uint64_t copy;
    uint64_t relay;             /* or 0 */
    uint8_t plain[JUMP_LENGTH]; /* its bytes without a relay, which depend on no others */
    bool needs_relay;
    bool is_trap;
};

struct page {
    uint64_t address;
    int relays;
    bool *is_taken; /* per byte, on the heap */
};

struct layout {
    struct arena arena;
    const struct elf_file *file;
    const struct placement *placement;
    const struct patch *patches_end;
    VECTOR(struct jump) jumps; /* by address */
    VECTOR(struct page) pages;
    uint64_t random;
};

/* Any well-spread sequence would do. This is a linear congruential one. */
static uint32_t draw(struct layout *layout)
{
    layout->random = layout->random * UINT64_C(6364136223846793005) + 1;
    return (uint32_t)(layout->random >> 32);
}

static struct page *page_at(const struct layout *layout, uint64_t address)
{
    for (size_t i = layout->pages.count; i-- > 0;)
        if (layout->pages.items[i].address == page_start(address))
            return &layout->pages.items[i];
    return NULL;
}

static struct page *add_page(struct layout *layout, uint64_t address)
{
    struct page *page = page_at(layout, address);
    if (page)
        return page;
    vector_push(&layout->arena, &layout->pages,
                (struct page){page_start(address), 0, arena_array(NULL, bool, page_size())});
    return &vector_last(&layout->pages);
}

static void drop_if_empty(struct layout *layout, struct page *page)
{
    if (page->relays)
        return;
    free(page->is_taken);
    *page = layout->pages.items[--layout->pages.count];
}

static void set_relay_taken(struct layout *layout, uint64_t relay, bool is_taken)
{
    if (!relay)
        return;
    struct page *page = add_page(layout, relay);
    memset(page->is_taken + (relay - page->address), is_taken, JUMP_LENGTH);
    page->relays += is_taken ? 1 : -1;
    drop_if_empty(layout, page);
}

static bool is_free_page(const struct layout *layout, uint64_t address)
{
    vector_each(range, &layout->placement->free)
        if (address >= range->address && address - range->address < range->size)
            return true;
    return false;
}

/* The addresses that a jump can lead to, given the bytes that it overlaps. */
struct reach {
    uint64_t first, count;
    uint64_t base; /* which distances count from */
};

/* Searches the part of the page that is within reach, from a random place on. Returns 0 if it is full. */
static uint64_t find_on_page(struct layout *layout, const struct page *page, struct reach reach,
                             uint64_t copy)
{
    uint64_t low = reach.first > page->address ? reach.first : page->address;
    uint64_t high = page->address + page_size() - JUMP_LENGTH + 1;
    high = reach.first + reach.count < high ? reach.first + reach.count : high;
    if (low >= high || page->address - copy + TRAMPOLINE_REACH > 2 * TRAMPOLINE_REACH)
        return 0;
    uint64_t start = draw(layout);
    for (uint64_t i = 0; i < high - low; i++) {
        uint64_t relay = low + (start + i) % (high - low);
        uint8_t low_byte = (uint8_t)(relay - reach.base);
        if (!layout->file->is_position_independent && reach.count > 1 &&
            (low_byte < FIRST_HELPFUL_BYTE || low_byte > LAST_HELPFUL_BYTE))
            continue;
        if (!memchr(page->is_taken + (relay - page->address), true, JUMP_LENGTH))
            return relay;
    }
    return 0;
}

static uint64_t find_relay(struct layout *layout, struct reach reach, uint64_t copy, bool is_thrifty)
{
    uint64_t relay = 0;
    for (size_t i = layout->pages.count; is_thrifty && i-- > 0 && !relay;)
        relay = find_on_page(layout, &layout->pages.items[i], reach, copy);
    for (int i = 0; i < PAGES_PER_ATTEMPT && !relay; i++) {
        uint64_t address = page_start(reach.first + draw(layout) % reach.count);
        if (!is_free_page(layout, address))
            continue;
        struct page *page = add_page(layout, address);
        relay = find_on_page(layout, page, reach, copy);
        drop_if_empty(layout, page);
    }
    return relay;
}

/* Copies the bytes that will follow the patch in memory, and returns how many of them there are. */
static size_t read_following(const struct layout *layout, const struct patch *patch, uint8_t *bytes)
{
    uint64_t start = patch->address + patch->size;
    size_t count = 0;
    const uint8_t *original = flow_bytes_at(layout->file, start - layout->placement->bias, &count);
    if (!original)
        return 0;
    count = count < LONGEST_OVERLAP ? count : LONGEST_OVERLAP;
    memcpy(bytes, original, count);
    for (patch++; patch < layout->patches_end && patch->address < start + count; patch++)
        for (size_t i = 0; i < patch->size && patch->address + i < start + count; i++)
            bytes[patch->address + i - start] = patch->after[i];
    return count;
}

/* `free_bytes` of the distance lie in the window, and the rest are the first of `following`. */
static struct reach reach_of(uint64_t jump_end, size_t free_bytes, const uint8_t *following)
{
    uint8_t bytes[sizeof(int32_t)] = {0};
    int32_t distance = INT32_MIN;
    memcpy(bytes + free_bytes, following, sizeof bytes - free_bytes);
    if (free_bytes < sizeof distance)
        memcpy(&distance, bytes, sizeof distance);
    int64_t first = (int64_t)jump_end + distance;
    int64_t end = first + (INT64_C(1) << 8 * free_bytes);
    first = first > 0 ? first : 0;
    return (struct reach){(uint64_t)first, end > first ? (uint64_t)(end - first) : 0, jump_end};
}

static void write_jump(uint8_t *bytes, size_t size, uint64_t address, uint64_t target)
{
    uint8_t whole[JUMP_LENGTH] = {JUMP_OPCODE};
    int32_t distance = (int32_t)(target - address - JUMP_LENGTH);
    memcpy(whole + 1, &distance, sizeof distance);
    memcpy(bytes, whole, size);
}

/* One that would take an earlier jump to free addresses, if it became the highest byte of its distance. */
static uint8_t choose_prefix(struct layout *layout, uint64_t address)
{
    size_t first = draw(layout);
    uint8_t prefix = 0;
    for (size_t i = 0; i < COUNT_OF(IGNORED_PREFIXES); i++) {
        prefix = IGNORED_PREFIXES[(first + i) % COUNT_OF(IGNORED_PREFIXES)];
        if (is_free_page(layout, address + ((uint64_t)prefix << 24)))
            break;
    }
    return prefix;
}

static bool send_through_relay(struct layout *layout, struct jump *jump, int attempt)
{
    struct patch *patch = jump->patch;
    uint8_t following[LONGEST_OVERLAP];
    size_t known = read_following(layout, patch, following);
    size_t first_choice = attempt ? draw(layout) : 0;
    for (size_t i = 0; i < patch->size; i++) {
        size_t prefixes = (i + first_choice) % patch->size;
        size_t free_bytes = patch->size - prefixes - 1;
        if (free_bytes + known < sizeof(int32_t))
            continue;
        struct reach reach = reach_of(patch->address + prefixes + JUMP_LENGTH, free_bytes, following);
        jump->relay = reach.count ? find_relay(layout, reach, jump->copy, attempt < THRIFTY_ATTEMPTS) : 0;
        if (!jump->relay)
            continue;
        set_relay_taken(layout, jump->relay, true);
        for (size_t j = 0; j < prefixes; j++)
            patch->after[j] = choose_prefix(layout, patch->address);
        write_jump(patch->after + prefixes, 1 + free_bytes, patch->address + prefixes, jump->relay);
        return true;
    }
    return false;
}

static void do_without_relay(struct jump *jump)
{
    memcpy(jump->patch->after, jump->plain, jump->patch->size);
    jump->relay = 0;
}

static struct jump new_jump(struct patch *patch, const struct move *move, uint64_t copy)
{
    struct jump jump = {.patch = patch, .copy = copy};
    jump.needs_relay = patch->size < JUMP_LENGTH && !move->island && !(move->flags & MOVE_OPTIONAL);
    if (jump.needs_relay) {
        memset(patch->after, FIRST_HELPFUL_BYTE, patch->size);
        patch->after[0] = TRAP_OPCODE;
    }
    memcpy(jump.plain, patch->after, patch->size);
    return jump;
}

/* Chooses anew for each of the jumps, last to first. Fails if that leaves one with a trap that had none. */
static bool choose_again(struct layout *layout, struct jump *first, size_t count, int attempt)
{
    for (size_t i = 0; i < count; i++) {
        set_relay_taken(layout, first[i].relay, false);
        do_without_relay(&first[i]);
    }
    for (size_t i = count; i-- > 0;)
        if (!send_through_relay(layout, &first[i], attempt) && first[i].needs_relay && !first[i].is_trap)
            return false;
    return true;
}

/* Either it succeeds, or it leaves the jumps as they were. */
static bool place_group(struct layout *layout, struct jump *jump, size_t count)
{
    struct jump jumps[LARGEST_GROUP];
    struct patch patches[LARGEST_GROUP];
    for (size_t i = 0; i < count; i++) {
        jumps[i] = jump[i];
        patches[i] = *jump[i].patch;
    }
    for (int attempt = 0; attempt < ATTEMPTS; attempt++)
        if (choose_again(layout, jump, count, attempt))
            return true;
    for (size_t i = 0; i < count; i++)
        set_relay_taken(layout, jump[i].relay, false);
    for (size_t i = 0; i < count; i++) {
        jump[i] = jumps[i];
        *jump[i].patch = patches[i];
        set_relay_taken(layout, jump[i].relay, true);
    }
    return false;
}

static bool overlaps_next(const struct layout *layout, const struct jump *jump)
{
    return jump < &vector_last(&layout->jumps) &&
           jump[1].patch->address < jump->patch->address + jump->patch->size + LONGEST_OVERLAP;
}

/* The jumps after it are placed, and none before it. So those that it overlaps can still change, and those
 * that they overlap in turn. */
static bool place_with_followers(struct layout *layout, struct jump *jump)
{
    size_t most = 1;
    /* The search has already failed for what follows a trap, and the target may be waiting. */
    while (most < LARGEST_GROUP && (most == 1 || !jump[most - 1].is_trap) &&
           overlaps_next(layout, jump + most - 1))
        most++;
    for (size_t count = 2; count < most; count *= 2)
        if (place_group(layout, jump, count))
            return true;
    return place_group(layout, jump, most);
}

static struct relay_page *relay_page_at(struct arena *arena, struct trampolines *trampolines,
                                        uint64_t address)
{
    vector_each(page, &trampolines->relay_pages)
        if (page->address == page_start(address))
            return page;
    uint8_t *bytes = arena_array(arena, uint8_t, page_size());
    memset(bytes, TRAP_OPCODE, page_size());
    vector_push(arena, &trampolines->relay_pages,
                (struct relay_page){page_start(address), page_size(), bytes, NULL});
    return &vector_last(&trampolines->relay_pages);
}

static void publish(struct arena *arena, const struct jump *jump, struct trampolines *trampolines)
{
    if (jump->relay) {
        const struct relay_page *page = relay_page_at(arena, trampolines, jump->relay);
        write_jump(page->bytes + (jump->relay - page->address), JUMP_LENGTH, jump->relay, jump->copy);
        vector_push(arena, &trampolines->outward, (struct counterpart){jump->relay, jump->patch->address});
    } else if (jump->needs_relay) {
        vector_push(arena, &trampolines->traps, (struct counterpart){jump->patch->address + 1, jump->copy});
    }
}

void overlap_place_jumps(struct arena *arena, const struct patch_plan *plan,
                         const struct placement *placement, const uint64_t *copies,
                         struct trampolines *trampolines)
{
    struct layout layout = {.file = plan->file,
                            .placement = placement,
                            .patches_end = trampolines->patches.items + trampolines->patches.count};
    vector_each(patch, &trampolines->patches) {
        const struct move *move = room_find(&plan->moves, patch->address - placement->bias);
        if (move && move->role == MOVE_WITH_JUMP)
            vector_push(&layout.arena, &layout.jumps,
                        new_jump(patch, move, copies[move - plan->moves.items]));
    }
    for (size_t i = layout.jumps.count; i-- > 0;) {
        struct jump *jump = &layout.jumps.items[i];
        if (!jump->needs_relay)
            continue;
        jump->is_trap = !placement->free.count ||
                        !(send_through_relay(&layout, jump, 0) || place_with_followers(&layout, jump));
    }
    vector_each(jump, &layout.jumps)
        publish(arena, jump, trampolines);
    vector_each(page, &layout.pages)
        free(page->is_taken);
    arena_free(&layout.arena);
}
