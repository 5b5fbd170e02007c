/* An unwinding rule as one word, which description/unwind.c packs and image/unwind.c follows. It is
 * freestanding.
 *
 * Of the registers, only the pc, sp, x29 and x30 are followed, which is enough for compiled code. A frame's
 * *top* is its caller's stack pointer. Its *slot* is the word where x30 is saved, or else the word above the
 * saved x29. */
#pragma once

/* The whole rules that describe no ordinary frame */
enum {
    UNWIND_NO_RULE, /* the frame pointer may help */
    UNWIND_OUTERMOST,
    UNWIND_SIGNAL = 4, /* the stack holds a siginfo and a ucontext */
    UNWIND_IMPOSSIBLE,
};

/* All others. Distances are in words. */
enum {
    RULE_ORDINARY = 1 << 1,
    RULE_FROM_X29 = 1 << 0, /* the *base* is x29, and not sp */
    RULE_SAVES_X30 = 1 << 2,
    /* How far below the slot x29 is saved. 0 if it is unchanged. */
    RULE_X29_SHIFT = 3,
    RULE_X29_MASK = 3,
    RULE_X29_LOST = 3,
    /* GCC puts the slot near the base of a large frame, and clang near the top. */
    RULE_SLOT_FROM_TOP = 1 << 5,
    RULE_SLOT_SHIFT = 6,
    RULE_SLOT_MASK = 0xff,
    RULE_TOP_SHIFT = 14, /* from the base */
};
