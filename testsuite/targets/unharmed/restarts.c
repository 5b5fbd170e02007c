/* Waits that must end as they would untraced. It prints "ready", and answers each line of input, which names
 * a way. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/sdt.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

/* The signal that it raises is ignored, and arrives just as the handler has returned. */
static void on_alarm(int signal)
{
    (void)signal;
    raise(SIGWINCH);
}

static long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

int main(void)
{
    struct sigaction action = {.sa_handler = on_alarm};
    struct epoll_event event;
    int never[2];
    int epoll = epoll_create1(0);
    sigfillset(&action.sa_mask);
    if (sigaction(SIGALRM, &action, NULL) || pipe(never))
        return 1;
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    for (char line[16]; fgets(line, sizeof line, stdin);) {
        long start = now();
        STAP_PROBE(test, hit);
        if (*line == 's') {
            puts("sleeping");
            int result = nanosleep(&(struct timespec){10, 0}, NULL);
            printf("%d %ld\n", result, (now() - start) / 1000);
            continue;
        }
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 200000}}, NULL);
        long result = *line == 'e' ? epoll_wait(epoll, &event, 1, 20000) : read(never[0], line, 1);
        printf("%ld %s\n", result, strerrorname_np(errno));
    }
    puts("unharmed");
    return 0;
}
