/* The region as tscript's own processes see it. Targets can write to it, so every access goes through here.
 */
#pragma once

#include "abi/bundle.h"
#include "arch/order.h"

struct region {
    struct region_header *header;
    uint64_t size;          /* without the slack */
    uint32_t *worker_count; /* a copy that targets cannot write, or the header's own */
};

static inline void *region_place(const struct region *region, offset_t offset)
{
    return (char *)region->header + (offset & (region->size - 1) & -UINT64_C(8));
}

/* Zeroed memory that is never given back, or 0. */
offset_t region_allocate(const struct region *region, uint64_t size);
/* Allocates a worker and lists it for the controller. Only one process may do this. 0 on failure. */
offset_t region_add_worker(const struct region *region, uint64_t size);
uint32_t region_worker_count(const struct region *region);
offset_t region_worker_offset(const struct region *region, uint32_t number);
struct worker *region_worker(const struct region *region, uint32_t number);
/* Leaves a notice for the run's tap. Only one process may do this. False if the region is full. */
bool region_add_notice(const struct region *region, const void *bytes, size_t size);
/* For target_set_pid(). Does nothing unless the script uses that. */
void region_note_target(const struct region *region, int64_t pid, bool is_member);
bool region_has_target(const struct region *region, int64_t pid);
/* The header's count and those of all the workers. */
uint64_t region_losses(const struct region *region, enum loss loss);
