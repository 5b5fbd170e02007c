/* The memfd that tscript and its targets share: the liveness page, which targets only read, and then the
 * region. */
#pragma once

#include "runtime/region.h"

#define SHARED_MEMORY_NAME "tscript"

struct shared_memory {
    int descriptor;
    uint32_t *alive;
    struct region region;
};

/* Maps it so that the region is at `address`, or anywhere if that is NULL. */
bool shared_memory_create(struct shared_memory *memory, uint64_t region_size, void *address,
                          struct problem *problem);
/* Maps one that another process has created, and takes the descriptor. */
bool shared_memory_adopt(struct shared_memory *memory, int descriptor, uint64_t region_size);
void shared_memory_unmap(const struct shared_memory *memory);
/* Frees the pages, even though detached targets still have them mapped. Leaves the mapping to its owner. */
void shared_memory_release(struct shared_memory *memory);
