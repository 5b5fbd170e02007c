/* Does what each line of its input says, or else each argument, and answers "done". Each way makes as many
 * hits of work() as its number says:
 *
 *   here=N     in this thread              fork=N   each in a child         thread=N  each in a thread
 *   exec=N     each in a new program       pairs=N  each in a child that outlives a sibling
 *   load=N     in the library $LIBRARY, which is this file built with -DLIBRARY
 *   tracer     answers with the pid of its tracer instead */
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sdt.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../optimiser.h"

volatile long total;

APART void work(long number)
{
    STAP_PROBE1(server, hit, number);
    total += number;
    if (getenv("CALL_KERNEL"))
        total += getppid();
}

#ifdef HUGE
/* It takes long to analyse, and never runs. */
APART void huge(void)
{
    STAP_PROBE(server, hit);
    __asm__ volatile(".fill 4000000, 1, 0xf8"); /* clc */
}
#endif

#ifdef LIBRARY
APART void enter_library(long number)
{
    work(number);
    total++;
}
#else
APART void other(void)
{
    STAP_PROBE(server, other);
    total++;
}

APART static void *serve(void *unused)
{
    work(1);
    total++;
    return unused;
}

static void in_child(void)
{
    serve(NULL);
    _exit(0);
}

static void reap(pid_t child)
{
    int status;
    if (waitpid(child, &status, 0) != child || status)
        abort();
}

/* The two take turns on one CPU, and the second makes its hit when the first has gone. */
static void run_pair(void)
{
    int ends[2];
    pid_t children[2];
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    if (pipe(ends) || sched_setaffinity(0, sizeof one, &one))
        abort();
    for (int i = 0; i < 2; i++) {
        if ((children[i] = fork()))
            continue;
        for (int turn = 0; turn < 3; turn++)
            sched_yield();
        if (i == 1 && read(ends[0], &(char){0}, 1) == 1)
            in_child();
        _exit(0);
    }
    reap(children[0]);
    if (write(ends[1], "", 1) != 1)
        abort();
    reap(children[1]);
    close(ends[0]);
    close(ends[1]);
}

APART static void run_once(const char *way)
{
    pthread_t thread;
    pid_t child;
    if (strcmp(way, "here") == 0) {
        serve(NULL);
    } else if (strcmp(way, "other") == 0) {
        other();
    } else if (strcmp(way, "thread") == 0) {
        if (pthread_create(&thread, NULL, serve, NULL) || pthread_join(thread, NULL))
            abort();
    } else if (strcmp(way, "pairs") == 0) {
        run_pair();
    } else if (strcmp(way, "load") == 0) {
        void *library = dlopen(getenv("LIBRARY"), RTLD_NOW);
        ((void (*)(long))dlsym(library, "enter_library"))(1);
        dlclose(library);
    } else if ((child = fork())) {
        reap(child);
    } else if (strcmp(way, "fork") == 0) {
        in_child();
    } else {
        execl("/proc/self/exe", "server", "child", NULL);
        abort();
    }
    total++;
}

static void print_tracer(void)
{
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    if (!status)
        exit(2);
    while (fgets(line, sizeof line, status))
        if (strncmp(line, "TracerPid:\t", 11) == 0)
            fputs(line + 11, stdout);
    fclose(status);
}

static void obey(char *order)
{
    char *number = strchr(order, '=');
    if (!number) {
        print_tracer();
        return;
    }
    *number++ = '\0';
    for (long i = atol(number); i > 0; i--)
        run_once(order);
    puts("done");
}

int main(int count, char **arguments)
{
    char line[64];
    setlinebuf(stdout);
    if (count == 2 && strcmp(arguments[1], "child") == 0)
        in_child();
    for (int i = 1; i < count; i++)
        obey(arguments[i]);
    if (count > 1)
        return 0;
    puts("ready");
    while (fgets(line, sizeof line, stdin))
        obey(line);
    puts("unharmed");
}
#endif
