#include "runtime/inprocess/relays.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "support/system/page.h"

#define LOWEST_ADDRESS (UINT64_C(1) << 20)
/* Beyond this, malloc() goes on with mmap(). */
#define HEAP_ROOM (UINT64_C(256) << 20)

static void add_range(struct arena *arena, extent_list *ranges, uint64_t start, uint64_t end)
{
    if (start < end)
        vector_push(arena, ranges, (struct extent){start, end - start});
}

extent_list relays_find_room(struct arena *arena, pid_t tid)
{
    mapping_list mappings = mappings_read(arena, tid);
    uint64_t heap = page_start(tracee_heap_start(tid));
    extent_list ranges = {0};
    uint64_t gap = LOWEST_ADDRESS;
    vector_each(mapping, &mappings) {
        if (strcmp(mapping->path, "[stack]") == 0)
            break;
        if (heap >= gap && heap < mapping->start) {
            add_range(arena, &ranges, gap, heap);
            gap = heap + HEAP_ROOM;
        }
        add_range(arena, &ranges, gap, mapping->start);
        uint64_t end = mapping->end + (strcmp(mapping->path, "[heap]") == 0 ? HEAP_ROOM : 0);
        gap = end > gap ? end : gap;
    }
    return ranges;
}

static bool has_bytes(const struct injection *injection, const struct relay_page *page,
                      const uint8_t *expected)
{
    uint8_t *bytes = arena_array(NULL, uint8_t, page->size);
    bool has = tracee_read(injection->memory, page->address, bytes, page->size) &&
               memcmp(bytes, expected, page->size) == 0;
    free(bytes);
    return has;
}

/* A borrowed page that cannot be written back only keeps code that nothing leads to. */
static bool unmap_page(struct injection *injection, const struct relay_page *page)
{
    return page->before ? tracee_write(injection->memory, page->address, page->before, page->size)
                        : INJECT(injection, SYS_munmap, page->address, page->size) == 0;
}

static int64_t map_page(struct injection *injection, const struct relay_page *page)
{
    if (page->before)
        return has_bytes(injection, page, page->before) ? 0 : -EEXIST;
    return INJECT(injection, SYS_mmap, page->address, page->size, PROT_READ | PROT_EXEC,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, UINT64_MAX, 0);
}

int64_t relays_map(struct injection *injection, const struct trampolines *trampolines)
{
    const struct relay_page *pages = trampolines->relay_pages.items;
    for (size_t i = 0; i < trampolines->relay_pages.count; i++) {
        int64_t result = map_page(injection, &pages[i]);
        if (result >= 0 && tracee_write(injection->memory, pages[i].address, pages[i].bytes, pages[i].size))
            continue;
        for (size_t count = i + (result >= 0); count-- > 0;)
            unmap_page(injection, &pages[count]);
        return result < 0 ? result : -EIO;
    }
    return 0;
}

/* A child that was forked as its parent mapped them may have something else there. */
void relays_unmap(struct injection *injection, const struct trampolines *trampolines)
{
    vector_each(page, &trampolines->relay_pages)
        if (has_bytes(injection, page, page->bytes))
            unmap_page(injection, page);
}
