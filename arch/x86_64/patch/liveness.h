/* Whether code will read the status flags that it finds. Saving them takes a fifth of a short hit's time. */
#pragma once

#include "arch/x86_64/patch/reading.h"

/* True only if every path from `address` overwrites each flag before it could be read. No calling convention
 * is assumed, since hand-written code may pass a flag to a function or return one. */
bool flags_are_dead(const struct flow_reader *reader, uint64_t address);
