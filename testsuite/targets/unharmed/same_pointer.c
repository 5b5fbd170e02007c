/* Threads and children that have their parent's thread pointer. Each hit gives the id of its own thread. */
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/sdt.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../optimiser.h"
#include "../raw_call.h"

static NOINLINE int hit(void *count)
{
    long tid = raw_call(SYS_gettid, 0, 0, 0);
    for (long i = 0; i < (long)count; i++)
        STAP_PROBE1(test, hit, tid);
    return 0;
}

int main(int count, char **arguments)
{
    static _Alignas(16) char stack[1 << 16];
    int waits = count > 1 && strcmp(arguments[1], "waits") == 0;
    for (int i = 0; i < 20; i++) {
        pid_t child =
            clone(hit, stack + sizeof stack, CLONE_VM | SIGCHLD | (waits ? CLONE_VFORK : 0), (void *)100);
        hit((void *)100);
        waitpid(child, NULL, 0);
    }
    puts("unharmed");
    return 0;
}
