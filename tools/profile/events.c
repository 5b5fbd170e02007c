#include "tools/profile/events.h"

#include <ctype.h>
#include <linux/perf_event.h>
#include <regex.h>
#include <string.h>

struct spelling {
    const char *theirs, *ours;
};

static const struct spelling WHOLE_NAMES[] = {
    {"cycles", "cpu_cycles"},   {"branches", "branch_instructions"}, {"ref_cycles", "ref_cpu_cycles"},
    {"faults", "page_faults"},  {"minor_faults", "page_faults_min"}, {"major_faults", "page_faults_maj"},
    {"cs", "context_switches"}, {"migrations", "cpu_migrations"},
};

/* A cache's event is one of these, an underscore, and one of the next. */
static const struct spelling CACHES[] = {{"l1_dcache", "l1d"}, {"l1_icache", "l1i"}, {"llc", "ll"},
                                         {"dtlb", "dtlb"},     {"itlb", "itlb"},     {"branch", "bpu"},
                                         {"node", "node"}};
static const struct spelling ACCESSES[] = {
    {"loads", "read.access"},       {"load_misses", "read.miss"},      {"stores", "write.access"},
    {"store_misses", "write.miss"}, {"prefetches", "prefetch.access"}, {"prefetch_misses", "prefetch.miss"}};

static const char *respell(struct arena *arena, const char *name)
{
    char *plain = arena_text(arena, name, strlen(name));
    for (char *letter = plain; *letter; letter++)
        *letter = (char)(*letter == '-' ? '_' : tolower((unsigned char)*letter));
    for (size_t i = 0; i < COUNT_OF(WHOLE_NAMES); i++)
        if (strcmp(plain, WHOLE_NAMES[i].theirs) == 0)
            return WHOLE_NAMES[i].ours;
    for (const struct spelling *cache = CACHES; cache < CACHES + COUNT_OF(CACHES); cache++)
        for (const struct spelling *access = ACCESSES; access < ACCESSES + COUNT_OF(ACCESSES); access++)
            if (strcmp(plain, arena_printf(arena, "%s_%s", cache->theirs, access->theirs)) == 0)
                return arena_printf(arena, "%s.%s", cache->ours, access->ours);
    return plain;
}

static bool has_shape(const char *text, const char *pattern)
{
    regex_t compiled;
    if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB) != 0)
        return false;
    bool matches = regexec(&compiled, text, 0, NULL, 0) == 0;
    regfree(&compiled);
    return matches;
}

const char *event_point(struct arena *arena, const char *name, const point_listing *known,
                        struct problem *problem)
{
    const char *wanted = respell(arena, name);
    if (has_shape(wanted, "^r[0-9a-f]{1,16}$"))
        return arena_printf(arena, "perf.type(%d).config(0x%s)", PERF_TYPE_RAW, wanted + 1);
    if (has_shape(wanted, "^perf\\.type\\([0-9]+\\)\\.config\\((0x[0-9a-f]+|[0-9]+)\\)$"))
        return wanted;
    vector_each(point, known) {
        const char *group = strchr(point->name, '.') + 1;
        if (strcmp(wanted, point->name) == 0 || strcmp(wanted, group + strcspn(group, ".") + 1) == 0)
            return point->name;
    }
    problem_describe(problem,
                     "there is no event '%s'; try cycles, instructions, cache-misses, page-faults or "
                     "context-switches, or any that tscript -l 'perf.**' lists",
                     name);
    return NULL;
}

bool event_is_clock(const char *point)
{
    return has_shape(point, "^perf\\.sw\\..*_clock$");
}

/* These are primes, so that samples do not fall in step with a loop. */
uint64_t event_usual_period(const char *point)
{
    if (has_shape(point, "^perf\\.sw\\."))
        return 1;
    return has_shape(point, "miss") ? 10007 : 2000003;
}
