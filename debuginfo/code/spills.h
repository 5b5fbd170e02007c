/* Where a parameter is at its function's entry, when DWARF says only where the function is going to store it.
 * That serves languages which have no fixed convention. */
#pragma once

#include "debuginfo/convention.h"

/* `location` is the parameter's. */
struct passing spills_find(struct debug_file *file, const struct elf_file *elf, Dwarf_Die *function,
                           uint64_t entry, Dwarf_Attribute *location, uint64_t size);
