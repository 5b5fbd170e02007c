/* The size of a page of memory. It differs even among the kernels of one machine, so it is asked for. */
#pragma once

#include <stdint.h>
#include <unistd.h>

static inline uint64_t page_size(void)
{
    return (uint64_t)getpagesize();
}

static inline uint64_t page_start(uint64_t address)
{
    return address & -page_size();
}

static inline uint64_t page_round_up(uint64_t size)
{
    return page_start(size + page_size() - 1);
}
