/* queued WAY: has hits while real-time signals come in bursts, for the `process` or for the `thread`, and
 * prints how many came out of turn or changed, and the number of hits. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/sdt.h>
#include <unistd.h>

enum {
    SIGNALS = 600,
    NUMBERS = 2
};

static atomic_int next[NUMBERS], wrong;
static pthread_t receiver;
static pid_t own_pid;

static void on_signal(int number, siginfo_t *info, void *unused)
{
    (void)unused;
    wrong += info->si_value.sival_int != next[number - SIGRTMIN]++ || info->si_code != SI_QUEUE ||
             info->si_errno || info->si_pid != own_pid;
}

static void *send(void *way)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    for (int i = 0; i < SIGNALS * NUMBERS; i++) {
        union sigval value = {.sival_int = i / NUMBERS};
        if (*(char *)way == 'p')
            sigqueue(own_pid, SIGRTMIN + i % NUMBERS, value);
        else
            pthread_sigqueue(receiver, SIGRTMIN + i % NUMBERS, value);
        if (i % 12 == 11)
            usleep(2000);
    }
    return NULL;
}

int main(int count, char **arguments)
{
    (void)count;
    for (int i = 0; i < NUMBERS; i++)
        sigaction(SIGRTMIN + i, &(struct sigaction){.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO}, NULL);
    receiver = pthread_self();
    own_pid = getpid();
    pthread_t sender;
    pthread_create(&sender, NULL, send, arguments[1]);
    long hits = 0;
    for (; next[0] < SIGNALS || next[1] < SIGNALS; hits++)
        STAP_PROBE1(queued, hit, hits);
    pthread_join(sender, NULL);
    printf("%d %ld\n", (int)wrong, hits);
}
