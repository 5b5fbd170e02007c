#include "tools/top/needs.h"

#include "probes/kernel/syscall_table.h"
#include "tools/top/files.h"
#include "trace/lttng_names.h"
#include "trace/threads.h"

/* A thread can run for seconds with no event. This one says who is running, and reads the counters. */
static const char HEARTBEAT[] = "timer.profile.freq.hz(50)";

void needs_plan(struct arena *arena, struct plan *plan)
{
    static const char *const TRACEPOINTS[] = {"sched_switch", "sched_process_fork", "sched_process_exec",
                                              "sched_process_exit", "sched_process_free"};
    static const char *const CONTEXTS[] = {"pid", "tid", "ppid", "procname"};
    for (size_t i = 0; i < COUNT_OF(TRACEPOINTS); i++)
        plan_add(arena, plan, (struct rule){RULE_TRACEPOINT, DOMAIN_KERNEL, TRACEPOINTS[i], true});
    for (const struct syscall *call = SYSCALLS; call->name; call++)
        if (files_need_call(lttng_call_name(call->name)))
            plan_add(arena, plan, (struct rule){RULE_SYSCALL, DOMAIN_KERNEL, call->name, true});
    plan_add(arena, plan, (struct rule){RULE_POINT, DOMAIN_KERNEL, HEARTBEAT, true});
    for (size_t i = 0; i < COUNT_OF(CONTEXTS); i++)
        text_list_add(arena, &plan->contexts[DOMAIN_KERNEL], CONTEXTS[i]);
}

bool needs_check(const struct event_source *source, struct arena *arena, text_list *gaps,
                 struct problem *problem)
{
    if (events_find_type(source, "thread_scheduling"))
        return true;
    bool has_switches = events_find_type(source, "sched_switch");
    bool has_calls = false;
    vector_each(type, &source->types) {
        struct call_shape shape;
        has_calls |=
            call_shape_of(source, *type, &shape) && shape.kind && threads_can_tell(source, *type, THREAD_TID);
    }
    if (!has_switches && !has_calls)
        return problem_set(
            problem, "this trace has neither sched_switch nor system calls on files, with their threads; "
                     "'tscript top --create-local-session' records all that top needs");
    if (!has_switches)
        vector_push(arena, gaps, "this trace lacks sched_switch, so it says nothing of CPU time");
    if (!has_calls)
        vector_push(arena, gaps, "this trace lacks system calls on files, so it says nothing of I/O");
    if (source->target && !events_find_type(source, "sched_process_fork"))
        vector_push(arena, gaps,
                    "this trace lacks sched_process_fork, so processes that began during it are left out");
    return true;
}
