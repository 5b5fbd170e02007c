/* The core's platform inside a traced process, but for reads.c and ids.c. */
#include "runtime/core/process.h"
#include "runtime/inprocess/agent/agent.h"

enum {
    SPINS_PER_REQUEST = 512,
    MOST_REQUESTS = 20000,
};

HOT char *platform_region(void)
{
    return ALIGNED_SYMBOL(region);
}

bool platform_wait_for_lock(struct context *context, offset_t lock, uint64_t attempt)
{
    cpu_pause();
    if ((attempt + 1) % SPINS_PER_REQUEST)
        return true;
    const uint64_t *word = region_at(lock);
    uint64_t owner = LOAD_ACQUIRE(*word);
    return attempt / SPINS_PER_REQUEST < MOST_REQUESTS &&
           (!owner || agent_ask_while(context, REQUEST_LOCK, (const uint64_t[3]){lock, owner}, word, owner));
}

void platform_emit(struct context *context, const struct record *record)
{
    ring_write(context, record);
}

bool platform_wait_for_room(struct context *context)
{
    const uint64_t *tail = &worker_of(context)->ring_tail;
    uint64_t arguments[3] = {LOAD_ACQUIRE(*tail), LOAD_ACQUIRE(region_header()->passes)};
    return agent_ask_while(context, REQUEST_ROOM, arguments, tail, arguments[0]);
}

HOT int64_t builtin_pid(struct context *context)
{
    return thread_of(context)->pid;
}

HOT int64_t builtin_tid(struct context *context)
{
    return thread_of(context)->tid;
}

int64_t builtin_arguments(struct context *context, int64_t wants_end)
{
    return (int64_t)(wants_end ? process_of(context)->arguments_end : process_of(context)->arguments_start);
}

void builtin_execname(struct context *context, struct string *result)
{
    string_set_text(result, thread_of(context)->name, AGENT_NAME_BYTES - 1);
}

int64_t builtin_wall_clock(struct context *context)
{
    return read_clock(context, CLOCK_WALL);
}

static COLD void ask_for_clock(struct context *context)
{
    AGENT_ASK(context, REQUEST_CLOCK, 0);
}

HOT int64_t builtin_steady_clock(struct context *context)
{
    const struct agent_process *process = process_of(context);
    if (UNLIKELY(LOAD_ACQUIRE(process->clock_lead_is_stale)))
        ask_for_clock(context);
    return read_clock(context, CLOCK_STEADY) - process->clock_lead;
}
