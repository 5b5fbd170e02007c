/* LTTng's log levels. The lower a level's number, the more severe it is. */
#pragma once

#include "support/problem.h"

enum {
    LEVEL_NONE = -1,    /* of the kernel's events */
    LEVEL_DEFAULT = 13, /* DEBUG_LINE: of a user event that names none */
    LEVEL_TRACEF = 14,  /* DEBUG */
};

enum level_range {
    LEVELS_ALL,
    LEVELS_AS_SEVERE,
    LEVELS_ONLY,
};

struct level_test {
    enum level_range range;
    int level;
};

/* Takes a name in either case, with or without TRACE_, or a number. */
bool level_parse(const char *text, int *level, struct problem *problem);
/* Without TRACE_. NULL if there is no such level. */
const char *level_name(int level);
bool level_passes(struct level_test test, int level);
