#include "arch/x86_64/unwind_rules.h"
#include "runtime/core/stacks/window.h"

enum {
    WORD = 8,
    LARGEST_FRAME = 1 << 23,
    /* In a ucontext. */
    SIGNAL_RBP = 120,
    SIGNAL_RSP = 160,
    SIGNAL_RIP = 168,
};

HOT void unwind_step(struct context *context, struct unwind_frame *frame, uint64_t rule)
{
    uint64_t way = rule & RULE_WAY_MASK;
    uint64_t offset = rule >> RULE_OFFSET_SHIFT;
    uint64_t rbp_words = rule >> RULE_RBP_SHIFT & RULE_RBP_MASK;
    uint64_t top = (way == UNWIND_RSP ? frame->sp : frame->frame_pointer) + offset;
    uint64_t rbp_place = rbp_words ? top - rbp_words * WORD : 0;
    uint64_t rdi = frame->link;
    frame->link = 0;
    if (rule == RULE_RETURN_IN_RDI && rdi) {
        frame->pc = rdi;
        frame->is_interrupted = false;
        return;
    }
    if (way == UNWIND_OUTERMOST || (way == UNWIND_NO_RULE && !frame->frame_pointer)) {
        frame->has_failed = way == UNWIND_NO_RULE && frame->is_interrupted;
        frame->pc = 0;
        return;
    }
    if (way == UNWIND_NO_RULE || way == UNWIND_REALIGNED) {
        top = way == UNWIND_NO_RULE ? frame->frame_pointer + 2 * (uint64_t)WORD
                                    : stack_word(context, frame, frame->frame_pointer - offset);
        rbp_place = frame->frame_pointer;
        frame->has_failed |= top - frame->sp - 1 >= LARGEST_FRAME || top % WORD;
    } else if (way == UNWIND_LINKAGE) {
        top = frame->sp + (frame->pc % 16 >= 11 ? 2 * WORD : WORD);
    } else if (way == UNWIND_SIGNAL) {
        top = stack_word(context, frame, frame->sp + SIGNAL_RSP);
        rbp_place = frame->sp + SIGNAL_RBP;
    }
    frame->has_failed |= way == UNWIND_IMPOSSIBLE;
    if (frame->has_failed)
        return;
    frame->pc = stack_word(context, frame, way == UNWIND_SIGNAL ? frame->sp + SIGNAL_RIP : top - WORD);
    if (rbp_place)
        frame->frame_pointer = stack_word(context, frame, rbp_place);
    frame->sp = top;
    frame->is_interrupted = way == UNWIND_SIGNAL;
}
