/* Performance events, as both kernel runtimes ask for them. */
#include <errno.h>
#include <linux/perf_event.h>
#include <string.h>
#include <unistd.h>

#include "runtime/kernel/driver.h"
#include "runtime/tracee.h"

static pid_list threads_of_target(struct session *session)
{
    pid_list threads = {0};
    if (session->options->command)
        vector_push(&session->arena, &threads, session->target.pid);
    pid_list family = {0};
    if (session->options->processes.count)
        family = tracee_family(&session->arena, &session->options->processes, getpid());
    vector_each(pid, &family) {
        pid_list own = tracee_threads(&session->arena, *pid);
        vector_each(thread, &own)
            vector_push(&session->arena, &threads, *thread);
    }
    return threads;
}

static bool explain(const struct perf_detail *event, struct problem *problem)
{
    if (event->type == PERF_TYPE_BREAKPOINT)
        return problem_set(problem, "%s",
                           errno == ENOSPC ? "all four of the processor's breakpoints are in use"
                                           : strerror(errno));
    if (errno == ENOENT || errno == EOPNOTSUPP || errno == ENODEV)
        return problem_set(
            problem, "this machine has no such counter%s",
            event->type == PERF_TYPE_SOFTWARE ? "" : "; virtual machines often have only perf.sw.*");
    if (errno == EINVAL && event->is_frequency)
        return problem_set(problem, "the rate may be above kernel.perf_event_max_sample_rate");
    return problem_set(problem, "%s%s", strerror(errno),
                       errno == EACCES ? "; see kernel.perf_event_paranoid" : "");
}

bool perf_attach(struct session *session,
                 bool (*open)(void *state, const struct hook *hook, const struct perf_request *request),
                 void *state, const struct hook *hook, struct problem *problem)
{
    const struct attachment *attachment = &session->bundle->probes.items[hook->probe].attachment;
    struct perf_request request = {{.type = PERF_TYPE_SOFTWARE,
                                    .config = PERF_COUNT_SW_CPU_CLOCK,
                                    .period = (uint64_t)attachment->number},
                                   -1};
    if (attachment->kind == PROBE_PERF && attachment->detail.size != sizeof request.event)
        return problem_set(problem, "the bundle's description of the event is damaged");
    if (attachment->kind == PROBE_PERF)
        memcpy(&request.event, attachment->detail.bytes, sizeof request.event);
    if (*attachment->name && !(request.event.breakpoint_address = symbols_find(attachment->name)))
        return problem_set(problem,
                           "/proc/kallsyms has no '%s'; it lists variables only with CONFIG_KALLSYMS_ALL",
                           attachment->name);
    if (!request.event.of_target)
        return open(state, hook, &request) || explain(&request.event, problem);
    if (!run_has_target(session->options))
        return problem_set(problem, "it needs a target; give -c or -x");
    pid_list threads = threads_of_target(session);
    vector_each(thread, &threads) {
        request.pid = *thread;
        if (!open(state, hook, &request) && errno != ESRCH)
            return explain(&request.event, problem);
    }
    return true;
}
