/* counting BURST: two processes with two threads each count up until the input ends, resting after each
 * BURST. Each number passes the markers test:tick and test:tock, and is the offset of a call of lseek(). It
 * prints "ready", and then each thread's id and count. */
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/sdt.h>
#include <sys/wait.h>
#include <unistd.h>

static long burst;

static void *count(void *unused)
{
    long number = 0;
    int nothing = epoll_create1(0);
    pid_t tid = gettid();
    while (poll(&(struct pollfd){.events = POLLIN}, 1, 0) == 0) {
        for (long end = number + burst; number < end; number++) {
            DTRACE_PROBE2(test, tick, tid, number);
            DTRACE_PROBE2(test, tock, tid, number);
            lseek(-tid, number, SEEK_SET);
        }
        /* This one fails if the thread is stopped carelessly. */
        if (epoll_wait(nothing, &(struct epoll_event){0}, 1, 1) != 0)
            abort();
    }
    dprintf(STDOUT_FILENO, "%d %ld\n", tid, number);
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    int status = 0;
    burst = argc > 1 ? atol(argv[1]) : 1;
    pid_t child = fork();
    pthread_create(&thread, NULL, count, NULL);
    if (!child)
        dprintf(STDOUT_FILENO, "ready\n");
    count(NULL);
    pthread_join(thread, NULL);
    if (child)
        wait(&status);
    return status != 0;
}
