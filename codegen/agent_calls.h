/* How handlers in a traced process are entered, and how they call the core.
 *
 * A hit must keep every register. Saving all that C allows a function to change would be a third of a short
 * handler's time, so a handler saves only those that its usual path uses.
 *
 * Where LLVM has no such convention, the trampoline saves them. A handler whose only calls are rare becomes
 * *light*: it is kept to a few registers, and gets a second name by which trampolines know that. */
#pragma once

#include "codegen/module.h"

/* Before the optimiser: gives each handler an entry for trampolines, which takes no argument and keeps the
 * registers. */
void agent_add_entries(struct module *module);
/* After it: makes the calls of the core's COLD functions keep every register by themselves, and reaches the
 * context as the thread's block. */
void agent_spare_registers(struct module *module);
