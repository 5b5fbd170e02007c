/* Allocates in several ways, and frees all but the 25 blocks of forget() and the one of reserve(). */
#include <stdlib.h>
#include <string.h>

#include "../optimiser.h"

static NOINLINE void forget(const char *text)
{
    KEEP(strdup(text));
}

static NOINLINE void reserve(void)
{
    KEEP(calloc(3, 100));
} // NOLINT(clang-analyzer-unix.Malloc): the leak is the point

static NOINLINE void tidy(size_t size)
{
    void *blocks[] = {malloc(size), calloc(3, size), realloc(NULL, size), aligned_alloc(64, 4096)};
    KEEP(blocks);
    void *larger = realloc(blocks[0], 200 * size);
    blocks[0] = larger ? larger : blocks[0];
    KEEP(blocks);
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++)
        free(blocks[i]);
}

static NOINLINE void serve(size_t request)
{
    tidy(1000 + request);
    if (request % 4 == 0)
        forget("thirty-nine bytes, and then a final NUL");
    KEEP(request);
}

int main(void)
{
    for (size_t request = 0; request < 100; request++)
        serve(request);
    reserve();
    return 0;
}
