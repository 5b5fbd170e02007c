/* The markers greenlet:suspend and greenlet:resume, for tapsets/runtimes/greenlet.tp. Their argument is an
 * address that stands for the greenlet. */
#pragma once

#include "runtime/programs/programs.h"

/* Adds them to greenlet's library, if the bundle asks for them by name. */
void greenlet_supply(struct elf_file *file, const struct bundle *bundle);
/* The warning for a build of that library which cannot have them, or NULL. */
const struct advice *greenlet_advice(const struct elf_file *file, const struct bundle *bundle);
