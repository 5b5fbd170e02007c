/* The builtins by which a procfs read probe gives its `$value`. */
#include "abi/control/channel.h"

void builtin_answer(struct context *context, const struct string *text, int64_t appends)
{
    struct answer *answer = (struct answer *)context->operands[0];
    if (answer)
        answer->add(answer, text, appends);
}

void builtin_answer_label(struct context *context, const struct string *text)
{
    struct answer *answer = (struct answer *)context->operands[0];
    if (answer)
        answer->add_label(answer, text);
}

void builtin_answer_json(struct context *context, const struct string *text)
{
    struct answer *answer = (struct answer *)context->operands[0];
    if (answer)
        answer->add_json(answer, text);
}
