/* own_base WAY: has its own use for the gs register, in several threads and a child, and checks that the
 * register and what it points to are as it left them, also in signal handlers. WAY says where it points:
 * mapped, unmapped or zero. With `wait`, it is mapped, and each line of input brings a round. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sdt.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __x86_64__
#include <asm/prctl.h>
#define GET_BASE(base) syscall(SYS_arch_prctl, ARCH_GET_GS, &(base))
#define SET_BASE(base) syscall(SYS_arch_prctl, ARCH_SET_GS, base)
#else /* There is no such register, so it is only a program with threads, a child and signals. */
#define GET_BASE(base) ((base) = expected)
#define SET_BASE(base) (void)(base)
#endif

enum {
    HITS = 500,
    THREADS = 3
};

static const char *way;
static _Thread_local long own[256];
static _Thread_local unsigned long expected = 1;

static void check(int unused)
{
    static const long ZEROS[256];
    unsigned long base = 0;
    (void)unused;
    GET_BASE(base);
    if ((expected > 1 && base != expected) || memcmp(own, ZEROS, sizeof own) != 0)
        _exit(3);
}

static void take_register(void)
{
    unsigned long base = *way == 'u' ? 0x7000dead0000 : *way == 'z' ? 0 : (unsigned long)own;
    expected = 1;
    SET_BASE(base);
    expected = base;
}

static void *work(void *unused)
{
    take_register();
    for (int i = 0; i < HITS; i++) {
        STAP_PROBE1(own_base, hit, syscall(SYS_gettid));
        check(0);
    }
    return unused;
}

static void round_of_hits(void)
{
    pthread_t threads[THREADS];
    work(NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    int status = 0;
    if (fork() == 0)
        _exit(work(NULL) != NULL);
    if (wait(&status) < 0 || status)
        _exit(4);
}

int main(int count, char **arguments)
{
    (void)count;
    way = arguments[1];
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = check, .sa_flags = SA_RESTART}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
    if (*way == 'w') {
        take_register();
        setlinebuf(stdout);
        puts("ready");
        for (char line[16]; fgets(line, sizeof line, stdin); puts("done"))
            round_of_hits();
    } else {
        round_of_hits();
    }
    check(0);
    puts("unharmed");
}
