/* The ways into a function that only the rest of its file shows: jumps and calls, addresses that code or data
 * holds, and symbols. */
#pragma once

#include "arch/x86_64/patch/flow.h"

/* Marks them as entries of these functions, which are sorted by address. It reads the whole file. */
void references_mark(const struct elf_file *file, const flow_list *functions);
