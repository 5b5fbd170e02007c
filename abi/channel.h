/* How the handler of a procfs read probe reaches the controller. */
#pragma once

#include "abi/common.h"

/* The context's first operand is the address of one of these, or 0. */
struct answer {
    void (*add)(struct answer *self, const struct string *text, bool appends);
};

void builtin_answer(struct context *context, const struct string *text, int64_t appends);
