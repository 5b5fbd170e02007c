/* sandboxed WAY HITS [THREADS]: has a hit, forbids itself every system call but those that it will make, and
 * has more. WAY is how it installs the filter: prctl, syscall, raw, strict or none. With THREADS, they all
 * get it. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/sdt.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#ifdef THROUGH_LIBRARY
#define raw_call syscall
#elif defined GENERATED
#include "../generated_call.h"
#else
#include "../raw_call.h"
#endif

#define ALLOW(call) \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

static long hits;
static atomic_int phase, finished;

static long forbid(const char *way)
{
    struct sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), ALLOW(SYS_write),
                                  ALLOW(SYS_exit_group), ALLOW(SYS_rt_sigreturn),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)};
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    if (strcmp(way, "none") == 0)
        return 0;
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (strcmp(way, "strict") == 0)
        return prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT);
    if (strcmp(way, "prctl") == 0)
        return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
    if (strcmp(way, "syscall") == 0)
        return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter);
    return raw_call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, (long)&filter);
}

static void fire(void)
{
    for (long i = 0; i < hits; i++)
        STAP_PROBE2(sandboxed, hit, i, 0x7000dead0000);
    finished++;
}

static void *work(void *unused)
{
    finished--;
    while (!phase)
        continue;
    fire();
    for (;;)
        continue;
    return unused;
}

static void on_tick(int number)
{
    (void)number;
}

int main(int count, char **arguments)
{
    hits = strtol(arguments[2], NULL, 10);
    int threads = count > 3 ? (int)strtol(arguments[3], NULL, 10) : 0;
    pthread_t thread;
    for (int i = 0; i < threads; i++)
        pthread_create(&thread, NULL, work, NULL);
    while (finished != -threads)
        continue;
    STAP_PROBE2(sandboxed, hit, -1L, 0x7000dead0000);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_tick, .sa_flags = SA_RESTART}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
    if (forbid(arguments[1]) != 0)
        return 2;
    phase = 1;
    fire();
    while (finished != 1)
        continue;
    long status = write(STDOUT_FILENO, "survived\n", 9) != 9;
    raw_call(strcmp(arguments[1], "strict") == 0 ? SYS_exit : SYS_exit_group, status, 0, 0);
}
