/* tscript doctor: what works on this machine, and how to get the rest. It attaches nothing. */
#pragma once

#include "support/memory.h"

/* Returns the exit status: 0 if any runtime works. */
int doctor_main(struct arena *arena);
