#include "support/spelling.h"

#include <stdint.h>
#include <string.h>

enum {
    LONGEST_NAME = 96
};

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Insertions, deletions, replacements and swaps of neighbours. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t rows = strlen(a);
    size_t columns = strlen(b);
    if (rows > LONGEST_NAME || columns > LONGEST_NAME)
        return LONGEST_NAME;
    uint8_t cost[LONGEST_NAME + 1][LONGEST_NAME + 1];
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            size_t best = i + j;
            if (i && j)
                best = least(least(cost[i - 1][j], cost[i][j - 1]) + 1,
                             cost[i - 1][j - 1] + (size_t)(a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = least(best, cost[i - 2][j - 2] + 1U);
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[rows][columns];
}

static const char *closest_name(const char *name, const text_list *candidates)
{
    const char *closest = NULL;
    size_t bound = least((strlen(name) + 1) / 4, 3) + 1;
    vector_each(candidate, candidates) {
        size_t distance = edit_distance(name, *candidate);
        if (distance > 0 && distance < bound) {
            closest = *candidate;
            bound = distance;
        }
    }
    return closest;
}

const char *suggest_name(struct arena *arena, const char *name, const text_list *candidates)
{
    const char *closest = closest_name(name, candidates);
    return closest ? arena_printf(arena, "did you mean '%s'?", closest) : NULL;
}
