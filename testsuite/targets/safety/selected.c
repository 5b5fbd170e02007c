/* selected STEP...: takes these steps in turn.
 *
 *   await      waits until its marker is probed        fire=N    fires test:step N times, with N
 *   probed     prints whether it is                    name=X    renames itself
 *   line       prints "waiting", and reads a line      write=N   makes N empty writes to descriptor 99
 *   spin       uses a third of a second of CPU         join=F    writes its id to a cgroup's file
 *   fork       goes on in a child, and waits for it    exec      becomes the rest of its arguments
 *   lend=X     has a child of that name share its memory for a third of a second, as after a vfork */
#define _SDT_HAS_SEMAPHORES 1
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/sdt.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

__attribute__((section(".probes"))) volatile unsigned short test_step_semaphore;

__attribute__((noinline)) static void fire(long count)
{
    for (long i = 0; i < count; i++)
        STAP_PROBE1(test, step, count);
}

__attribute__((noinline)) static void spin(void)
{
    for (clock_t end = clock() + CLOCKS_PER_SEC / 3; clock() < end;)
        for (volatile int i = 0; i < 100000; i++)
            continue;
}

static void join(const char *path)
{
    FILE *file = fopen(path, "w");
    if (!file || fputs("0", file) < 0 || fclose(file) != 0)
        exit(EXIT_FAILURE);
}

static int borrow(void *name)
{
    prctl(PR_SET_NAME, name);
    usleep(333000);
    return 0;
}

static void lend(const char *name)
{
    static _Alignas(16) char stack[1 << 16];
    waitpid(clone(borrow, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, (void *)name), NULL, 0);
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int i = 1; i < argc; i++) {
        const char *value = argv[i] + strcspn(argv[i], "=") + 1;
        int status = 0;
        if (strcmp(argv[i], "await") == 0) {
            while (!test_step_semaphore)
                usleep(1000);
        } else if (strcmp(argv[i], "probed") == 0) {
            puts(test_step_semaphore ? "probed" : "untouched");
        } else if (strcmp(argv[i], "line") == 0) {
            puts("waiting");
            getchar();
        } else if (strcmp(argv[i], "spin") == 0) {
            spin();
        } else if (strcmp(argv[i], "fork") == 0) {
            if (fork() != 0)
                return wait(&status) < 0 || status;
        } else if (strcmp(argv[i], "exec") == 0) {
            return execv(argv[i + 1], argv + i + 1);
        } else if (strstr(argv[i], "fire=")) {
            fire(atol(value));
        } else if (strstr(argv[i], "name=")) {
            prctl(PR_SET_NAME, value);
        } else if (strstr(argv[i], "lend=")) {
            lend(value);
        } else if (strstr(argv[i], "join=")) {
            join(value);
        } else if (strstr(argv[i], "write=")) {
            for (long left = atol(value); left > 0 && write(99, "", 0) < 0; left--)
                continue;
        }
    }
    return 0;
}
