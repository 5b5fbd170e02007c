/* The way to a thread-local variable. It is freestanding. */
#pragma once

#include <stdint.h>

enum thread_way {
    THREAD_WAY_UNKNOWN,
    THREAD_WAY_FIXED,    /* `offset` counts from the thread pointer */
    THREAD_WAY_DISTANCE, /* the word at `slot` is to be added to that */
    THREAD_WAY_MODULE,   /* the word at `slot` is the number of a module, from whose block `offset` counts */
    THREAD_WAY_PAIR,     /* the same, and the word after it is to be added */
    THREAD_WAY_DESCRIPTOR, /* the word after `slot` is a distance, or the address of such a pair */
};

struct thread_variable {
    enum thread_way way;
    uint32_t entry_size; /* in the C library's list of a thread's blocks */
    uint64_t slot;
    int64_t offset;
};
