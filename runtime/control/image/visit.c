/* A handler in the controller has a stack in user space only while it visits a thread. */
#include "runtime/core/builtins.h"

static struct visited_thread *visit_of(struct context *context)
{
    return ((struct control_context *)context)->visit;
}

int64_t builtin_visit(struct context *context, int64_t question)
{
    struct visited_thread *visit = visit_of(context);
    return visit ? visit->answer(visit, question) : 0;
}

bool platform_user_registers(struct context *context, uint64_t *into)
{
    const struct visited_thread *visit = visit_of(context);
    clear_words(into, SAVED_WORDS);
    if (!visit || !visit->has_registers)
        return false;
    into[SAVED_PC] = visit->pc;
    into[SAVED_SP] = visit->sp;
    into[SAVED_FRAME_POINTER] = visit->frame_pointer;
    into[SAVED_LINK] = visit->link;
    return true;
}

uint64_t platform_thread_pointer(struct context *context)
{
    const struct visited_thread *visit = visit_of(context);
    return visit ? visit->thread_pointer : 0;
}
