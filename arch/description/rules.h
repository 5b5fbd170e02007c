/* Reading the DWARF rules of one frame. */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>

/* How far below the caller's stack pointer the register is saved. 0 if it is not, and -1 if it is elsewhere.
 */
int64_t rules_saved_below(Dwarf_Frame *frame, int number, bool *is_undefined);
