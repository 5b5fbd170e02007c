/* A library, or with MAIN a program. Each thread prints what a probe on look() should see. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>

#include "../optimiser.h"

int run(void);

_Thread_local int shared_depth = 3;
static _Alignas(64) _Thread_local struct {
    long first, second;
} own;

APART static void look(void)
{
    printf("%d %ld %d\n", shared_depth, own.second, errno);
}

static void *work(void *number)
{
    shared_depth += (int)(long)number;
    own.second = -(long)number;
    errno = 2 * (int)(long)number;
    look();
    return NULL;
}

int run(void)
{
    work((void *)1);
    for (long number = 2; number < 4; number++) {
        pthread_t thread;
        pthread_create(&thread, NULL, work, (void *)number);
        pthread_join(thread, NULL);
    }
    return 0;
}

#ifdef MAIN
int main(void)
{
    return run();
}
#endif
