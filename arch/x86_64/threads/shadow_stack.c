#include <stdlib.h>
#include <string.h>

#include "arch/threads.h"
#include "support/system/file.h"

bool thread_has_shadow_stack(pid_t tid)
{
    struct arena arena = {0};
    const char *status =
        file_read_text(&arena, tid ? arena_printf(&arena, "/proc/%d/status", tid) : "/proc/self/status");
    bool has = status && strstr(status, "\nx86_Thread_features:\tshstk");
    /* glibc switches it on only if it is told to, and only in programs that are marked as fit, which tscript
     * need not be. */
    const char *tunables = tid ? NULL : getenv("GLIBC_TUNABLES");
    if (tunables &&
        (strstr(tunables, "=SHSTK") || strstr(tunables, ",SHSTK") || strstr(tunables, "x86_shstk=on"))) {
        const char *processors = file_read_text(&arena, "/proc/cpuinfo");
        has |= processors && strstr(processors, " user_shstk");
    }
    arena_free(&arena);
    return has;
}
