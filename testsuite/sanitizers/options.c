/* The sanitizers' settings are linked in, because tests run tscript with other environments and as other
 * users. Reports go to files, so that they are seen even if a process has no standard error, or is expected
 * to fail. */
#include <link.h>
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

enum {
    MOST_FILES = 256
};

void *thread_local_blocks[MOST_FILES];

/* Where the loader is run as a program, as in the archive and the runner, LeakSanitizer does not know it, and
 * takes its blocks for thread-local variables for leaks. */
static int keep_thread_locals(struct dl_phdr_info *file, size_t size, void *count)
{
    (void)size;
    thread_local_blocks[(*(size_t *)count)++ % MOST_FILES] = file->dlpi_tls_data;
    return 0;
}

/* LeakSanitizer stops the process with ptrace, which it cannot do under another tracer, and which a filter
 * may forbid. */
int __lsan_is_turned_off(void)
{
    dl_iterate_phdr(keep_thread_locals, &(size_t){0});
    char *status = file_read_text(NULL, "/proc/self/status");
    bool can_stop = status && strstr(status, "\nTracerPid:\t0\n") && strstr(status, "\nSeccomp:\t0\n");
    free(status);
    return !can_stop;
}
