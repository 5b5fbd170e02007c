/* Spends known shares of its CPU time, for the profiler to find. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "../optimiser.h"
#include "../sampler.h"

#define MILLISECOND 1000000L

enum {
    PAGE = 4096
};

static volatile long sink;

static inline __attribute__((always_inline)) long cpu_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 * MILLISECOND + now.tv_nsec;
}

/* By the thread's own clock, so that the shares hold on a loaded machine. */
static inline __attribute__((always_inline)) void burn(long milliseconds)
{
    for (long end = cpu_time() + milliseconds * MILLISECOND; cpu_time() < end;)
        for (long i = 0; i < 200000; i++)
            sink = i;
}

static NOINLINE void seventy(void)
{
    burn(70);
}

static NOINLINE void thirty(void)
{
    burn(30);
}

/* What follows each call keeps it from becoming a jump. */
static NOINLINE void work(long rounds)
{
    for (long i = 0; i < rounds; i++) {
        seventy();
        thirty();
        sink = i;
    }
}

static NOINLINE void descend(long depth)
{
    if (depth)
        descend(depth - 1);
    else
        work(2);
    sink = depth;
}

static NOINLINE void touch(long pages)
{
    volatile char *memory = mmap(NULL, (size_t)pages * PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)memory, (size_t)pages * PAGE, MADV_NOHUGEPAGE);
    for (long i = 0; i < pages; i++)
        memory[i * PAGE] = 1;
}

/* The work is done by a child that exists before the profile starts, until the input ends. */
static void serve(void)
{
    pid_t child = fork();
    if (!child) {
        puts("ready");
        fflush(stdout);
        for (char line[16]; fgets(line, sizeof line, stdin); fflush(stdout)) {
            work(1);
            puts("done");
        }
        _exit(0);
    }
    int status = 1;
    if (waitpid(child, &status, 0) == child && !status)
        puts("unharmed");
}

int main(int argc, char **argv)
{
    long number = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    /* A third argument is a rate, at which the kernel counts the samples that are due. */
    sampler_t *sampler = argc > 3 ? sampler_start((unsigned)strtol(argv[3], NULL, 10)) : NULL;
    if (argc < 3)
        serve();
    else if (strcmp(argv[1], "work") == 0)
        work(number);
    else if (strcmp(argv[1], "deep") == 0)
        descend(number);
    else
        touch(number);
    if (sampler)
        (void)fprintf(stderr, "due: %ld samples\n", sampler_count(sampler));
    sink = 0;
    return 0;
}
