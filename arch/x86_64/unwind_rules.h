/* An unwinding rule as one word, which description/unwind.c packs and image/unwind.c follows. It is
 * freestanding.
 *
 * Of the registers, only %rip, %rsp and %rbp are followed, which is enough for compiled code. */
#pragma once

/* How to find the caller's stack pointer, below which the return address lies. */
enum unwind_way {
    UNWIND_NO_RULE, /* the frame pointer may help */
    UNWIND_OUTERMOST,
    UNWIND_RSP, /* add the rule's offset */
    UNWIND_RBP,
    UNWIND_REALIGNED, /* it is stored that far below %rbp, which points to the caller's */
    UNWIND_LINKAGE,   /* an entry of the PLT, which pushes a word before its byte 11 */
    UNWIND_SIGNAL,    /* the stack holds a ucontext */
    UNWIND_IMPOSSIBLE,
};

enum {
    RULE_WAY_MASK = 7,
    /* How many words below its stack pointer the caller's %rbp is. 0 if it is unchanged. */
    RULE_RBP_SHIFT = 3,
    RULE_RBP_MASK = 0xff,
    RULE_OFFSET_SHIFT = 11,
    /* A whole rule: the stack pointer is the caller's, and %rdi has the return address. */
    RULE_RETURN_IN_RDI = UNWIND_IMPOSSIBLE | 1 << RULE_RBP_SHIFT,
};
