/* What particular programs need before their markers are safe to use. All such knowledge is in quirks.c. */
#pragma once

#include "runtime/user/markers.h"

enum {
    MAX_REPAIR_CALLS = 2
};

/* On entry to the function at `address`: load `variable`, and pass it through each of `calls` in turn. */
struct repair {
    uint64_t address; /* 0 if none is needed */
    uint64_t variable;
    uint64_t calls[MAX_REPAIR_CALLS];
    const char *hazard, *purpose;
};

/* False if the matched markers need a repair that cannot be made in this file. */
bool quirks_find_repair(const struct elf_file *file, const marker_match_list *matches, struct repair *repair,
                        struct problem *problem);
