/* processes MODE [LIBRARY]: fires test:hit from processes and threads that come and go in various ways. */
#include <alloca.h>
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/sdt.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../optimiser.h"

static char **arguments;
static volatile sig_atomic_t signals;

static NOINLINE void fire(long count)
{
    for (long i = 0; i < count; i++)
        STAP_PROBE1(test, hit, i % 4);
}

static void run_thread(void *(*function)(void *))
{
    pthread_t thread;
    pthread_create(&thread, NULL, function, NULL);
    pthread_join(thread, NULL);
}

static void *exec_self(void *unused)
{
    execl("/proc/self/exe", "processes", "plain", NULL);
    return unused;
}

static void *fire_once(void *unused)
{
    fire(1);
    return unused;
}

static void *fire_for_ever(void *unused)
{
    for (;;)
        fire(1000);
    return unused;
}

static void plain(void)
{
    fire(1000);
}

static void children(void)
{
    for (int i = 0; i < 4; i++) {
        if (fork())
            continue;
        if (i == 0)
            exec_self(NULL);
        if (i == 1)
            close_range(0, ~0U, 0);
        fire(1000);
        if (i == 2)
            raise(SIGKILL);
        _exit(0);
    }
    while (wait(NULL) > 0)
        continue;
}

static void spawn(void)
{
    pid_t child;
    posix_spawn(&child, "/proc/self/exe", NULL, NULL, (char *[]){"processes", "plain", NULL}, environ);
    wait(NULL);
    fire(1000);
}

static void exec_from_thread(void)
{
    fire(1000);
    run_thread(exec_self);
}

static void many_threads(void)
{
    for (int i = 0; i < 10000; i++)
        run_thread(fire_once);
}

/* Children are killed in the middle of their hits, and perhaps with a lock in hand. */
static void killed_children(void)
{
    for (int i = 0; i < 30; i++) {
        pid_t child = fork();
        if (!child)
            fire_for_ever(NULL);
        usleep(3000);
        kill(child, SIGKILL);
        wait(NULL);
    }
    STAP_PROBE(test, afterwards);
}

static void libraries(void)
{
    for (int i = 0; i < 3; i++) {
        void *library = dlopen(arguments[2], RTLD_NOW);
        if (!library || dlclose(library))
            exit(1);
    }
}

static void on_alarm(int signal)
{
    (void)signal;
    signals++;
    fire(1);
}

static void in_signal_handler(void)
{
    long turns = 0;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 300}, {0, 300}}, NULL);
    for (; signals < 500; turns++)
        fire(1);
    signal(SIGALRM, SIG_IGN);
    printf("%ld\n", turns + signals);
}

static void ignored_signal(void)
{
    struct epoll_event event;
    fire(1);
    if (!fork()) {
        usleep(50000);
        _exit(0);
    }
    if (epoll_wait(epoll_create1(0), &event, 1, 300) != 0)
        exit(errno);
}

static void stopped(void)
{
    int status;
    pid_t child = fork();
    if (!child) {
        fire(1000);
        raise(SIGSTOP);
        fire(1000);
        _exit(0);
    }
    if (waitpid(child, &status, WUNTRACED) != child || !WIFSTOPPED(status))
        exit(1);
    usleep(50000);
    if (waitpid(child, &status, WNOHANG) != 0 || kill(child, SIGCONT) || wait(&status) != child || status)
        exit(2);
}

/* Only a few hundred bytes of its stack are left. */
static void *fire_on_full_stack(void *unused)
{
    pthread_attr_t attributes;
    void *bottom;
    size_t size;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, &bottom, &size);
    volatile char *filler = alloca((size_t)((char *)__builtin_frame_address(0) - (char *)bottom) - 768);
    fire(1000 + (*filler = 0));
    return unused;
}

static void small_stack(void)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN);
    pthread_create(&thread, &attributes, fire_on_full_stack, NULL);
    pthread_join(thread, NULL);
}

static void renamed(void)
{
    fire(1);
    prctl(PR_SET_NAME, "another name");
    fire(1);
    run_thread(fire_once);
}

int main(int argc, char **argv)
{
#define MODE(function) {#function, function}
    static const struct {
        const char *name;
        void (*run)(void);
    } MODES[] = {MODE(plain),          MODE(children),        MODE(spawn),     MODE(exec_from_thread),
                 MODE(many_threads),   MODE(killed_children), MODE(libraries), MODE(in_signal_handler),
                 MODE(ignored_signal), MODE(stopped),         MODE(renamed),   MODE(small_stack)};
    arguments = argv;
    for (size_t i = 0; argc > 1 && i < sizeof MODES / sizeof *MODES; i++) {
        if (strcmp(MODES[i].name, argv[1]) == 0) {
            MODES[i].run();
            return 0;
        }
    }
    return 2;
}
