/* orphaned ROUNDS HITS: in each round, a process passes its parent's id to a marker so many times as soon as
 * that has changed. Until then it passes 0. */
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/sdt.h>
#include <sys/wait.h>
#include <unistd.h>

__attribute__((noinline)) static void fire(long hits, long parent)
{
    for (long i = 0; i < hits; i++)
        STAP_PROBE1(orphaned, hit, parent);
}

static void leave_an_orphan(long hits)
{
    pid_t parent = getpid();
    if (fork() != 0) {
        usleep(100000);
        _exit(0);
    }
    while (getppid() == parent)
        fire(1, 0);
    fire(hits, getppid());
    _exit(0);
}

int main(int count, char **arguments)
{
    (void)count;
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    for (long left = strtol(arguments[1], NULL, 10); left > 0; left--) {
        if (fork() == 0)
            leave_an_orphan(strtol(arguments[2], NULL, 10));
        while (wait(NULL) > 0)
            continue;
    }
}
