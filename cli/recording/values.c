#include "cli/recording/values.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/common.h"

struct suffix {
    const char *text;
    uint64_t factor;
};

static bool read_amount(const char *text, const struct suffix *units, uint64_t *amount)
{
    char *end;
    errno = 0;
    uint64_t number = strtoull(text, &end, strncmp(text, "0x", 2) == 0 ? 16 : 10);
    while (units->text && strcmp(units->text, end) != 0)
        units++;
    return isdigit((unsigned char)*text) && !errno && units->text &&
           !__builtin_mul_overflow(number, units->factor, amount);
}

uint64_t parse_size(const char *what, const char *text, uint64_t least, uint64_t most)
{
    static const struct suffix UNITS[] = {{"", 1},        {"k", 1 << 10}, {"K", 1 << 10},
                                          {"M", 1 << 20}, {"G", 1 << 30}, {0}};
    uint64_t size;
    if (!read_amount(text, UNITS, &size) || size < least || size > most)
        cli_fail("%s takes a size from %" PRIu64 " to %" PRIu64 "G, in bytes or with k, M or G, not '%s'",
                 what, least, most >> 30, text);
    return size;
}

uint64_t parse_microseconds(const char *what, const char *text, uint64_t least)
{
    static const struct suffix UNITS[] = {{"", 1},         {"us", 1},         {"ms", 1000}, {"s", 1000000},
                                          {"m", 60000000}, {"h", 3600000000}, {0}};
    uint64_t time;
    if (!read_amount(text, UNITS, &time) || time < least || time > MOST_MICROSECONDS)
        cli_fail("%s takes a time from %" PRIu64
                 " microseconds to 35 years, as a whole number of those or with ms, s, m or h, not '%s'",
                 what, least, text);
    return time;
}

const char *parse_folder(const char *what, const char *text)
{
    static const char LOCAL[] = "file://";
    if (fnmatch("@(net|tcp)?(4|6)://*", text, FNM_EXTMATCH) == 0)
        cli_fail("tscript cannot write to '%s': " NO_RELAY, text);
    const char *path = strncmp(text, LOCAL, strlen(LOCAL)) == 0 ? text + strlen(LOCAL) : text;
    if (!*path || fnmatch("+([a-z0-9])://*", path, FNM_EXTMATCH) == 0)
        cli_fail("%s takes a folder, or file:// and its path, not '%s'", what, text);
    return path;
}
