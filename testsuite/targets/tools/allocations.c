/* Allocates known amounts in each of the C library's ways. With no argument it is a program to attach to,
 * whose threads allocate all the time and check their blocks. */
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../optimiser.h"

enum {
    EACH_WAY = 1 << 30,
    LEAKED = 1 << 28,
    THREADS = 3,
};

static void *volatile latest;
static atomic_bool is_done;

/* It takes a while, as a program does with its memory. */
static void use(void *block)
{
    for (int i = 0; i < 100; i++)
        latest = block;
    free(block);
}

static void *aligned_by_posix(size_t alignment, size_t size)
{
    void *block;
    return posix_memalign(&block, alignment, size) == 0 ? block : NULL;
}

static void *volatile nothing;

#define WAY(name, size, call)                          \
    static APART void name(void)                       \
    {                                                  \
        for (size_t i = 0; i < EACH_WAY / (size); i++) \
            use(call);                                 \
    }

WAY(small, 256, malloc(256))
WAY(large, 1 << 24, malloc(1 << 24))
WAY(zeroed, 1024, calloc(16, 64))
WAY(from_nothing, 1024, realloc(nothing, 1024))
WAY(grown, 1024, realloc(latest = malloc(256), 768))
WAY(aligned, 1024, aligned_alloc(64, 1024))
WAY(barely_aligned, 1024, aligned_by_posix(16, 1024))

static APART void leak(void)
{
    for (size_t i = 0; i < LEAKED / 16384; i++) {
        latest = malloc(16384);
        for (int j = 0; j < 1000; j++)
            latest = latest;
    }
}

static void *churn(void *unused)
{
    for (unsigned i = 0; !is_done; i++) {
        size_t size = 1 + i * 7919 % 100000;
        char *block = calloc(1, size);
        if (block[size - 1])
            abort();
        block[size - 1] = 1;
        char *grown = realloc(block, 2 * size);
        if (grown[size - 1] != 1)
            abort();
        free(grown);
    }
    return unused;
}

int main(int argc, char **argv)
{
    (void)argv;
    if (argc > 1) {
        small(), large(), zeroed(), from_nothing(), grown(), aligned(), barely_aligned(), leak();
        return 0;
    }
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, churn, NULL);
    puts("ready");
    (void)fflush(stdout);
    while (getchar() != EOF)
        continue;
    is_done = true;
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    puts("unharmed");
}
