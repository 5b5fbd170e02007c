/* scribbler SEED MEBIBYTES: between hits, writes random bytes over that much of tscript's shared region. The
 * seed also chooses how: over all of it, over all but the words that end the run, or with small numbers here
 * and there.
 * scribbler TEXT MEBIBYTES LENGTH: after one hit, gives each string there that starts with TEXT that length,
 * and prints how many it found.
 * scribbler ring|lock: hides its ring from tscript, or makes the second lock seem held by one that waits for
 * output, and then goes on with hits. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sdt.h>
#include <unistd.h>

#include "../../../abi/common.h"

enum {
    SPARED_WORDS = 32
};

static int set_lengths(uint64_t *start, const uint64_t *end, const char *text, uint64_t length)
{
    int found = 0;
    STAP_PROBE1(test, hit, 0L);
    for (uint64_t *word = start; word + 1 < end; word++) {
        if (strncmp((const char *)(word + 1), text, strlen(text)) == 0) {
            *word = length;
            found++;
        }
    }
    return found;
}

static void block_hits(struct region_header *header, const char *how)
{
    if (strcmp(how, "ring") == 0) {
        header->workers[0] = 0;
    } else {
        header->output_stalled = true;
        *(uint64_t *)((char *)header + LOCKS_OFFSET + LOCK_BYTES) = 1;
    }
    for (long i = 0; i < 100000; i++)
        STAP_PROBE1(test, hit, i);
    puts("went on");
}

int main(int argc, char **argv)
{
    char line[512];
    uint32_t *start = NULL;
    uint32_t *end = NULL;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (maps && fgets(line, sizeof line, maps))
        if (strstr(line, "rw-s") && (strstr(line, "memfd:tscript") || strstr(line, "bpf-map")))
            sscanf(line, "%p-%p", (void **)&start, (void **)&end);
    if (maps)
        fclose(maps);
    if (!start || argc < 2)
        return 1;
    if (argc == 2) {
        block_hits((struct region_header *)start, argv[1]);
        return 0;
    }
    int seed = atoi(argv[1]);
    if (end - start > atol(argv[2]) << 18)
        end = start + (atol(argv[2]) << 18);
    if (argc > 3) {
        printf("%d\n", set_lengths((uint64_t *)start, (uint64_t *)end, argv[1], strtoull(argv[3], NULL, 10)));
        return 0;
    }
    srandom((unsigned)seed);
    for (int round = 0; round < 2; round++) {
        for (long i = 0; i < 2000; i++)
            STAP_PROBE1(test, hit, i);
        usleep(2000);
        for (uint32_t *word = start + (seed % 3 ? SPARED_WORDS : 0); word < end; word++) {
            if (seed % 3 < 2)
                *word = (uint32_t)random() * 3;
            else if (*word && random() % 20 == 0)
                *word = (uint32_t)(random() % (1L << random() % 21));
        }
    }
    puts("scribbled");
    return 0;
}
