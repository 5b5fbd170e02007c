#include "support/system/thread.h"

#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    HIGH_NICENESS = -15,
    SHORTEST_TURN_NANOSECONDS = 100000,
};

void thread_ask_priority(enum thread_priority priority)
{
    setpriority(PRIO_PROCESS, (id_t)gettid(), HIGH_NICENESS);
    if (priority == PRIORITY_AT_ONCE)
        pthread_setschedparam(pthread_self(), SCHED_FIFO, &(struct sched_param){.sched_priority = 1});
}

void thread_ask_short_turns(void)
{
    /* sched_setattr(2), whose header clashes with the C library's. */
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes = {0};
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 ||
        attributes.policy != SCHED_OTHER)
        return;
    attributes.runtime = SHORTEST_TURN_NANOSECONDS;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

bool thread_start(pthread_t *thread, void *(*work)(void *argument), void *argument)
{
    sigset_t all;
    sigset_t old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    bool ok = pthread_create(thread, NULL, work, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    return ok;
}
