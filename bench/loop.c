/* loop COUNT: waits for a line of input, fires bench:hit COUNT times, and prints the nanoseconds that took.
 * Built with -DWRITE, it writes to /dev/null instead. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sdt.h>
#include <time.h>
#include <unistd.h>

static long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

int main(int argc, char **argv)
{
    long count = argc > 1 ? atol(argv[1]) : 0;
    puts("ready");
    fflush(stdout);
    getchar();
    long start = now();
#ifdef WRITE
    int null = open("/dev/null", O_WRONLY);
    for (long i = 0; i < count; i++)
        if (write(null, "", 1) != 1)
            return 1;
#else
    for (long i = 0; i < count; i++)
        STAP_PROBE1(bench, hit, i % 16);
#endif
    printf("took %ld\n", now() - start);
    return 0;
}
