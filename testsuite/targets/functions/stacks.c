/* Reaches leaf() through the C library in several ways. It is built without frame pointers. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sdt.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "../optimiser.h"

static const char *mode;

static inline __attribute__((always_inline)) long time_used(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * 1000000000 + used.tv_nsec;
}

/* It counts from here, since in a slow guest the program's start alone can take as long. */
static APART void spin(void)
{
    for (long end = time_used() + 400000000; time_used() < end;)
        for (int i = 0; i < 200000; i++)
            KEEP(i);
}

static APART void leaf(void)
{
    STAP_PROBE(test, leaf);
    if (strcmp(mode, "spin") == 0)
        spin();
    for (int i = 0; i < 10 && strcmp(mode, "spin") == 0; i++)
        nanosleep(&(struct timespec){0, 10000000}, NULL); // NOLINT(bugprone-signal-handler): not in that mode
    KEEP(0);
}

static APART int compare(const void *left, const void *right)
{
    leaf(); /* THE CALL */
    return *(const int *)left - *(const int *)right;
}

/* Its frame has no fixed size, and is aligned by hand. */
static APART void sort(size_t size)
{
    _Alignas(64) int pair[2] = {2, 1};
    KEEP(__builtin_alloca(size));
    qsort(pair, 2, sizeof *pair, compare);
    KEEP(pair);
}

static APART void descend(long depth)
{
    if (depth)
        descend(depth - 1);
    else
        leaf();
    KEEP(depth);
}

static APART void on_signal(int number)
{
    leaf();
    KEEP(number);
}

static APART void *in_thread(void *argument)
{
    leaf();
    KEEP(argument);
    return NULL;
}

int main(int count, char **arguments)
{
    pthread_t thread;
    mode = arguments[1];
    if (strcmp(mode, "fork") == 0 && fork() != 0) {
        wait(NULL);
    } else if (strcmp(mode, "deep") == 0) {
        descend(strtol(arguments[2], NULL, 10));
    } else if (strcmp(mode, "signal") == 0) {
        signal(SIGUSR1, on_signal);
        raise(SIGUSR1);
    } else if (strcmp(mode, "thread") == 0) {
        pthread_create(&thread, NULL, in_thread, NULL);
        pthread_join(thread, NULL);
    } else {
        sort((size_t)count * 100);
    }
    KEEP(0);
    return 0;
}
