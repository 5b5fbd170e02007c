/* How the handler of a procfs read probe reaches the controller. */
#pragma once

#include "abi/common.h"

/* The context's first operand is the address of one of these, or 0. */
struct answer {
    void (*add)(struct answer *self, const struct string *text, bool appends);
    /* Appends it as it must stand between the quotes of a label of Prometheus. */
    void (*add_label)(struct answer *self, const struct string *text);
    void (*add_json)(struct answer *self, const struct string *text); /* as a string, with its quotes */
};

void builtin_answer(struct context *context, const struct string *text, int64_t appends);
void builtin_answer_label(struct context *context, const struct string *text);
void builtin_answer_json(struct context *context, const struct string *text);
