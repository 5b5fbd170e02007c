#include "support/report.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/printable.h"
#include "support/progress.h"

static void report(const char *heading, const char *format, va_list arguments)
{
    char *text = arena_vprintf(NULL, format, arguments);
    char *shown = printable_lines(NULL, text);
    progress_clear();
    fprintf(stderr, "%s%s\n", heading, shown);
    free(shown);
    free(text);
}

#define DEFINE_REPORT(name, heading)        \
    void name(const char *format, ...)      \
    {                                       \
        va_list arguments;                  \
        va_start(arguments, format);        \
        report(heading, format, arguments); \
        va_end(arguments);                  \
    }

DEFINE_REPORT(report_note, "tscript: ")
DEFINE_REPORT(report_warning, "tscript: warning: ")
DEFINE_REPORT(report_error, "tscript: error: ")
DEFINE_REPORT(report_line, "")
