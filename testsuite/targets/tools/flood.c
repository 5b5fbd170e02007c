/* flood [COUNT]: two threads count up as fast as they can, each number passing the marker test:tick. For each
 * line of input it prints how far both have come, and again at the end: that of the input, or after COUNT
 * each. */
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sdt.h>

enum {
    THREADS = 2
};

static struct counter {
    _Alignas(128) atomic_long done;
    pthread_t thread;
} counters[THREADS];
static atomic_long end = LONG_MAX;

static void *count(void *own)
{
    struct counter *counter = own;
    for (long number = 0; number < end; number++) {
        DTRACE_PROBE2(test, tick, counter - counters, number);
        atomic_store_explicit(&counter->done, number + 1, memory_order_release);
    }
    return NULL;
}

static void report(void)
{
    printf("%ld %ld\n", (long)counters[0].done, (long)counters[1].done);
    fflush(stdout);
}

int main(int argc, char **argv)
{
    if (argc > 1)
        end = atol(argv[1]);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&counters[i].thread, NULL, count, &counters[i]);
    puts("ready");
    fflush(stdout);
    for (int next; (next = getchar()) != EOF;)
        if (next == '\n')
            report();
    if (argc <= 1)
        end = 0;
    for (int i = 0; i < THREADS; i++)
        pthread_join(counters[i].thread, NULL);
    report();
    return 0;
}
