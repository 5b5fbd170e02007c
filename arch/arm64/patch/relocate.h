/* Doing at another address what one instruction does at its own. */
#pragma once

#include "arch/arm64/patch/assembler.h"

enum {
    /* A copy, and the jump after it */
    LONGEST_COPY_BYTES = (2 * LONGEST_NUMBER + 2) * INSTRUCTION_BYTES
};

bool relocate_can_move(const struct instruction *instruction);
/* A direct one that is no call */
bool relocate_is_branch(const struct instruction *instruction);

struct copy {
    bool goes_on;  /* control can fall out of its end, which stands for the next instruction */
    size_t branch; /* the handle of the jump to a branch's target, or 0 */
};

/* The instruction's addresses are those in the process. */
struct copy relocate_emit(struct assembler *assembler, const struct instruction *instruction);
