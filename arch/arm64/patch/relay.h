/* Places within a jump of a site whose trampoline is not. */
#pragma once

#include "arch/patch/trampoline.h"

enum {
    RELAY_BYTES = 64
};

/* How much of each of the trampolines' relay pages is taken. */
typedef VECTOR(uint64_t) relay_use;

/* The address of RELAY_BYTES that are near `site`, or 0. */
uint64_t relay_take(struct arena *arena, const struct patch_plan *plan, const struct placement *placement,
                    struct trampolines *trampolines, relay_use *use, uint64_t site);
/* Where the bytes for such an address go. */
uint8_t *relay_bytes(const struct trampolines *trampolines, uint64_t address);
