#include "arch/arm64/unwind_rules.h"
#include "runtime/core/stacks/window.h"

enum {
    WORD = 8,
    LARGEST_FRAME = 1 << 23,
    /* In a signal's frame, whose registers are in the order of the saved ones */
    SIGNAL_REGISTERS = 312,
    /* What a frame without rules is taken to have: x29 points to the saved x29 and x30, at its top. */
    GUESSED_RULE = RULE_ORDINARY | RULE_FROM_X29 | RULE_SAVES_X30 | 1 << RULE_X29_SHIFT |
                   1 << RULE_SLOT_SHIFT | 2 << RULE_TOP_SHIFT,
    /* No frame is at such an address. */
    LOST_FRAME_POINTER = 1,
};

static inline HOT void leave_signal_frame(struct context *context, struct unwind_frame *frame)
{
    uint64_t registers = frame->sp + SIGNAL_REGISTERS;
    frame->frame_pointer = stack_word(context, frame, registers + (uint64_t)SAVED_X29 * WORD);
    frame->link = stack_word(context, frame, registers + (uint64_t)SAVED_X30 * WORD);
    frame->sp = stack_word(context, frame, registers + (uint64_t)SAVED_SP * WORD);
    frame->pc = stack_word(context, frame, registers + (uint64_t)SAVED_PC * WORD);
    frame->is_interrupted = true;
    frame->is_sp_guessed = false;
}

/* x29 shows where a frame has saved the two registers, but not where it ends. So the stack pointer is a guess
 * after a frame without rules, until x29 and a later frame's rule give it again. */
static inline HOT void leave_ordinary_frame(struct context *context, struct unwind_frame *frame,
                                            uint64_t rule)
{
    uint64_t base = rule & RULE_FROM_X29 ? frame->frame_pointer : frame->sp;
    uint64_t top = base + (rule >> RULE_TOP_SHIFT) * WORD;
    uint64_t distance = (rule >> RULE_SLOT_SHIFT & RULE_SLOT_MASK) * WORD;
    uint64_t slot = rule & RULE_SLOT_FROM_TOP ? top - distance : base + distance;
    uint64_t x29_words = rule >> RULE_X29_SHIFT & RULE_X29_MASK;
    uint64_t error = frame->frame_pointer + WORD - slot;
    if (frame->is_sp_guessed && x29_words == 1 && error < LARGEST_FRAME) {
        slot += error;
        top += error;
    }
    if (rule & RULE_FROM_X29)
        frame->has_failed |= top - frame->sp - 1 >= LARGEST_FRAME || top % WORD;
    if (frame->has_failed)
        return;
    frame->pc = WITHOUT_SIGNATURE(rule & RULE_SAVES_X30 ? stack_word(context, frame, slot) : frame->link);
    if (x29_words)
        frame->frame_pointer = x29_words == RULE_X29_LOST
                                   ? LOST_FRAME_POINTER
                                   : stack_word(context, frame, slot - x29_words * WORD);
    frame->sp = top;
    frame->link = 0;
    frame->is_interrupted = false;
}

HOT void unwind_step(struct context *context, struct unwind_frame *frame, uint64_t rule)
{
    bool is_guess = rule == UNWIND_NO_RULE;
    bool lacks_link = rule & RULE_ORDINARY && !(rule & RULE_SAVES_X30) && !frame->link;
    if (rule == UNWIND_SIGNAL) {
        leave_signal_frame(context, frame);
    } else if (rule == UNWIND_OUTERMOST || ((is_guess || lacks_link) && !frame->frame_pointer)) {
        frame->has_failed = is_guess && frame->is_interrupted;
        frame->pc = 0;
    } else if (rule == UNWIND_IMPOSSIBLE || lacks_link) {
        frame->has_failed = true;
    } else {
        leave_ordinary_frame(context, frame, is_guess ? GUESSED_RULE : rule);
        frame->is_sp_guessed = is_guess;
    }
}
