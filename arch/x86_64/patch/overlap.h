/* Jumps from windows that are too short for one, and have no island.
 *
 * The jump starts in the window and overlaps the bytes after it, which keep their values and so go on working
 * as code. They are also the high bytes of the jump's distance. For example, a function of three bytes before
 * one that starts with 55 48 becomes e9 XX XX, a jump by 0x4855XXXX. Somewhere in those 64 KiB a page is
 * mapped, with a relay on it: a second jump, to the trampoline.
 *
 * If no such address is free, prefixes shift the jump onto other bytes. Then the windows that follow are sent
 * through relays too, which gives their bytes other values. The last resort is a trap. */
#pragma once

#include "arch/patch/trampoline.h"

/* `copies` has the address of each move's copy. The patches are sorted, and those of the short windows do not
 * change anything yet. */
void overlap_place_jumps(struct arena *arena, const struct patch_plan *plan,
                         const struct placement *placement, const uint64_t *copies,
                         struct trampolines *trampolines);
