#include "arch/arm64/patch/relay.h"

#include <string.h>

#include "arch/threads.h"
#include "support/system/page.h"

enum {
    /* The stub and the sequel may borrow the very end of a file's code. */
    RESERVED_BYTES = 2 * (STUB_ROOM + SEQUEL_ROOM)
};

static uint64_t distance(uint64_t a, uint64_t b)
{
    return a > b ? a - b : b - a;
}

static bool is_taken(const struct trampolines *trampolines, uint64_t address)
{
    vector_each(page, &trampolines->relay_pages)
        if (page->address == address)
            return true;
    return false;
}

/* 0 if there is none. */
static uint64_t nearest_free_page(const extent_list *free, const struct trampolines *trampolines,
                                  uint64_t site)
{
    uint64_t best = 0;
    vector_each(gap, free) {
        bool is_below = gap->address < site;
        uint64_t page = is_below ? gap->address + gap->size - page_size() : gap->address;
        while (is_taken(trampolines, page))
            page = is_below ? page - page_size() : page + page_size();
        if (page - gap->address < gap->size && (!best || distance(page, site) < distance(best, site)))
            best = page;
    }
    return best;
}

/* A segment is mapped in whole pages. The rest of its last one has whatever follows in the file, which the
 * program reads elsewhere if at all. */
static struct relay_page end_of_code(struct arena *arena, const struct elf_file *file, uint64_t bias,
                                     uint64_t site)
{
    const GElf_Phdr *code = elf_file_segment_at(file, site - bias);
    uint64_t start = ROUND_UP(code->p_vaddr + code->p_memsz, RELAY_BYTES);
    uint64_t end = page_round_up(code->p_vaddr + code->p_memsz) - RESERVED_BYTES;
    bool is_free = code->p_filesz == code->p_memsz && start + RELAY_BYTES <= end;
    vector_each(other, &file->segments)
        is_free &=
            other->p_type != PT_LOAD || other->p_vaddr <= code->p_vaddr || page_start(other->p_vaddr) > start;
    if (!is_free)
        return (struct relay_page){0};
    uint8_t *before = arena_array(arena, uint8_t, end - start);
    uint64_t offset = code->p_offset + (start - code->p_vaddr);
    for (uint64_t i = 0; i < end - start && offset + i < file->size; i++)
        before[i] = file->bytes[offset + i];
    return (struct relay_page){bias + start, end - start, arena_copy(arena, before, end - start), before};
}

uint64_t relay_take(struct arena *arena, const struct patch_plan *plan, const struct placement *placement,
                    struct trampolines *trampolines, relay_use *use, uint64_t site)
{
    for (size_t i = use->count; i-- > 0;) {
        const struct relay_page *page = &trampolines->relay_pages.items[i];
        if (use->items[i] + RELAY_BYTES <= page->size && distance(page->address, site) < TRAMPOLINE_REACH) {
            use->items[i] += RELAY_BYTES;
            return page->address + use->items[i] - RELAY_BYTES;
        }
    }
    struct relay_page page = {.address = nearest_free_page(&placement->free, trampolines, site),
                              .size = page_size()};
    if (page.address && distance(page.address, site) < TRAMPOLINE_REACH)
        page.bytes = arena_array(arena, uint8_t, page.size);
    else
        page = end_of_code(arena, plan->file, placement->bias, site);
    if (!page.address || is_taken(trampolines, page.address) ||
        distance(page.address, site) >= TRAMPOLINE_REACH)
        return 0;
    vector_push(arena, &trampolines->relay_pages, page);
    vector_push(arena, use, RELAY_BYTES);
    return page.address;
}

uint8_t *relay_bytes(const struct trampolines *trampolines, uint64_t address)
{
    vector_each(page, &trampolines->relay_pages)
        if (address - page->address < page->size)
            return page->bytes + (address - page->address);
    return NULL;
}
