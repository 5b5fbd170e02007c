/* Why an operation failed, in words for the user. Library code fills one in, and `cli/` prints it. */
#pragma once

#include <stdbool.h>

#include "support/memory.h"

struct problem {
    char text[2048];
};

void problem_describe(struct problem *problem, const char *format, ...) PRINTF_LIKE(2);

/* Is always false, so that a failing function can `return problem_set(...)`. */
#define problem_set(problem, ...) (problem_describe(problem, __VA_ARGS__), problem_failed())

static inline bool problem_failed(void)
{
    return false;
}
