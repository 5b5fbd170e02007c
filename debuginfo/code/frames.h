/* What .eh_frame says about a function: where it starts and ends, and where exceptions enter it. Even a
 * stripped file has this. */
#pragma once

#include "debuginfo/elf_file.h"

struct frame {
    uint64_t start, end;
    uint64_t exception_table; /* or 0 */
};

/* Falls back on the symbol table, and on the sections of start-up code. */
bool frame_find(const struct elf_file *file, uint64_t address, struct frame *frame);
/* Where each function in .eh_frame starts, in order. */
address_list frame_starts(struct arena *arena, const struct elf_file *file);
/* False if the function's exception table cannot be understood. */
bool frame_landing_pads(struct arena *arena, const struct elf_file *file, const struct frame *frame,
                        address_list *pads);
