#include "testsuite/unit/unit.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct unit_case {
    const char *name;
    unit_function *run;
    const void *data;
} cases[256];
static size_t case_count;

void unit_add(const char *name, unit_function *run, const void *data)
{
    CHECK(case_count < sizeof cases / sizeof *cases);
    cases[case_count++] = (struct unit_case){name, run, data};
}

void unit_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
    _Exit(EXIT_FAILURE);
}

void unit_check_equal(const char *file, int line, const char *text, int64_t actual, int64_t expected)
{
    if (actual == expected)
        return;
    fprintf(stderr, "%s:%d: %s is %" PRId64 ", and not %" PRId64 "\n", file, line, text, actual, expected);
    _Exit(EXIT_FAILURE);
}

uint64_t unit_random(uint64_t below)
{
    static unsigned short state[3] = {1, 2, 3};
    return (uint64_t)nrand48(state) % below;
}

int main(int count, char **words)
{
    for (size_t i = 0; i < case_count; i++) {
        if (count == 1) {
            puts(cases[i].name);
        } else if (strcmp(words[1], cases[i].name) == 0) {
            cases[i].run(cases[i].data);
            return EXIT_SUCCESS;
        }
    }
    if (count > 1)
        fprintf(stderr, "there is no case '%s'\n", words[1]);
    return count > 1 ? EXIT_FAILURE : EXIT_SUCCESS;
}
