/* How a file's own code finds its thread-local variables, so that a handler can find them in the same way. */
#pragma once

#include "debuginfo/elf_file.h"

enum thread_way {
    THREAD_WAY_UNKNOWN,
    THREAD_WAY_FIXED,    /* `offset` counts from the thread pointer */
    THREAD_WAY_DISTANCE, /* the word at `slot` is to be added to that */
    THREAD_WAY_MODULE,   /* the word at `slot` is the number of a module, from whose block `offset` counts */
    THREAD_WAY_PAIR,     /* the same, and the word after it is to be added */
    THREAD_WAY_DESCRIPTOR, /* the word after `slot` is a distance, or the address of such a pair */
};

struct thread_local
{
    enum thread_way way;
    uint64_t slot;
    int64_t offset;
};

/* `offset` is the variable's in the file's block. */
struct thread_local thread_local_find(const struct elf_file *file, uint64_t offset);
/* False if the file has no symbol of that name for one. */
bool thread_local_symbol(const struct elf_file *file, const char *name, uint64_t *offset, uint64_t *size);
