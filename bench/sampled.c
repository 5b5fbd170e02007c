/* sampled MILLISECONDS CPU: for each line of input, spins for that long on that CPU, 21 frames deep. It then
 * prints the share of the time that it lost, in gaps between its looks at the clock. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    LONGEST_STEP = 500 /* nanoseconds, far more than the loop takes to go round */
};

static long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static double spin(long span)
{
    long start = now();
    long last = start;
    long lost = 0;
    while (last - start < span) {
        long time = now();
        if (time - last > LONGEST_STEP)
            lost += time - last;
        last = time;
    }
    return (double)lost / (double)(last - start);
}

/* Below these frames are main(), two of the C library's, and _start(). */
__attribute__((noinline)) static double descend(int frames, long span)
{
    double share = frames > 1 ? descend(frames - 1, span) : spin(span);
    __asm__ volatile("");
    return share;
}

int main(int argc, char **argv)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(argc > 2 ? strtoul(argv[2], NULL, 10) : 0, &cpus);
    if (argc != 3 || sched_setaffinity(0, sizeof cpus, &cpus) != 0)
        return 1;
    while (getchar() != EOF) {
        printf("%f\n", descend(17, atol(argv[1]) * 1000000));
        fflush(stdout);
    }
    return 0;
}
