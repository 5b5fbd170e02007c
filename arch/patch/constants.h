/* Finding code that has no symbol by a number that only it uses. */
#pragma once

#include "debuginfo/code/frames.h"

/* The instructions that put this number in a register. */
address_list constant_find_loads(struct arena *arena, const struct elf_file *file, uint32_t number);
