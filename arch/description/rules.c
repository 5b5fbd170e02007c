#include "arch/description/rules.h"

#include <dwarf.h>

int64_t rules_saved_below(Dwarf_Frame *frame, int number, bool *is_undefined)
{
    Dwarf_Op storage[3];
    Dwarf_Op *rule = NULL;
    size_t count = 0;
    if (dwarf_frame_register(frame, number, storage, &rule, &count) != 0)
        return -1;
    *is_undefined = !count && rule;
    if (!count)
        return 0;
    bool is_offset = count == 2 && rule[0].atom == DW_OP_call_frame_cfa && rule[1].atom == DW_OP_plus_uconst;
    return is_offset ? -(int64_t)rule[1].number : -1;
}
