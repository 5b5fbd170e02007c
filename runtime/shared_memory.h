/* The memfd that tscript and its targets share: the liveness page, which targets only read, and then the
 * region. */
#pragma once

#include "runtime/region.h"

#define SHARED_MEMORY_NAME "tscript"
#define KERNELS_MEMORY_NAME "anon_inode:bpf-map"

struct shared_memory {
    int descriptor;
    uint32_t *alive;
    struct region region;
    /* It is a BPF map instead. A mapping of that cannot grow, and keeps all its pages for as long as it
     * lasts. */
    bool is_kernels;
};

size_t shared_memory_size(uint64_t region_size);
/* Maps it so that the region is at `address`, or anywhere if that is NULL. */
bool shared_memory_create(struct shared_memory *memory, uint64_t region_size, void *address,
                          struct problem *problem);
/* The same for one that exists already. It takes the descriptor. */
bool shared_memory_adopt(struct shared_memory *memory, int descriptor, uint64_t region_size, void *address);
void shared_memory_unmap(const struct shared_memory *memory);
/* Frees the pages, even though detached targets still have them mapped. Leaves the mapping to its owner. */
void shared_memory_release(struct shared_memory *memory);
