/* Which coroutine a thread is running: one of the C library's, or a greenlet. Those that copy one stack can
 * make calls that are alike in every register.
 *
 * A coroutine is known by the address of the ucontext_t, or of the greenlet's state, that started it. The one
 * that ran before any switch was seen is 0. The table of calls keeps that, as an identity, for each thread
 * and for each such place that a coroutine has been saved in. */
#include "runtime/core/context/calls.h"

static inline uint64_t thread_tag(struct context *context)
{
    return call_tag(GROUP_OF_THREADS, builtin_tid(context), 0);
}

static inline uint64_t saved_tag(struct context *context, int64_t address)
{
    return call_tag(GROUP_OF_CONTEXTS, builtin_pid(context), address);
}

static COLD uint64_t get(uint64_t tag, uint64_t otherwise)
{
    uint64_t slot = calls_take(tag);
    uint64_t value = slot ? call_at(slot)->identity : otherwise;
    builtin_call_release(NULL, (int64_t)slot, true);
    return value;
}

static COLD void put(uint64_t tag, uint64_t value)
{
    builtin_call_release(NULL, (int64_t)calls_take(tag), false);
    builtin_call_release(NULL, (int64_t)calls_open(tag, value), true);
}

COLD uint64_t coroutine_current(struct context *context)
{
    return get(thread_tag(context), 0);
}

void builtin_context_made(struct context *context, int64_t address)
{
    builtin_call_release(NULL, (int64_t)calls_take(saved_tag(context, address)), false);
}

/* Either address may be 0. */
void builtin_context_switch(struct context *context, int64_t saved, int64_t resumed)
{
    STORE_UNORDERED(calls_state()->has_coroutines, true);
    if (saved)
        put(saved_tag(context, saved), coroutine_current(context));
    if (resumed)
        put(thread_tag(context), get(saved_tag(context, resumed), (uint64_t)resumed));
}
