/* Prints "ready". For each line of input, it spends that many milliseconds of CPU time under stacks that are
 * deep and never the same, and prints "done". */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "../optimiser.h"

enum {
    DEPTH = 100
};

static volatile long sink;

static NOINLINE void spin(void)
{
    for (long i = 0; i < 200000; i++)
        sink = i;
}

static void descend(int depth);

/* What follows each call keeps it from becoming a jump, and the two functions from being merged. */
static NOINLINE void left(int depth)
{
    descend(depth);
    sink = 1;
}

static NOINLINE void right(int depth)
{
    descend(depth);
    sink = 2;
}

static NOINLINE void descend(int depth)
{
    if (!depth)
        spin();
    else if (random() & 1)
        left(depth - 1);
    else
        right(depth - 1);
    sink = 3;
}

int main(void)
{
    setlinebuf(stdout);
    puts("ready");
    for (char line[32]; fgets(line, sizeof line, stdin); puts("done"))
        for (clock_t end = clock() + strtol(line, NULL, 10) * (CLOCKS_PER_SEC / 1000); clock() < end;)
            descend(DEPTH);
    puts("unharmed");
    return 0;
}
