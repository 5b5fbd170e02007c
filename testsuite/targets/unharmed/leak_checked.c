/* leak_checked [leak]: checks for leaks three times while two threads pass the marker, and again as it exits.
 * Only a register of each thread points to that thread's memory. Prints how often the marker was passed. */
#include <pthread.h>
#include <sanitizer/lsan_interface.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sdt.h>
#include <unistd.h>

static atomic_long hits;
static atomic_int started, is_over;

static void *work(void *unused)
{
    void *own = malloc(77);
    started++;
    for (; !is_over; hits++) { /* NOLINT(clang-analyzer-unix.Malloc): it loses track in the assembly */
        STAP_PROBE1(leak_checked, hit, 8);
        __asm__ volatile("" : "+r"(own));
    }
    free(own);
    return unused;
}

static void *leak(void *unused)
{
    static void *volatile last;
    for (int i = 0; i < 10; i++)
        last = malloc(1234);
    last = unused;
    return last;
}

int main(int argc, char **argv)
{
    (void)argv;
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    while (started < 2)
        usleep(1000);
    int found = 0;
    for (int i = 0; i < 3; i++, hits++) {
        found += __lsan_do_recoverable_leak_check();
        STAP_PROBE1(leak_checked, hit, 8);
    }
    is_over = 1;
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    if (argc > 1) {
        pthread_create(threads, NULL, leak, NULL);
        pthread_join(threads[0], NULL);
    }
    printf("%d %ld\n", found, (long)hits);
    fflush(stdout);
}
