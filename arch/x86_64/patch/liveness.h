/* Whether code will read the status flags that it finds. Saving them takes a fifth of a short hit's time. */
#pragma once

#include "debuginfo/elf_file.h"

/* True only if every path from `address` overwrites each flag before it could be read. No calling convention
 * is assumed, since hand-written code may pass a flag to a function or return one. */
bool flags_are_dead(const struct elf_file *file, uint64_t address);
