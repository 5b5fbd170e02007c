/* Prints its marker's semaphore and whether its code has changed, once for each line of input. */
#define _SDT_HAS_SEMAPHORES 1
#include <stdio.h>
#include <string.h>
#include <sys/sdt.h>
#include <unistd.h>

extern const char __executable_start[], etext[];

/* Another tracer has already raised it. */
__attribute__((section(".probes"))) volatile unsigned short test_hit_semaphore = 1;

int main(void)
{
    static char on_disk[1 << 16];
    size_t size = (size_t)(etext - __executable_start);
    FILE *self = fopen("/proc/self/exe", "rb");
    if (!self)
        return 1;
    size_t found = fread(on_disk, 1, sizeof on_disk, self);
    fclose(self);
    while (found >= size && getchar() != EOF) {
        STAP_PROBE(test, hit);
        printf("semaphore %d, code %s\n", test_hit_semaphore,
               memcmp(on_disk, __executable_start, size) ? "patched" : "intact");
        fflush(stdout);
    }
    return 0;
}
