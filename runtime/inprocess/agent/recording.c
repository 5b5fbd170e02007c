/* The time and the CPU of a recorded event, without a system call. */
#include "runtime/inprocess/agent/agent.h"

enum {
    CPU_SEGMENT = 0x7b,
    CPU_MASK = 0xfff,
};

int64_t builtin_thread_clock(struct context *context);
int64_t builtin_thread_ticks(struct context *context);
int64_t builtin_thread_cpu(struct context *context, int64_t has_rdpid);

HOT int64_t builtin_thread_ticks(struct context *context)
{
    (void)context;
    return (int64_t)__builtin_ia32_rdtsc();
}

HOT int64_t builtin_thread_clock(struct context *context)
{
    return read_clock(context, CLOCK_STEADY);
}

/* For its vDSO, Linux keeps the CPU's number both in a register and as the limit of a segment. */
HOT int64_t builtin_thread_cpu(struct context *context, int64_t has_rdpid)
{
    (void)context;
    uint64_t value = 0;
    if (has_rdpid)
        __asm__ volatile("rdpid %0" : "=r"(value));
    else
        __asm__ volatile("lsl %k1, %k0" : "+r"(value) : "r"(CPU_SEGMENT) : "cc");
    return (int64_t)(value & CPU_MASK);
}
