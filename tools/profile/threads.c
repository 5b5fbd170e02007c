/* What `tscript stacks` prints. */
#include <stdlib.h>

#include "support/system/file.h"
#include "tools/profile/write.h"

static int compare_labels(const void *left, const void *right)
{
    return strverscmp((*(const struct stack *const *)left)->frames.items[0]->name,
                      (*(const struct stack *const *)right)->frames.items[0]->name);
}

static void add_frame(const struct place *frame, struct buffer *out)
{
    buffer_printf(out, "    %s", frame->name);
    if (*frame->source)
        buffer_printf(out, " at %s:%d", frame->source, frame->line);
    if (*frame->file && frame->kind != PLACE_SCRIPT)
        buffer_printf(out, " [%s]", file_base_name(frame->file));
    buffer_add_text(out, "\n");
}

void profile_write_threads(const struct profile *profile, struct buffer *out)
{
    const struct stack_set *stacks = &profile->exact_stacks;
    if (stacks->list.count)
        qsort((void *)stacks->list.items, stacks->list.count, sizeof(struct stack *), compare_labels);
    vector_each(stack, &stacks->list) {
        const call_path *frames = &(*stack)->frames;
        buffer_printf(out, "%s%s\n", stack == stacks->list.items ? "" : "\n", frames->items[0]->name);
        for (size_t i = frames->count; i-- > 1;)
            add_frame(frames->items[i], out);
    }
}
