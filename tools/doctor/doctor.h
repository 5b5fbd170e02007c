/* tscript doctor: what works on this machine, and how to get the rest. Its trials watch only processes that
 * it starts. */
#pragma once

#include "support/memory.h"

/* Returns the exit status: 0 if any runtime works. */
int doctor_main(struct arena *arena);
