#include "support/system/thread.h"

#include <sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    HIGH_NICENESS = -15
};

void thread_ask_priority(enum thread_priority priority)
{
    setpriority(PRIO_PROCESS, (id_t)gettid(), HIGH_NICENESS);
    if (priority == PRIORITY_AT_ONCE)
        pthread_setschedparam(pthread_self(), SCHED_FIFO, &(struct sched_param){.sched_priority = 1});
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
