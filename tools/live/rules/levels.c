#include "tools/live/rules/levels.h"

#include <stdio.h>
#include <string.h>

static const char *const NAMES[] = {"EMERG",          "ALERT",         "CRIT",         "ERR",
                                    "WARNING",        "NOTICE",        "INFO",         "DEBUG_SYSTEM",
                                    "DEBUG_PROGRAM",  "DEBUG_PROCESS", "DEBUG_MODULE", "DEBUG_UNIT",
                                    "DEBUG_FUNCTION", "DEBUG_LINE",    "DEBUG"};

static const char *after(const char *text, const char *start)
{
    return strncasecmp(text, start, strlen(start)) == 0 ? text + strlen(start) : text;
}

bool level_parse(const char *text, int *level, struct problem *problem)
{
    const char *name = after(after(text, "LTTNG_UST_TRACEPOINT_LOGLEVEL_"), "TRACE_");
    for (*level = 0; *level < (int)COUNT_OF(NAMES); ++*level) {
        char number[sizeof "-2147483648"];
        snprintf(number, sizeof number, "%d", *level);
        /* lttng also takes SYSTEM for DEBUG_SYSTEM, and so on. */
        if (strcasecmp(name, NAMES[*level]) == 0 || strcasecmp(name, after(NAMES[*level], "DEBUG_")) == 0 ||
            strcmp(text, number) == 0)
            return true;
    }
    return problem_set(
        problem,
        "there is no log level '%s'; there are EMERG, ALERT, CRIT, ERR, WARNING, NOTICE, INFO, "
        "DEBUG_SYSTEM, DEBUG_PROGRAM, DEBUG_PROCESS, DEBUG_MODULE, DEBUG_UNIT, DEBUG_FUNCTION, "
        "DEBUG_LINE and DEBUG",
        text);
}

const char *level_name(int level)
{
    return level >= 0 && level < (int)COUNT_OF(NAMES) ? NAMES[level] : NULL;
}

bool level_passes(struct level_test test, int level)
{
    return test.range == LEVELS_ALL || level == LEVEL_NONE || level == test.level ||
           (test.range == LEVELS_AS_SEVERE && level < test.level);
}
