#include "runtime/programs/advice.h"

#include <fnmatch.h>
#include <string.h>

#define JAVA_ADVICE(markers, flag, cost)          \
    {{"-XX:+" flag, "-XX:+ExtendedDTraceProbes"}, \
     "Java's " markers " markers stay silent unless it is started with -XX:+" flag ", which " cost}

static const struct rule {
    const char *provider, *markers;
    const char *symbol; /* that the file must export, or NULL */
    struct advice advice;
} RULES[] = {
    {"php", "@(function|execute|compile)__*",
     .advice = {{"USE_ZEND_DTRACE=1"},
                "PHP's function, execute and compile markers stay silent unless it is started with "
                "USE_ZEND_DTRACE=1 in its environment, which turns off the JIT and lets very deep recursion "
                "crash it"}},
    /* PHP registers the callback with this marker in it, and then empties the list of such callbacks. */
    {"php", "error", "zend_observer_startup", .advice = {{NULL}, "PHP 8.2 never fires its error marker"}},
    {"hotspot", "method__[er]*",
     .advice = JAVA_ADVICE("method", "DTraceMethodProbes", "makes calls many times slower")},
    {"hotspot", "object__alloc",
     .advice = JAVA_ADVICE("allocation", "DTraceAllocProbes", "makes allocation slower")},
    {"hotspot", "monitor__*",
     .advice = JAVA_ADVICE("monitor", "DTraceMonitorProbes", "makes locking slower")},
};

static bool applies(const struct rule *rule, const struct elf_file *file, const marker_match_list *matches)
{
    vector_each(match, matches)
        if (strcmp(match->marker->provider, rule->provider) == 0 &&
            fnmatch(rule->markers, match->marker->name, FNM_EXTMATCH) == 0)
            return !rule->symbol || elf_file_export(file, rule->symbol);
    return false;
}

void advice_find(struct elf_file *file, const marker_match_list *matches, struct program_needs *needs)
{
    for (const struct rule *rule = RULES; rule < RULES + COUNT_OF(RULES); rule++)
        if (applies(rule, file, matches))
            vector_push(&file->arena, &needs->advice, &rule->advice);
}
