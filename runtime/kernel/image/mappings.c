/* Finding a mapping in the kernel's own tables: in the moment between a process making it and the watcher
 * publishing it, or to learn why a read has failed.
 *
 * No lock is taken, so any read may fail or be stale. A result counts only if it holds the address. */
#include "runtime/core/context/user_maps.h"
#include "runtime/kernel/image/claim.h"

/* A process's mappings are a maple tree. A node has its parent, the last address below each slot but the
 * last, and the slots. A pointer to it has its type in the low bits. */
enum {
    NODE_BITS = 0xff,
    NODE_TYPE_SHIFT = 3,
    NODE_TYPE_MASK = 0xf,
    NODE_LEAF = 1,
    NODE_WITH_GAPS = 3,
    PIVOTS = 15,
    PIVOTS_WITH_GAPS = 9,
    MOST_LEVELS = 8,
    LONGEST_CHAIN = 1 << 12,
    MOST_GRANULES = 1 << 11,
    AREA_IS_READABLE = 3, /* VM_READ and VM_WRITE */
    LOWEST_MAPPING = 1 << 16,
};

/* 0 if it cannot be read. */
static uint64_t word_at(struct context *context, uint64_t address)
{
    uint64_t *word = &hit_of(context)->fetched;
    return platform_read(context, SPACE_KERNEL, word, address, sizeof *word) ? *word : 0;
}

COLD uint64_t platform_thread_pointer(struct context *context)
{
    uint64_t offset = region_header()->thread_pointer_way;
    return offset ? word_at(context, (uint64_t)builtin_task_current(context) + offset) : 0;
}

static uint64_t find_area(struct context *context, uint64_t entry, uint64_t address)
{
    for (int level = 0; entry && level < MOST_LEVELS; level++) {
        uint64_t type = entry >> NODE_TYPE_SHIFT & NODE_TYPE_MASK;
        uint64_t pivots = (entry & ~(uint64_t)NODE_BITS) + sizeof(uint64_t);
        uint64_t count = type == NODE_WITH_GAPS ? PIVOTS_WITH_GAPS : PIVOTS;
        uint64_t slot = 0;
        for (; slot < count; slot++) {
            uint64_t pivot = word_at(context, pivots + slot * sizeof pivot);
            if (pivot >= address || (slot && !pivot))
                break;
        }
        entry = word_at(context, pivots + (count + slot) * sizeof entry);
        if (type == NODE_LEAF)
            return entry;
    }
    return 0;
}

/* The current process's struct vm_area_struct at this address, or 0. */
static COLD uint64_t area_at(struct context *context, uint64_t address)
{
    const struct kernel_mappings *at = &region_header()->mappings;
    uint64_t memory =
        at->page_size ? word_at(context, (uint64_t)builtin_task_current(context) + at->task_memory) : 0;
    uint64_t area = memory ? find_area(context, word_at(context, memory + at->memory_root), address) : 0;
    bool holds = area && address >= word_at(context, area + at->area_start) &&
                 address < word_at(context, area + at->area_end);
    return holds ? area : 0;
}

/* The first page that cannot be read is the cause. If all can be by now, another thread has brought it in.
 * Without the kernel's types, any address that a process could map may be valid. */
static bool lacks_valid_page(struct context *context, uint64_t address, uint64_t size)
{
    const struct kernel_mappings *at = &region_header()->mappings;
    if (!at->page_size)
        return (int64_t)address >= LOWEST_MAPPING;
    uint64_t next = address;
    while (next - address < size && platform_read(context, SPACE_USER, &hit_of(context)->fetched, next, 1))
        next = (next | (at->page_size - 1)) + 1;
    if (next - address >= size)
        return size > 0;
    uint64_t area = area_at(context, next);
    return area && word_at(context, area + at->area_flags) & AREA_IS_READABLE;
}

/* A uprobe's handler waits for pages, so what it cannot read, nobody can. */
COLD void platform_note_failed_read(struct context *context, uint64_t address, uint64_t size)
{
    if (!context->site && lacks_valid_page(context, address, size))
        FETCH_AND_ADD(worker_of(context)->losses[LOSS_PAGE], 1);
}

static const struct user_code *find_code(uint64_t inode, uint64_t size, uint64_t offset)
{
    offset_t next = LOAD_ACQUIRE(user_maps()->files[inode % MAPS_FILES]);
    for (uint64_t i = 0; next && i < LONGEST_CHAIN; i++) {
        const struct user_code *code = region_at(next);
        if (code->inode == inode && code->file_size == size && offset >= code->start && offset < code->end)
            return code;
        next = code->next;
    }
    return NULL;
}

/* The same mapping as another process has published it, or else this one with the tag that it is about to
 * get. */
static const struct user_mapping *settle(struct user_mapping *mapping)
{
    uint64_t first = mapping->low >> MAPS_GRANULE_BITS;
    uint64_t count = smaller(((mapping->high - 1) >> MAPS_GRANULE_BITS) - first + 1, MOST_GRANULES);
    uint64_t steps = 0;
    for (uint64_t granule = first; granule < first + count; granule++) {
        for (offset_t next = LOAD_ACQUIRE(user_maps()->buckets[granule % MAPS_BUCKETS]);
             next && steps < LONGEST_CHAIN; steps++) {
            const struct user_link *link = region_at(next);
            const struct user_mapping *other = region_at(link->mapping);
            if (other->low == mapping->low && other->image == mapping->image)
                return other;
            if (other->low < mapping->high && mapping->low < other->high && other->tag >= mapping->tag)
                mapping->tag = (uint32_t)smaller(other->tag + 1, MAPS_LAST_TAG);
            next = link->next;
        }
    }
    return mapping;
}

COLD const struct user_mapping *platform_find_mapping(struct context *context, uint64_t address)
{
    const struct kernel_mappings *at = &region_header()->mappings;
    uint64_t area = area_at(context, address);
    uint64_t file = area ? word_at(context, area + at->area_file) : 0;
    if (!file)
        return NULL;
    uint64_t start = word_at(context, area + at->area_start);
    uint64_t base = start - word_at(context, area + at->area_page) * at->page_size;
    uint64_t inode = word_at(context, file + at->file_inode);
    uint64_t number = word_at(context, inode + at->inode_number);
    const struct user_code *code =
        find_code(number, word_at(context, inode + at->inode_size), address - base);
    if (!code)
        return NULL;
    struct user_mapping *mapping = &origin_of(context)->mapping;
    mapping->low = base + code->mapping.low;
    mapping->high = base + code->mapping.high;
    mapping->bias = base + code->mapping.bias;
    mapping->image = code->mapping.image;
    mapping->tag = 0;
    return settle(mapping);
}
