/* Functions whose results an optimiser hands back in a way of its own, or not at all. */
#include <stdio.h>
#include <string.h>

#include "../optimiser.h"

struct large {
    long first, second, third;
};

NOINLINE static struct large pick(struct large **list, int number)
{
    const struct large *from = list[number];
    return (struct large){from->first + 100, from->second + 100, from->third + 100};
}

NOINLINE static long unheard(long number)
{
    printf("unheard %ld\n", 3 * number);
    return 3 * number;
}

NOINLINE static long heard(const struct large *from, long unused)
{
    (void)unused;
    puts("heard");
    return 3 * from->first;
}

int main(int argc, char **argv)
{
    struct large one = {argc, 2, 3};
    struct large *volatile place = &one;
    struct large *list[] = {place, place};
    struct large picked = pick(list, argc);
    printf("pick %ld %ld\n", picked.first, picked.third);
    printf("heard %ld\n", heard(place, argc));
    unheard(argc);
    char name[8];
    for (int i = 0; i < 10; i++) {
        __builtin___memcpy_chk(name, argv[0], strnlen(argv[0], (size_t)argc), sizeof name);
        KEEP(name);
    }
    return 0;
}
