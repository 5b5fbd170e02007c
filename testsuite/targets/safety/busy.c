/* busy THREADS: a process to attach to. Its threads run through markers in awkward places and check their own
 * results, a timer's signal interrupts them there, and four more sleep in system calls that report EINTR.
 *
 * It prints "ready", and then answers each line of input:
 *   fire   fires test:asked 1000 times in each of the process, its first child and a new child
 *   look   prints the semaphore, whether its code is as in its file, and how much memory it has mapped
 * At the end of input it prints "unharmed", or exits with a complaint. */
#define _SDT_HAS_SEMAPHORES 1
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/sdt.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../optimiser.h"

#define SEMAPHORE(name) __attribute__((section(".probes"))) volatile unsigned short test_##name##_semaphore

SEMAPHORE(hit);
SEMAPHORE(asked);
extern const char __executable_start[], etext[];
static atomic_bool stop;
static int orders[2], answers[2];

static void complain(const char *what)
{
    printf("harmed: %s\n", what);
    fflush(stdout);
    _exit(1);
}

/* Short and slow instructions share the marker's window, so that threads are often stopped inside it. */
static NOINLINE long crowded(long value)
{
    /* clang-format off */
#ifdef __x86_64__
    __asm__ volatile("1: pause\n" STAP_PROBE_ASM(test, hit, 8@%0) "pause; inc %0; test $3, %0; jnz 1b"
                     : "+a"(value) : : "cc");
#else
    __asm__ volatile("1: yield\n" STAP_PROBE_ASM(test, hit, 8@%0) "yield; add %0, %0, 1; tst %0, 3; b.ne 1b"
                     : "+r"(value) : : "cc");
#endif
    /* clang-format on */
    return value;
}

static NOINLINE long choose(long value)
{
    switch (value % 5) {
    case 0:
        STAP_PROBE1(test, hit, value); /* fall through */
    case 1:
        return value / 5 * 5;
    case 2:
        return value - 2;
    case 3:
        STAP_PROBE1(test, hit, value);
        return value - 3;
    default:
        return value - 4;
    }
}

static void compute(long turn)
{
    if (crowded(turn) != turn / 4 * 4 + 4 || choose(turn) != turn - turn % 5)
        complain("a wrong result");
}

/* It lasts long enough to be found with the interrupted code's address in its frame. */
static void on_timer(int signal)
{
    for (long turn = signal; turn < 200; turn++)
        compute(turn);
}

static void *work(void *unused)
{
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    for (long turn = 0; !stop; turn++)
        compute(turn);
    return unused;
}

static void *sleep_for_ever(void *way)
{
    int ends[2];
    sigset_t all;
    sigfillset(&all);
    if (pipe(ends) != 0)
        complain("no pipe");
    if ((long)way == 0)
        epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, -1);
    else if ((long)way == 1)
        nanosleep(&(struct timespec){.tv_sec = 100000}, NULL);
    else if ((long)way == 2)
        ppoll(&(struct pollfd){ends[0], POLLIN, 0}, 1, NULL, &all);
    else
        sigsuspend(&all);
    complain(strerror(errno));
    return NULL;
}

static void fire(void)
{
    for (long i = 0; i < 1000; i++)
        if (test_asked_semaphore)
            STAP_PROBE1(test, asked, i);
}

static void fire_in_family(void)
{
    char byte = 0;
    fire();
    if (write(orders[1], &byte, 1) != 1 || read(answers[0], &byte, 1) != 1)
        complain("the first child");
    int status;
    pid_t child = fork();
    if (child == 0) {
        fire();
        _exit(0);
    }
    if (waitpid(child, &status, 0) != child || status)
        complain("a new child");
    puts("fired");
}

static void look(void)
{
    static char on_disk[1 << 16];
    long pages = 0;
    size_t size = (size_t)(etext - __executable_start);
    FILE *self = fopen("/proc/self/exe", "rb");
    if (!self || fread(on_disk, 1, sizeof on_disk, self) < size || !freopen("/proc/self/statm", "r", self) ||
        fscanf(self, "%ld", &pages) != 1)
        complain("cannot look");
    fclose(self);
    printf("semaphores %d %d, code %s, %ld pages\n", test_hit_semaphore, test_asked_semaphore,
           memcmp(on_disk, __executable_start, size) ? "patched" : "intact", pages);
}

static void start_first_child(void)
{
    if (pipe(orders) != 0 || pipe(answers) != 0)
        complain("no pipe");
    if (fork())
        return;
    close(orders[1]);
    for (char byte; read(orders[0], &byte, 1) == 1 && (fire(), write(answers[1], &byte, 1) == 1);)
        continue;
    _exit(0);
}

int main(int argc, char **argv)
{
    pthread_t threads[64];
    long count = argc > 1 ? atol(argv[1]) % 64 : 0;
    sigset_t timer;
    sigemptyset(&timer);
    sigaddset(&timer, SIGPROF);
    sigprocmask(SIG_BLOCK, &timer, NULL);
    start_first_child();
    sigaction(SIGPROF, &(struct sigaction){.sa_handler = on_timer}, NULL);
    setitimer(ITIMER_PROF, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
    for (long way = 0; way < 4; way++)
        pthread_create(threads, NULL, sleep_for_ever, (void *)way);
    for (long i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    setlinebuf(stdout);
    puts("ready");
    for (char line[16]; fgets(line, sizeof line, stdin);)
        (strcmp(line, "fire\n") == 0 ? fire_in_family : look)();
    stop = 1;
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    puts("unharmed");
    return 0;
}
