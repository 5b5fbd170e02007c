/* The time and the CPU of a recorded event, without a system call. */
#include "runtime/inprocess/agent/agent.h"

int64_t builtin_thread_ticks(struct context *context);
int64_t builtin_thread_cpu(struct context *context, int64_t way);

HOT int64_t builtin_thread_ticks(struct context *context)
{
    (void)context;
    return (int64_t)cpu_ticks();
}

HOT int64_t builtin_thread_cpu(struct context *context, int64_t way)
{
    enum {
        LIFETIME = 10 * 1000 * 1000
    };
    int64_t number = cpu_number(way);
    return number < 0 ? agent_find_cpu(context, LIFETIME) : number;
}
