/* Reduces a frame's DWARF rules to one word. */
#include <dwarf.h>

#include "abi/user_maps.h"
#include "arch/description/rules.h"
#include "arch/x86_64/description/parts.h"
#include "arch/x86_64/unwind_rules.h"

enum {
    WORD = 8,
    LARGEST_OFFSET = UINT32_MAX >> RULE_OFFSET_SHIFT,
};

_Static_assert((int)UNWIND_NO_RULE == RULE_NONE && (int)UNWIND_OUTERMOST == RULE_OUTERMOST,
               "the two must agree");

/* As vfork does, whose child may write over the stack. */
static bool returns_through_rdi(Dwarf_Frame *frame)
{
    Dwarf_Op storage[3];
    Dwarf_Op *rule = NULL;
    size_t count = 0;
    if (dwarf_frame_register(frame, DWARF_RETURN_ADDRESS, storage, &rule, &count) != 0 || count != 1 ||
        rule->atom != DW_OP_regx || rule->number != DWARF_RDI)
        return false;
    return dwarf_frame_cfa(frame, &rule, &count) == 0 && count == 1 && rule->atom == DW_OP_bregx &&
           rule->number == DWARF_RSP && !rule->number2;
}

static uint32_t pack_rule(enum unwind_way way, uint64_t offset, int64_t rbp_below)
{
    if (offset > LARGEST_OFFSET)
        return UNWIND_IMPOSSIBLE;
    /* A frame pointer that cannot be restored matters only if a later frame needs it. */
    uint64_t words = rbp_below > 0 && rbp_below / WORD <= RULE_RBP_MASK ? (uint64_t)rbp_below / WORD : 0;
    return (uint32_t)(way | words << RULE_RBP_SHIFT | offset << RULE_OFFSET_SHIFT);
}

uint32_t x86_64_frame_rule(uint64_t bytes)
{
    return pack_rule(UNWIND_RSP, bytes + WORD, 0);
}

uint32_t x86_64_unwind_rule(Dwarf_Frame *frame, bool is_signal)
{
    Dwarf_Op *top;
    size_t count;
    bool is_undefined = false;
    int64_t rbp_below = rules_saved_below(frame, DWARF_RBP, &is_undefined);
    int64_t return_below = rules_saved_below(frame, DWARF_RETURN_ADDRESS, &is_undefined);
    if (is_signal)
        return UNWIND_SIGNAL;
    if (is_undefined)
        return UNWIND_OUTERMOST;
    if (return_below < 0 && returns_through_rdi(frame))
        return RULE_RETURN_IN_RDI;
    if (return_below != WORD || dwarf_frame_cfa(frame, &top, &count) != 0 || !count)
        return UNWIND_IMPOSSIBLE;
    if (count == 1 && top->atom == DW_OP_bregx && (top->number == DWARF_RSP || top->number == DWARF_RBP))
        return pack_rule(top->number == DWARF_RSP ? UNWIND_RSP : UNWIND_RBP, top->number2, rbp_below);
    if (count == 2 && top[0].atom == DW_OP_breg6 && top[1].atom == DW_OP_deref)
        return pack_rule(UNWIND_REALIGNED, -top->number, 0);
    return count > 2 && top[0].atom == DW_OP_breg7 && top[1].atom == DW_OP_breg16 ? UNWIND_LINKAGE
                                                                                  : UNWIND_IMPOSSIBLE;
}
