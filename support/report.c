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
