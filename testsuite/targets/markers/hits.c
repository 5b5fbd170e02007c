/* hits THREADS COUNT: each thread fires test:hit COUNT times, with the turn modulo 4, its own number and the
 * turn. With COUNT -1 it prints "running", goes on until its input ends, and prints how often it fired. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sdt.h>

static long count;
static atomic_bool stop;
static atomic_long total;

static void *work(void *number)
{
    long turn = 0;
    for (; turn != count && !stop; turn++)
        STAP_PROBE3(test, hit, turn % 4, number, turn);
    total += turn;
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t threads[64];
    long thread_count = argc == 3 ? atol(argv[1]) : 0;
    if (thread_count < 1 || thread_count > 64)
        return 2;
    count = atol(argv[2]);
    for (long i = 0; i < thread_count; i++)
        pthread_create(&threads[i], NULL, work, (void *)i);
    if (count < 0) {
        puts("running");
        fflush(stdout);
        while (getchar() != EOF)
            continue;
        stop = 1;
    }
    for (long i = 0; i < thread_count; i++)
        pthread_join(threads[i], NULL);
    if (count < 0)
        printf("finished %ld\n", (long)total);
    return 0;
}
