/* Passes the values about which calling conventions differ most, and prints what probes should see. */
#include <stdio.h>

#include "../optimiser.h"

struct three_floats {
    float x, y, z;
};

struct three_doubles {
    double values[3];
};

struct mixed {
    double real;
    long whole;
};

struct large {
    long words[5];
};

long double third = 1.0L / 3;

APART struct three_floats of_floats(struct three_floats point, float by);
APART struct three_doubles of_doubles(long first, struct three_doubles all);
APART struct mixed of_both(struct mixed pair, __int128 wide, long after);
APART struct large of_many(long a, long b, long c, long d, long e, long f, long g, struct mixed pair,
                           struct large large, long last);

struct three_floats of_floats(struct three_floats point, float by)
{
    return (struct three_floats){point.x * by, point.y * by, point.z * by};
}

struct three_doubles of_doubles(long first, struct three_doubles all)
{
    return (struct three_doubles){{all.values[2], all.values[1], all.values[0] + (double)first}};
}

struct mixed of_both(struct mixed pair, __int128 wide, long after)
{
    return (struct mixed){pair.real * 2, pair.whole + (long)wide + after};
}

struct large of_many(long a, long b, long c, long d, long e, long f, long g, struct mixed pair,
                     struct large large, long last)
{
    return (struct large){{a + b + c, d + e + f + g, pair.whole, large.words[4], last}};
}

int main(void)
{
    struct three_floats floats = of_floats((struct three_floats){1.5F, 2.5F, 3.5F}, 2);
    printf("1.5 3.5 2 %g %g\n", floats.x, floats.z);
    struct three_doubles doubles = of_doubles(1, (struct three_doubles){{0.25, 0.5, 0.75}});
    printf("0.75 %g %g\n", doubles.values[0], doubles.values[2]);
    struct mixed pair = of_both((struct mixed){0.5, 7}, 1, 9);
    printf("0.5 7 9 %g %ld\n", pair.real, pair.whole);
    struct large large = of_many(1, 2, 3, 4, 5, 6, 7, pair, (struct large){{[4] = 8}}, 9);
    printf("7 %ld 8 9 %ld %ld %.17g\n", pair.whole, large.words[1], large.words[4], (double)third);
    return 0;
}
