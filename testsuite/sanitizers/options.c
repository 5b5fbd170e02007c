/* The sanitizers' settings are linked in, because tests run tscript with other environments and as other
 * users. Reports go to files, so that they are seen even if a process has no standard error, or is expected
 * to fail. */
#include <stdlib.h>
#include <string.h>

#include "support/system/file.h"

const char *__asan_default_options(void);
const char *__ubsan_default_options(void);
const char *__lsan_default_suppressions(void);
int __lsan_is_turned_off(void);

#ifndef REPORT_PREFIX
#define REPORT_PREFIX "stderr"
#endif

/* A command would inherit the limit with which ASan turns core files off. */
const char *__asan_default_options(void)
{
    return "log_path=" REPORT_PREFIX ":disable_coredump=0:handle_abort=1:handle_sigill=1:"
           "print_suppressions=0:allocator_may_return_null=1:detect_stack_use_after_return=1";
}

const char *__ubsan_default_options(void)
{
    return "log_path=" REPORT_PREFIX ":print_stacktrace=1";
}

/* Its parser leaks when it refuses a trace's metadata. */
const char *__lsan_default_suppressions(void)
{
    return "leak:babeltrace-plugin-ctf.so\n";
}

/* LeakSanitizer stops the process with ptrace, which it cannot do under another tracer. */
int __lsan_is_turned_off(void)
{
    char *status = file_read_text(NULL, "/proc/self/status");
    bool is_untraced = status && strstr(status, "\nTracerPid:\t0\n");
    free(status);
    return !is_untraced;
}
