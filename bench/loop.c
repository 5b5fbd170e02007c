/* loop COUNT: waits for a line of input, takes COUNT turns, and prints the nanoseconds that took. A turn
 * fires bench:hit with one of 16 integers, unless a macro says otherwise:
 *
 *   KEYS: with a new integer each time     STRINGS: with one of 16 pairs of names
 *   CALLS: it calls work()                 WRITE: it writes to /dev/null
 *   PUSH, with CALLS: work() starts with a push
 *   DEEP: the marker has a stack of 21 frames
 *   QUERIES: the marker also has one of four texts, and each 1,001st is followed by a pwrite()
 *   LIBRARY="NAME": it calls a library's function, which takes no argument */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sdt.h>
#include <time.h>
#include <unistd.h>

#ifdef CALLS
long work(long number);

__attribute__((noinline)) long work(long number)
{
#ifdef PUSH
    __asm__ volatile("" : "+r"(number) : "r"(__builtin_frame_address(0)));
#else
    __asm__ volatile("" : "+r"(number));
#endif
    return number * 31 + 7;
}
#endif

#ifdef DEEP
/* Below these frames are main(), two of the C library's, and _start(). */
__attribute__((noinline)) static void descend(int frames, long count)
{
    if (frames > 1)
        descend(frames - 1, count);
    else
        for (long i = 0; i < count; i++)
            STAP_PROBE1(bench, hit, i % 16);
    __asm__ volatile("");
}
#endif

#ifdef LIBRARY
void library_function(void) __asm__(LIBRARY);
#endif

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
#if defined KEYS
    for (long i = 0; i < count; i++)
        STAP_PROBE1(bench, hit, i);
#elif defined STRINGS
    static const char *const CLASSES[] = {"Integer", "String", "Enumerable", "Hash"};
    static const char *const METHODS[] = {"to_s", "each_with_index", "length", "inspect"};
    for (long i = 0; i < count; i++)
        STAP_PROBE2(bench, hit, CLASSES[i % 4], METHODS[i / 4 % 4]);
#elif defined CALLS
    for (long i = 0; i < count; i++)
        work(i);
#elif defined WRITE
    int null = open("/dev/null", O_WRONLY);
    for (long i = 0; i < count; i++)
        if (write(null, "", 1) != 1)
            return 1;
#elif defined QUERIES
    static const char *const TEXTS[] = {"SELECT * FROM orders WHERE id = $1", "UPDATE stock SET n = n - 1",
                                        "INSERT INTO log VALUES ($1, $2)", "COMMIT"};
    int null = open("/dev/null", O_WRONLY);
    for (long i = 0; i < count;) {
        for (long end = i + 1001; i < end; i++)
            STAP_PROBE2(bench, hit, i & 15, TEXTS[i & 3]);
        if (pwrite(null, "", 1, 0) != 1)
            return 1;
    }
#elif defined DEEP
    descend(17, count);
#elif defined LIBRARY
    for (long i = 0; i < count; i++)
        library_function();
#else
    for (long i = 0; i < count; i++)
        STAP_PROBE1(bench, hit, i % 16);
#endif
    printf("took %ld\n", now() - start);
    return 0;
}
