/* tscript doctor: what works on this machine, and how to get the rest. Its trials watch only processes that
 * it starts. */
#pragma once

#include <stdbool.h>

#include "support/memory.h"

/* Prints the report, and returns whether any runtime works. */
bool doctor_report(struct arena *arena);
