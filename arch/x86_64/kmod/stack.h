/* The kernel's own unwinder, which each machine offers to modules in its own way. kbuild finds this file
 * beside those of kmod/module/. */
#pragma once

#include <asm/unwind.h>

/* Stores the return addresses above `regs`, or above the caller if that is NULL. Returns their number. */
static __always_inline uint64_t unwind_stack(struct pt_regs *regs, uint64_t *into, uint64_t most)
{
    struct unwind_state state;
    uint64_t count = 0;

    for (unwind_start(&state, current, regs, NULL); count < most && !unwind_done(&state);
         unwind_next_frame(&state)) {
        into[count] = unwind_get_return_address(&state);
        if (!into[count])
            break;
        count++;
    }
    return count;
}
