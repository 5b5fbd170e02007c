/* What the agent does for the supervisor, at functions of the target that the supervisor has hooked. Each
 * gets that function's first two arguments as operands. */
#include "runtime/inprocess/agent/agent.h"

enum {
    FUTEX_WAIT = 0,
    FUTEX_WAKE = 1,
    SIGNAL_BUS = 7,
    SIGNAL_SEGV = 11,
    SET_NAME = 15,
    SIGACTION_FLAGS_OFFSET = 136, /* in glibc and musl */
    WAIT_NANOSECONDS = 20000000,
    MAX_WAITS = 3000,
};

/* The loader calls _dl_debug_state() whenever it has mapped or unmapped libraries, before their constructors
 * run. Wait there until the supervisor has patched them. */
static void on_loader(struct context *context)
{
    struct agent_thread *thread = thread_of(context);
    STORE_UNORDERED(thread->waiting, true);
    STORE_RELEASE(worker_of(context)->wants_supervisor, true);
    FETCH_AND_ADD(region_header()->doorbell, 1);
    system_call(__NR_futex, (uint64_t)&region_header()->doorbell, FUTEX_WAKE, 1, 0);
    for (int i = 0; i < MAX_WAITS && LOAD_ACQUIRE(thread->waiting) && supervisor_is_alive(context); i++) {
        struct kernel_time span = {0, WAIT_NANOSECONDS};
        system_call(__NR_futex, (uint64_t)&thread->waiting, FUTEX_WAIT, true, (uint64_t)&span);
    }
    STORE_UNORDERED(thread->waiting, false);
}

/* The supervisor must make way for a target that uses ptrace itself. */
static void on_tracer(struct context *context)
{
    thread_of(context)->will_trace = true;
    on_loader(context);
}

static void on_ptrace(struct context *context)
{
    enum {
        TRACE_ME = 0,
        ATTACH = 16,
        DETACH = 17,
        SEIZE = 0x4206,
    };
    uint32_t request = (uint32_t)context->operands[0];
    if (request == TRACE_ME || request == ATTACH || request == DETACH || request == SEIZE)
        on_tracer(context);
}

/* When a thread faults with the signal blocked, the kernel forgets the process's handler before the
 * supervisor hears of it. So the handler is noted as the target installs it. */
static void on_sigaction(struct context *context)
{
    struct agent_process *process = process_of(context);
    uint32_t signal = (uint32_t)context->operands[0];
    uint64_t action = context->operands[1];
    /* The child of a vfork shares this memory, but not the handlers. */
    if ((signal != SIGNAL_SEGV && signal != SIGNAL_BUS) || thread_of(context)->pid != process->pid)
        return;
    uint64_t handler;
    uint32_t flags;
    if (platform_read(context, SPACE_USER, &handler, action, sizeof handler) &&
        platform_read(context, SPACE_USER, &flags, action + SIGACTION_FLAGS_OFFSET, sizeof flags))
        *(signal == SIGNAL_SEGV ? &process->segv : &process->bus) = (struct fault_action){handler, flags};
}

/* Keeps execname() right without a system call per hit. */
static void on_prctl(struct context *context)
{
    if ((uint32_t)context->operands[0] != SET_NAME)
        return;
    char name[AGENT_NAME_BYTES + sizeof(word_t)];
    int64_t length =
        platform_read_text(context, SPACE_USER, name, context->operands[1], AGENT_NAME_BYTES - 1);
    for (int64_t i = 0; length >= 0 && i < AGENT_NAME_BYTES; i++)
        thread_of(context)->name[i] = (char)(i < length ? name[i] : 0);
}

TRAMPOLINE_ENTRY(agent_hook_loader, on_loader, AGENT_SELF)
TRAMPOLINE_ENTRY(agent_hook_tracer, on_tracer, AGENT_SELF)
TRAMPOLINE_ENTRY(agent_hook_ptrace, on_ptrace, AGENT_SELF)
TRAMPOLINE_ENTRY(agent_hook_sigaction, on_sigaction, AGENT_SELF)
TRAMPOLINE_ENTRY(agent_hook_prctl, on_prctl, AGENT_SELF)
