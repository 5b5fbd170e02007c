/* copies MEMCPY MEMPCPY: makes so many calls of each. In glibc, the second ends in the code of the first. */
#include <stdlib.h>
#include <string.h>

typedef void *copier(void *, const void *, size_t);

static void repeat(copier *volatile copy, const char *count)
{
    static char from[5000], to[sizeof from];
    for (size_t i = strtoul(count, NULL, 10); i > 0; i--)
        copy(to, from, i * i % sizeof from);
}

int main(int count, char **arguments)
{
    repeat(memcpy, arguments[1]);
    repeat(mempcpy, arguments[2]);
    return count != 3;
}
