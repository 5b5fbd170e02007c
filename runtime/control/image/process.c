/* Builtins about the calling process, or the one that a process probe is for. */
#include "runtime/core/process.h"
#include "runtime/core/builtins.h"
#include "runtime/core/native.h"

int64_t builtin_ppid(struct context *context)
{
    const struct subject *subject = ((struct control_context *)context)->subject;
    return subject ? subject->ppid : system_call(CALL_getppid, 0, 0, 0, 0);
}

int64_t builtin_uid(struct context *context)
{
    const struct subject *subject = ((struct control_context *)context)->subject;
    return subject ? subject->uid : system_call(CALL_getuid, 0, 0, 0, 0);
}

int64_t builtin_cpu(struct context *context)
{
    (void)context;
    uint32_t cpu = 0;
    system_call(CALL_getcpu, (uint64_t)&cpu, 0, 0, 0);
    return cpu;
}

int64_t builtin_gid(struct context *context)
{
    const struct subject *subject = ((struct control_context *)context)->subject;
    return subject ? subject->gid : system_call(CALL_getgid, 0, 0, 0, 0);
}

int64_t builtin_effective_id(struct context *context, int64_t of_group)
{
    const struct subject *subject = ((struct control_context *)context)->subject;
    if (subject)
        return of_group ? subject->egid : subject->euid;
    return system_call(of_group ? CALL_getegid : CALL_geteuid, 0, 0, 0, 0);
}
