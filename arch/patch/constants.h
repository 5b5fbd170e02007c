/* Finding code that has no symbol, by a number or an instruction that gives it away. */
#pragma once

#include "debuginfo/code/frames.h"

/* The instructions that put this number in a register. */
address_list constant_find_loads(struct arena *arena, const struct elf_file *file, uint32_t number);
/* Whether it has an instruction that makes a system call. Data that cannot be told from one counts too. */
bool constant_has_system_call(const struct elf_file *file);
