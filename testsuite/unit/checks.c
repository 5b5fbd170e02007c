#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "testsuite/unit/unit.h"

void unit_fail(const char *file, int line, const char *condition)
{
    fflush(stdout);
    fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
    _Exit(EXIT_FAILURE);
}

void unit_check_equal(const char *file, int line, const char *text, int64_t actual, int64_t expected)
{
    if (actual == expected)
        return;
    fflush(stdout);
    fprintf(stderr, "%s:%d: %s is %" PRId64 ", and not %" PRId64 "\n", file, line, text, actual, expected);
    _Exit(EXIT_FAILURE);
}
