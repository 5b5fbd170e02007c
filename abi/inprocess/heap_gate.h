/* The tests in front of the heap's hooks. Nearly every call of malloc() and free() gets no further, so they
 * are in the trampoline itself, and the adapter has their tables. */
#pragma once

#include <stdint.h>

#define HEAP_HASH UINT32_C(0x61c88647)

enum {
    HEAP_STACK_SHIFT = 17,
    HEAP_BUDGET_BITS = 8,
    HEAP_BUDGET_SHIFT = 6, /* each has a cache line */
    HEAP_MARK_BITS = 15,
};

/* A call subtracts its size from a budget, and is hooked unless some is left. Its stack pointer says from
 * which, so threads seldom share one. */
static inline uint32_t heap_budget_number(uint64_t sp)
{
    return (uint32_t)(sp >> HEAP_STACK_SHIFT) * HEAP_HASH >> (32 - HEAP_BUDGET_BITS);
}

/* A call that gives up a block is hooked if this byte is not 0. */
static inline uint32_t heap_mark_number(uint64_t block)
{
    return (uint32_t)block * HEAP_HASH >> (32 - HEAP_MARK_BITS);
}

/* Arguments count from 1, and 0 is none. */
struct heap_gate {
    unsigned size, count; /* the arguments whose product is the size */
    unsigned block;
    uint64_t budgets, marks; /* in the adapter */
};
