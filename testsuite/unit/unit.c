#include "testsuite/unit/unit.h"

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
