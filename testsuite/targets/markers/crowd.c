/* Hits from threads and processes that come and go in awkward ways. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/sdt.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_barrier_t barrier;
static long hits_each;

static void fire(long number)
{
    for (long i = 0; i < hits_each; i++)
        STAP_PROBE2(crowd, hit, number, i);
}

static void *fire_together(void *number)
{
    pthread_barrier_wait(&barrier);
    fire((long)number);
    pthread_barrier_wait(&barrier);
    return NULL;
}

static void together(long count)
{
    pthread_t *threads = calloc((size_t)count, sizeof *threads);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1 << 16);
    pthread_barrier_init(&barrier, NULL, (unsigned)count);
    for (long i = 0; i < count; i++)
        if (pthread_create(&threads[i], &attributes, fire_together, (void *)i))
            exit(1);
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    free(threads);
}

static pthread_t previous;

/* Each thread fires while the one before it ends, and again afterwards. The first is the main thread. */
static void *relay(void *left)
{
    pthread_t next;
    fire((long)left);
    if (previous)
        pthread_join(previous, NULL);
    fire((long)left);
    previous = pthread_self();
    if ((long)left > 1)
        pthread_create(&next, NULL, relay, (void *)((long)left - 1));
    pthread_exit(NULL);
}

static void undumpable(long count)
{
    prctl(PR_SET_DUMPABLE, 0);
    for (long i = 0; i < count; i++) {
        if (!fork()) {
            fire(i);
            _exit(0);
        }
    }
    while (wait(NULL) > 0)
        continue;
}

int main(int count, char **arguments)
{
    if (count != 4)
        return 2;
    long number = atol(arguments[2]);
    hits_each = atol(arguments[3]);
    if (strcmp(arguments[1], "together") == 0)
        together(number);
    else if (strcmp(arguments[1], "relay") == 0)
        relay((void *)number);
    else if (strcmp(arguments[1], "undumpable") == 0)
        undumpable(number);
    else if (daemon(1, 1) == 0 && fclose(stdout) == 0 && fclose(stderr) == 0)
        sleep(1);
    return 0;
}
