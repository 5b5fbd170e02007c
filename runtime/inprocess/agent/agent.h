/* The agent: the part of tscript that lives inside a traced process. It is freestanding, makes no system
 * call, and touches neither the C library nor thread-local storage nor any vector register. */
#pragma once

#include "abi/inprocess/agent.h"
#include "abi/inprocess/batch.h"
#include "runtime/core/builtins.h"
#include "runtime/core/native.h"

/* The machine's image/agent.S */
int64_t agent_call_vdso(uint64_t clock, struct kernel_time *time, uint64_t function);

/* batch.c */
void agent_run_batch(const struct batch *batch, int64_t *results);

/* epoch.c: generated code calls the first two in place of hit_enter() and hit_leave() */
offset_t agent_enter(struct context *context);
void agent_leave(struct context *context);
bool agent_find_epoch(struct context *context);

/* requests.c. Returns the supervisor's answer, or 0 if it has gone. A request ends early, with 1, once the
 * word at `watched` differs from `value`. */
int64_t agent_ask_while(struct context *context, enum request_kind kind, const uint64_t *arguments,
                        const uint64_t *watched, uint64_t value);
#define AGENT_ASK(context, kind, ...) \
    agent_ask_while(context, kind, (const uint64_t[3]){__VA_ARGS__}, NULL, 0)
bool agent_map_more(struct context *context);
int64_t agent_ask_time(struct context *context, uint64_t clock);
/* For a thread with no register that points to it, on the target's stack: the calling thread's block, or 0.
 */
uint64_t agent_find_block(struct agent_process *process);

/* ids.c: where cpu_number() cannot tell. An answer that has to be asked for is kept for so many nanoseconds.
 */
int64_t agent_find_cpu(struct context *context, int64_t lifetime);

/* reads.c: for what is long, may cross a page, or is not trusted */
bool agent_read_slowly(struct context *context, void *into, uint64_t address, uint64_t size);

static inline struct agent_thread *thread_of(struct context *context)
{
    return (struct agent_thread *)context;
}

static inline struct agent_process *process_of(struct context *context)
{
    return (struct agent_process *)thread_of(context)->process;
}

static inline HOT int64_t read_clock(struct context *context, uint64_t clock)
{
    struct kernel_time now;
    uint64_t function = LOAD_UNORDERED(process_of(context)->clock_gettime);
    if (UNLIKELY(!function))
        return agent_ask_time(context, clock);
    agent_call_vdso(clock, &now, function);
    return nanoseconds_of(&now);
}

static inline bool supervisor_is_alive(struct context *context)
{
    return LOAD_UNORDERED(*(const uint32_t *)thread_of(context)->alive) & AGENT_ALIVE_MASK;
}
