#include "support/report.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/progress.h"

static void report(const char *severity, const char *format, va_list arguments)
{
    char *text = arena_vprintf(NULL, format, arguments);
    progress_clear();
    fprintf(stderr, "tscript: %s%s\n", severity, text);
    free(text);
}

#define DEFINE_REPORT(name, severity)        \
    void name(const char *format, ...)       \
    {                                        \
        va_list arguments;                   \
        va_start(arguments, format);         \
        report(severity, format, arguments); \
        va_end(arguments);                   \
    }

DEFINE_REPORT(report_note, "")
DEFINE_REPORT(report_warning, "warning: ")
DEFINE_REPORT(report_error, "error: ")

void report_script_error(const struct bundle *bundle, uint64_t probe, uint64_t location, const char *message)
{
    static const struct {
        const char *start, *hint;
    } HINTS[] = {
        {"MAXACTION", "a loop ran too long for one handler; -DMAXACTION=N allows N turns"},
        {"MAXNESTING", "a function recursed too deeply; -DMAXNESTING=N allows N levels"},
        {"empty aggregate", "test @count() first"},
        {"user string copy fault",
         "wrap the read in try { } catch { }, or give a default: user_string(address, \"?\")"},
    };
    progress_clear();
    fprintf(stderr, "%s: error: %s, in probe %s [runtime]\n",
            location < bundle->locations.count ? bundle->locations.items[location] : "tscript", message,
            probe < bundle->probes.count ? bundle->probes.items[probe].point : "?");
    for (size_t i = 0; i < COUNT_OF(HINTS); i++)
        if (strncmp(message, HINTS[i].start, strlen(HINTS[i].start)) == 0)
            fprintf(stderr, "hint: %s\n", HINTS[i].hint);
}
