/* Does little but allocate. It replaces blocks of 16 to 1,039 bytes at random among many, and writes to each.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    BLOCKS = 1 << 14
};

static int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

int main(int argc, char **argv)
{
    static char *volatile blocks[BLOCKS];
    long turns = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    uint64_t random = 1;
    int64_t start = now();
    for (long i = 0; i < turns; i++) {
        random = random * 6364136223846793005 + 1442695040888963407;
        size_t slot = random >> 32 & (BLOCKS - 1);
        free(blocks[slot]);
        blocks[slot] = malloc(16 + (random >> 54));
        *blocks[slot] = 1;
    }
    printf("took %lld\n", (long long)(now() - start));
}
