/* Reduces a frame's DWARF rules to one word. */
#include <dwarf.h>

#include "abi/user_maps.h"
#include "arch/arm64/description/effects.h"
#include "arch/arm64/description/parts.h"
#include "arch/arm64/unwind_rules.h"
#include "arch/description/rules.h"

enum {
    WORD = 8,
    LARGEST_TOP = UINT32_MAX >> RULE_TOP_SHIFT,
};

_Static_assert((int)UNWIND_NO_RULE == RULE_NONE && (int)UNWIND_OUTERMOST == RULE_OUTERMOST,
               "the two must agree");

/* The last two are as rules_saved_below() gives them. */
static uint32_t pack_rule(uint32_t base, uint64_t top, int64_t x29_below, int64_t x30_below)
{
    if (top % WORD || top / WORD > LARGEST_TOP || x30_below < 0 || x30_below % WORD)
        return UNWIND_IMPOSSIBLE;
    int64_t slot_below = x30_below || x29_below <= 0 ? x30_below : x29_below - WORD;
    /* A frame pointer that cannot be restored matters only if a later frame needs it. */
    uint64_t x29_words = x29_below ? (uint64_t)(x29_below - slot_below) / WORD : 0;
    if (x29_below && (x29_below % WORD || !x29_words || x29_words > RULE_X29_LOST))
        x29_words = RULE_X29_LOST;
    bool is_from_top = slot_below / WORD <= RULE_SLOT_MASK;
    uint64_t slot = (is_from_top ? (uint64_t)slot_below : top - (uint64_t)slot_below) / WORD;
    if (slot > RULE_SLOT_MASK)
        return UNWIND_IMPOSSIBLE;
    return (uint32_t)(RULE_ORDINARY | base | (x30_below ? RULE_SAVES_X30 : 0) | x29_words << RULE_X29_SHIFT |
                      (is_from_top ? RULE_SLOT_FROM_TOP : 0) | slot << RULE_SLOT_SHIFT |
                      top / WORD << RULE_TOP_SHIFT);
}

/* Go saves x30 at the stack pointer, and x29 just below it. */
uint32_t arm64_frame_rule(uint64_t bytes)
{
    return bytes > INT32_MAX ? UNWIND_IMPOSSIBLE
                             : pack_rule(0, bytes, bytes ? (int64_t)bytes + WORD : 0, (int64_t)bytes);
}

/* Whether the return address is signed does not matter, as image/unwind.c strips every one. */
uint32_t arm64_unwind_rule(Dwarf_Frame *frame, bool is_signal)
{
    Dwarf_Op *top;
    size_t count;
    bool is_undefined = false;
    int64_t x29_below = rules_saved_below(frame, SAVED_X29, &is_undefined);
    int64_t x30_below = rules_saved_below(frame, SAVED_X30, &is_undefined);
    if (is_signal)
        return UNWIND_SIGNAL;
    if (dwarf_frame_info(frame, NULL, NULL, NULL) != SAVED_X30)
        return UNWIND_IMPOSSIBLE;
    if (is_undefined)
        return UNWIND_OUTERMOST;
    if (dwarf_frame_cfa(frame, &top, &count) != 0 || count != 1 || top->atom != DW_OP_bregx ||
        (top->number != REGISTER_SP && top->number != SAVED_X29))
        return UNWIND_IMPOSSIBLE;
    /* The call of libffi 3.4.8 has the two saved registers above its frame, where x29 points. */
    if (top->number == SAVED_X29 && !top->number2 && x30_below == -WORD)
        return UNWIND_NO_RULE;
    return pack_rule(top->number == SAVED_X29 ? RULE_FROM_X29 : 0, top->number2, x29_below, x30_below);
}

static void add_known(struct arena *arena, known_rule_list *rules, uint64_t start, uint64_t end,
                      uint32_t rule)
{
    if (start < end)
        vector_push(arena, rules, (struct known_rule){start, end, rule});
}

/* Its entries leave the stack alone. Only the stub for binding, which comes first, pushes x16 and x30. */
static void add_linkage_table(struct arena *arena, const struct elf_file *elf, const char *section,
                              known_rule_list *rules)
{
    const uint32_t push = 0xa9bf7bf0;
    uint64_t size = 0;
    uint64_t start = elf_file_section(elf, section, &size);
    uint64_t pushed = 0;
    uint64_t next = start;
    struct instruction step = {0};
    while (next < start + size && step.kind != INSTRUCTION_INDIRECT_JUMP &&
           instruction_read(elf, next, &step)) {
        next += INSTRUCTION_BYTES;
        pushed = step.word == push ? next : pushed;
    }
    pushed = pushed ? pushed : next;
    add_known(arena, rules, start, pushed, arm64_frame_rule(0));
    add_known(arena, rules, pushed, next, pack_rule(0, 2 * (uint64_t)WORD, 0, 0));
    add_known(arena, rules, next, start + size, arm64_frame_rule(0));
}

/* A signal's handler returns to two instructions in the vDSO or in musl. A return address is looked up by the
 * instruction before it, which is padding there. */
known_rule_list arm64_known_rules(struct arena *arena, const struct elf_file *elf)
{
    known_rule_list rules = {0};
    for (const char *const *section = LINKAGE_SECTIONS; *section; section++)
        add_linkage_table(arena, elf, *section, &rules);
    uint64_t restorer = elf_file_export(elf, "__kernel_rt_sigreturn");
    restorer = restorer ? restorer : elf_file_symbol(elf, "__restore_rt");
    if (restorer)
        add_known(arena, &rules, restorer - INSTRUCTION_BYTES, restorer + 2 * (uint64_t)INSTRUCTION_BYTES,
                  UNWIND_SIGNAL);
    return rules;
}

/* Unless the function sets x29, that still points to some caller's frame, and following it would leave out
 * others unseen. */
uint32_t arm64_bare_rule(const struct elf_file *elf, uint64_t start, uint64_t end)
{
    uint64_t written = 0;
    struct instruction step;
    struct addition addition;
    for (uint64_t at = start; at < end && instruction_read(elf, at, &step); at += INSTRUCTION_BYTES) {
        if (addition_decode(step.word, &addition) && addition.into == SAVED_X29 &&
            addition.from == REGISTER_SP)
            return UNWIND_NO_RULE;
        written |= effects_of(&step).written;
    }
    bool is_leaf =
        !(written & (register_bit(REGISTER_SP) | register_bit(SAVED_X29) | register_bit(SAVED_X30)));
    return is_leaf ? arm64_frame_rule(0) : UNWIND_IMPOSSIBLE;
}
