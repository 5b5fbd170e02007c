#include "tools/live/rules/locations.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/system/file.h"
#include "tools/live/filter/translate.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

enum {
    LONGEST_NAME = 200,
    LARGEST_FUNCTION = 1 << 20,
};

static bool consists_of(const char *text, const char *letters)
{
    return *text && !text[strspn(text, letters)];
}

static bool parse_number(const char *text, uint64_t *number)
{
    char *end;
    errno = 0;
    *number = strtoull(text, &end, 0);
    return isdigit((unsigned char)*text) && !*end && !errno;
}

/* Cuts off what follows the last colon. NULL if either part would be empty. */
static const char *take_last_part(char *text)
{
    char *colon = strrchr(text, ':');
    if (!colon || colon == text || !colon[1])
        return NULL;
    *colon = '\0';
    return colon + 1;
}

static bool parse_in_file(char *text, struct location *location)
{
    bool is_marker = strncmp(text, "sdt:", strlen("sdt:")) == 0;
    text += is_marker || strncmp(text, "elf:", strlen("elf:")) == 0 ? strlen("elf:") : 0;
    location->path = text;
    location->symbol = take_last_part(text);
    location->provider = is_marker ? take_last_part(text) : NULL;
    return location->symbol && consists_of(location->symbol, LETTERS ".$-") &&
           (!is_marker || (location->provider && consists_of(location->provider, LETTERS "-")));
}

bool location_parse(struct arena *arena, const struct rule *rule, struct location *location,
                    struct problem *problem)
{
    char *text = arena_text(arena, rule->location, strlen(rule->location));
    *location = (struct location){0};
    if (rule->kind == RULE_USER_PROBE)
        return parse_in_file(text, location) ||
               problem_set(problem,
                           "'%s' is no place in a program; write PATH:FUNCTION, or sdt:PATH:PROVIDER:MARKER",
                           rule->location);
    location->symbol = strsep(&text, "+");
    if (!consists_of(location->symbol, LETTERS ".$") || (text && !parse_number(text, &location->offset)))
        return problem_set(problem,
                           "'%s' is no place in the kernel; write SYMBOL, SYMBOL+OFFSET or an address",
                           rule->location);
    return rule->kind != RULE_FUNCTION || !location->offset ||
           problem_set(problem, "--function takes the start of a function; use --probe for '%s'",
                       rule->location);
}

/* Finds the function of this name, or with none, the last that starts at or before an address. */
static const char *find_function(struct arena *arena, const char *wanted, uint64_t address, uint64_t *start)
{
    FILE *symbols = fopen("/proc/kallsyms", "re");
    char best[512] = "";
    char line[sizeof best];
    *start = 0;
    while (symbols && !(wanted && *best) && fgets(line, sizeof line, symbols)) {
        char *rest;
        uint64_t place = strtoull(line, &rest, 16);
        if (strlen(rest) < strlen(" t f") || !strchr("tTwW", rest[1]))
            continue;
        char *name = rest + strlen(" t ");
        name[strcspn(name, "\t\n")] = '\0';
        if (wanted ? strcmp(name, wanted) == 0 : place <= address && place > *start) {
            snprintf(best, sizeof best, "%s", name);
            *start = place;
        }
    }
    if (symbols)
        fclose(symbols);
    return *best ? arena_text(arena, best, strlen(best)) : NULL;
}

static bool settle_in_kernel(struct arena *arena, struct rule *rule, const struct location *location,
                             struct problem *problem)
{
    uint64_t address;
    uint64_t start;
    if (!parse_number(location->symbol, &address))
        return find_function(arena, location->symbol, 0, &start) ||
               problem_set(problem, "this kernel has no function '%s'; /proc/kallsyms lists them",
                           location->symbol);
    address += location->offset;
    const char *symbol = find_function(arena, NULL, address, &start);
    if (!symbol || address - start >= LARGEST_FUNCTION)
        return problem_set(problem, "/proc/kallsyms shows no function at %s; write SYMBOL+OFFSET",
                           rule->location);
    rule->location = address == start ? symbol : arena_printf(arena, "%s+%#" PRIx64, symbol, address - start);
    return location_parse(arena, rule, &(struct location){0}, problem);
}

/* As lttng looks: from this folder, and then along PATH. */
static const char *find_file(struct arena *arena, const char *name)
{
    const char *found = file_real_path(arena, name);
    const char *search = getenv("PATH");
    char *folders = search && !strchr(name, '/') ? arena_text(arena, search, strlen(search)) : NULL;
    for (const char *folder; !found && (folder = strsep(&folders, ":"));)
        found = *folder ? file_real_path(arena, arena_printf(arena, "%s/%s", folder, name)) : NULL;
    return found;
}

bool location_settle(struct arena *arena, struct rule *rule, struct problem *problem)
{
    struct location location;
    if (!consists_of(rule->pattern, LETTERS ":.-") || strlen(rule->pattern) > LONGEST_NAME)
        return problem_set(problem, "an event's name has up to %d letters, digits and signs among _:.-",
                           LONGEST_NAME);
    if (!location_parse(arena, rule, &location, problem))
        return false;
    if (!location.path)
        return settle_in_kernel(arena, rule, &location, problem);
    const char *path = find_file(arena, location.path);
    if (!path)
        return problem_set(problem, "there is no file '%s', here or on PATH", location.path);
    rule->location = location.provider
                         ? arena_printf(arena, "sdt:%s:%s:%s", path, location.provider, location.symbol)
                         : arena_printf(arena, "elf:%s:%s", path, location.symbol);
    return true;
}

const char *location_point(struct arena *arena, const struct location *location)
{
    if (!location->path && location->offset)
        return arena_printf(arena, "kprobe.function(\"%s+%#" PRIx64 "\")", location->symbol,
                            location->offset);
    if (!location->path)
        return arena_printf(arena, "kprobe.function(\"%s\")", location->symbol);
    const char *file = script_string(arena, location->path);
    return location->provider
               ? arena_printf(arena, "process(%s).provider(\"%s\").mark(\"%s\")", file, location->provider,
                              location->symbol)
               : arena_printf(arena, "process(%s).function(\"%s\").call", file, location->symbol);
}
