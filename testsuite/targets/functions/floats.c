/* `floats COUNT [SEED]` offers what C makes of that many random pairs of doubles. `floats` alone passes some
 * around. */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/sdt.h>

#include "../optimiser.h"

struct answers {
    double left, right, sum, difference, product, quotient, remainder, root, from_long;
    int64_t whole, order, precision;
    char scientific[64], general[64], fixed[400], exact[64];
};

static uint64_t state = 88172645463325252;

static uint64_t next_random(void)
{
    state ^= state << 13;
    state ^= state >> 7;
    return state ^= state << 17;
}

/* Any bits, or an edge, or a number of an everyday size with few bits, which makes ties. */
static double random_double(void)
{
    static const double edges[] = {0, -0.0, INFINITY, -INFINITY, 0x1p-1074, 0x1p-1022, 0x1.fffffffffffffp1023,
                                   1};
    uint64_t bits = next_random();
    uint64_t kind = next_random() % 16;
    if (kind == 0)
        return edges[bits % 8];
    if (kind == 1)
        bits &= ~(UINT64_C(0x7ff) << 52);
    if (kind >= 8)
        bits = (bits & ~(UINT64_C(0x7ff) << 52)) | (1023 - 30 + next_random() % 60) << 52;
    if (kind >= 12)
        bits &= UINT64_MAX << next_random() % 53;
    double value;
    memcpy(&value, &bits, sizeof value);
    return isnan(value) ? 0.1 : value;
}

APART static void offer(const struct answers *answers)
{
    ioctl(-1, 0, answers);
}

static void offer_random(void)
{
    double left = random_double();
    double right = random_double();
    struct answers answers = {left,
                              right,
                              left + right,
                              left - right,
                              left * right,
                              left / right,
                              fmod(left, right),
                              sqrt(fabs(left)),
                              .whole = fabs(left) < 0x1p63 ? (int64_t)left : INT64_MIN,
                              .order = (left > right) - (left < right),
                              .precision = (int64_t)(next_random() % 25)};
    int64_t bits;
    memcpy(&bits, &right, sizeof bits);
    answers.from_long = (double)bits;
    snprintf(answers.scientific, sizeof answers.scientific, "%.*e", (int)answers.precision, left);
    snprintf(answers.general, sizeof answers.general, "%+012.*g", (int)answers.precision, right);
    snprintf(answers.fixed, sizeof answers.fixed, "%.*f", (int)answers.precision, answers.sum);
    snprintf(answers.exact, sizeof answers.exact, "%.17g", left);
    offer(&answers);
}

struct reading {
    float level;
    double history[2];
    long double wide;
} reading = {0.1F, {-2.5, 1e300}, 3.25L};

APART static float scale(float by, double tax, long double wide)
{
    STAP_PROBE3(floats, scaled, by, tax, 7);
    KEEP(0);
    return (float)(by * tax * wide);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        float scaled = scale(1.5F, 1.25, 4);
        printf("%g %g\n", scaled, reading.level);
    }
    state += argc > 2 ? (uint64_t)atol(argv[2]) : 0;
    for (long left = argc < 2 ? 0 : atol(argv[1]); left > 0; left--)
        offer_random();
    return 0;
}
