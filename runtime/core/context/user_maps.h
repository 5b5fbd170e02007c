/* Reading what abi/user_maps.h describes. Private to the files that unwind stacks and name addresses. */
#pragma once

#include "abi/kernel.h"
#include "abi/user_maps.h"
#include "runtime/core/builtins.h"

static inline struct user_maps *user_maps(void)
{
    return region_at(core_settings.user_maps);
}

static inline const struct user_image *image_of(const struct user_mapping *mapping)
{
    return region_aligned_at(mapping->image);
}

static inline uint64_t maps_untagged(uint64_t address)
{
    return address & ((UINT64_C(1) << MAPS_TAG_SHIFT) - 1);
}

_Static_assert(SAVED_WORDS * sizeof(uint64_t) <= MIN_STRING_LIMIT + 1, "a scratch string must hold them");

/* The current thread's registers in user space, or NULL. They last until an error is raised. */
static inline const uint64_t *user_registers(struct context *context)
{
    uint64_t *registers = (uint64_t *)scratch_string(context, SCRATCH_MESSAGE);
    return platform_user_registers(context, registers) ? registers : NULL;
}

/* `pid` is 0 where there is no current process. NULL if nothing is known to be there. */
const struct user_mapping *maps_find(struct context *context, uint64_t pid, uint64_t address);
bool maps_has_process(uint64_t pid);
/* That of the process's interpreter, or NULL. */
const struct user_mapping *maps_find_interpreter(uint64_t pid);
/* Waits a while until the code at this address of the current process is known, if the run and the hit allow
 * that. */
void maps_await(struct context *context, uint64_t pid, uint64_t address);
/* What the current process has there, if its file is known, by the kernel's own tables. It lasts until the
 * next call. NULL outside the kernel. */
const struct user_mapping *platform_find_mapping(struct context *context, uint64_t address);
/* Lets other tasks run for a moment. False if this hit cannot. */
bool platform_wait_for_maps(struct context *context);
/* The last row that starts at or before the distance, or NULL. */
const void *maps_find_row(const struct user_table *table, uint64_t row_size, uint64_t distance);
