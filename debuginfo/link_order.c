#include "debuginfo/link_order.h"

#include <link.h>
#include <string.h>
#include <sys/uio.h>

#include "support/system/file.h"

enum {
    MOST_ITEMS = 1 << 14 /* the process may have written over any of these lists */
};

static bool peek(pid_t pid, uint64_t address, void *into, size_t size)
{
    return process_vm_readv(pid, &(struct iovec){into, size}, 1, &(struct iovec){(void *)address, size}, 1,
                            0) == (ssize_t)size;
}

static uint64_t auxiliary_value(const struct buffer *vector, uint64_t type)
{
    for (size_t at = 0; at + sizeof(Elf64_auxv_t) <= vector->length; at += sizeof(Elf64_auxv_t)) {
        Elf64_auxv_t entry;
        memcpy(&entry, vector->bytes + at, sizeof entry);
        if (entry.a_type == type)
            return entry.a_un.a_val;
    }
    return 0;
}

/* The program's, or 0. */
static uint64_t dynamic_section(struct arena *arena, pid_t pid)
{
    struct buffer vector = {0};
    file_read(arena_printf(arena, "/proc/%d/auxv", pid), SIZE_MAX, &vector);
    uint64_t headers = auxiliary_value(&vector, AT_PHDR);
    uint64_t count = auxiliary_value(&vector, AT_PHNUM);
    buffer_free(&vector);
    uint64_t bias = 0;
    Elf64_Phdr header;
    for (uint64_t i = 0;
         i < count && i < MOST_ITEMS && peek(pid, headers + i * sizeof header, &header, sizeof header); i++) {
        if (header.p_type == PT_PHDR)
            bias = headers - header.p_vaddr;
        else if (header.p_type == PT_DYNAMIC)
            return bias + header.p_vaddr;
    }
    return 0;
}

address_list link_order_read(struct arena *arena, pid_t pid)
{
    uint64_t dynamic = dynamic_section(arena, pid);
    struct r_debug debug = {0};
    Elf64_Dyn entry;
    for (uint64_t i = 0;
         i < MOST_ITEMS && peek(pid, dynamic + i * sizeof entry, &entry, sizeof entry) && entry.d_tag; i++)
        if (entry.d_tag == DT_DEBUG)
            peek(pid, entry.d_un.d_ptr, &debug, sizeof debug);
    address_list order = {0};
    for (struct link_map map = {.l_next = debug.r_map};
         order.count < MOST_ITEMS && peek(pid, (uint64_t)map.l_next, &map, sizeof map);)
        vector_push(arena, &order, (uint64_t)map.l_ld);
    return order;
}
