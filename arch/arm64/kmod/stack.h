/* The kernel's own unwinder, which each machine offers to modules in its own way. kbuild finds this file
 * beside those of kmod/module/. */
#pragma once

#include <linux/stacktrace.h>

/* Stores the return addresses above `regs`, or above the caller if that is NULL. Returns their number.
 *
 * Here a module can unwind only from itself. An exception leaves a frame with the pc that it interrupted,
 * which shows where those of the probe end. */
static __always_inline uint64_t unwind_stack(struct pt_regs *regs, uint64_t *into, uint64_t most)
{
    unsigned long *addresses = (unsigned long *)into;
    unsigned int count = stack_trace_save(addresses, most, 0);

    if (!regs)
        return count;
    for (unsigned int own = 0; own < count; own++)
        if (addresses[own] == instruction_pointer(regs))
            return stack_trace_save(addresses, most, own + 1);
    return 0;
}
