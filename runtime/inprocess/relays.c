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

static void unmap_first(struct injection *injection, const struct trampolines *trampolines, size_t count)
{
    for (size_t i = 0; i < count; i++)
        INJECT(injection, SYS_munmap, trampolines->relay_pages.items[i].address, page_size());
}

int64_t relays_map(struct injection *injection, const struct trampolines *trampolines)
{
    for (size_t i = 0; i < trampolines->relay_pages.count; i++) {
        const struct relay_page *page = &trampolines->relay_pages.items[i];
        int64_t result = INJECT(injection, SYS_mmap, page->address, page_size(), PROT_READ | PROT_EXEC,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, UINT64_MAX, 0);
        if (result >= 0 && tracee_write(injection->memory, page->address, page->bytes, page_size()))
            continue;
        unmap_first(injection, trampolines, i + (result >= 0));
        return result < 0 ? result : -EIO;
    }
    return 0;
}

/* A child that was forked as its parent mapped them may have something else there. */
void relays_unmap(struct injection *injection, const struct trampolines *trampolines)
{
    uint8_t *bytes = arena_array(NULL, uint8_t, page_size());
    vector_each(page, &trampolines->relay_pages)
        if (tracee_read(injection->memory, page->address, bytes, page_size()) &&
            memcmp(bytes, page->bytes, page_size()) == 0)
            INJECT(injection, SYS_munmap, page->address, page_size());
    free(bytes);
}
