/* Signals that arrive during a hit.
 *
 * The target's handler must not run on the agent's stack, where it might fire a marker, jump out with a lock
 * held, or confuse a garbage collector. So the signal is blocked, which sends it back to its queue. The
 * thread waits at the end of its hit, and the supervisor unblocks the signal there.
 *
 * A real-time signal would go back behind those of its number that were sent after it. So the supervisor
 * takes it, and queues a marked copy for this thread alone, which comes before any for the whole process.
 * Whenever that number is next delivered to the thread, it carries the oldest one that was taken. If the
 * supervisor dies first, the copy still arrives. */
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/inprocess/space.h"

enum {
    FIRST_REAL_TIME = 32,     /* the kernel's, of which the C library keeps a few */
    MARK_OF_COPY = 0x74736370 /* in si_errno */
};

static void set_deferred(struct thread *thread, uint64_t signals)
{
    uint64_t word = 0;
    THREAD_READ(thread, deferred, &word);
    THREAD_WRITE(thread, deferred, (word & UINT64_C(1) << AGENT_BORROWED_BIT) | signals);
    thread->deferred = signals;
}

static bool queue_copy(const struct thread *thread, siginfo_t copy)
{
    /* Only the kernel may send the other codes. */
    if (copy.si_code >= 0 || copy.si_code == SI_TKILL)
        copy.si_code = SI_QUEUE;
    copy.si_errno = MARK_OF_COPY;
    return syscall(SYS_rt_tgsigqueueinfo, thread->pid, thread->tid, copy.si_signo, &copy) == 0;
}

/* Queued again, one of these would cancel its opposite, had that been sent since. */
static bool stops_or_continues(const struct thread *thread, int signal)
{
    return (signal == SIGSTOP || signal == SIGCONT || signal == SIGTSTP || signal == SIGTTIN ||
            signal == SIGTTOU) &&
           !(tracee_status(thread->tid, "SigCgt", 16) & signal_bit(signal));
}

int deferral_hold_back(struct thread *thread, int signal, const siginfo_t *info)
{
    if (stops_or_continues(thread, signal))
        return signal;
    set_deferred(thread, thread->deferred | signal_bit(signal));
    tracee_set_mask(thread->tid, tracee_get_mask(thread->tid) | signal_bit(signal));
    if (signal < FIRST_REAL_TIME || info->si_errno == MARK_OF_COPY || !queue_copy(thread, *info))
        return signal;
    vector_push(NULL, &thread->taken, *info);
    return 0;
}

/* A thread that stopped with a lock would hold up every other process that wants it. */
void deferral_hold_back_stop(struct thread *thread)
{
    set_deferred(thread, thread->deferred | signal_bit(SIGSTOP));
}

void deferral_release(struct thread *thread)
{
    if (!thread->deferred)
        return;
    tracee_set_mask(thread->tid, tracee_get_mask(thread->tid) & ~thread->deferred);
    set_deferred(thread, 0);
}

void deferral_put_in_order(struct thread *thread, int signal)
{
    size_t oldest = 0;
    while (oldest < thread->taken.count && thread->taken.items[oldest].si_signo != signal)
        oldest++;
    siginfo_t arrived;
    if (oldest == thread->taken.count ||
        !tracee_request(PTRACE_GETSIGINFO, thread->tid, 0, (uint64_t)&arrived))
        return;
    siginfo_t *items = thread->taken.items;
    tracee_request(PTRACE_SETSIGINFO, thread->tid, 0, (uint64_t)&items[oldest]);
    memmove(items + oldest, items + oldest + 1, (--thread->taken.count - oldest) * sizeof *items);
    if (arrived.si_errno != MARK_OF_COPY)
        vector_push(NULL, &thread->taken, arrived);
}
