/* Performance events: those that run a handler, on each CPU or in the target's threads, and counters that
 * handlers read. */
#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "runtime/kernel/attach/attach.h"
#include "runtime/kernel/bpf/driver.h"
#include "runtime/tracee.h"

struct request {
    struct kernel_run *run;
    size_t probe;
    struct perf_payload event;
    int program; /* on bpf */
};

static pid_list threads_of_target(struct session *session)
{
    pid_list threads = {0};
    if (session->options->command)
        vector_push(&session->arena, &threads, session->target.pid);
    pid_list family = run_family(&session->arena, session->options, getpid());
    vector_each(pid, &family) {
        pid_list own = tracee_threads(&session->arena, *pid);
        vector_each(thread, &own)
            vector_push(&session->arena, &threads, *thread);
    }
    return threads;
}

static bool explain(const struct perf_payload *event, struct problem *problem)
{
    if (event->type == PERF_TYPE_BREAKPOINT)
        return problem_set(problem, "%s",
                           errno == ENOSPC ? "all of the processor's breakpoints are in use"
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

static bool open_by_bpf(const struct request *request, pid_t thread)
{
    struct bpf_run *run = request->run->bpf;
    const struct perf_payload *event = &request->event;
    struct problem ignored;
    struct perf_event_attr attributes = {.type = (uint32_t)event->type,
                                         .config = event->config,
                                         .sample_period = event->period,
                                         .freq = event->is_frequency != 0,
                                         .inherit = thread >= 0,
                                         .bp_type = (uint32_t)event->breakpoint_type,
                                         .bp_addr = event->breakpoint_address,
                                         .bp_len = event->breakpoint_length};
    if (thread >= 0)
        return bpf_run_link_event(run, request->program, &attributes, thread, -1, 0, &ignored);
    bool any = false;
    for (int cpu = 0; cpu < libbpf_num_possible_cpus(); cpu++) {
        bool ok = event->counter
                      ? bpf_run_add_counter(run, &attributes, cpu, event->counter - 1)
                      : bpf_run_link_event(run, request->program, &attributes, -1, cpu, 0, &ignored);
        /* ENODEV is a CPU that is offline. */
        if (!ok && errno != ENODEV)
            return false;
        any |= ok;
    }
    return any;
}

/* For one thread, or with -1 on each CPU. It sets errno if it fails. */
static bool open_event(const struct request *request, pid_t thread)
{
    if (request->run->bpf)
        return open_by_bpf(request, thread);
    const struct perf_payload *event = &request->event;
    struct tscript_perf perf = {request->probe,
                                thread,
                                event->type,
                                event->config,
                                event->period,
                                event->is_frequency,
                                event->counter,
                                event->breakpoint_type,
                                event->breakpoint_address,
                                event->breakpoint_length};
    return ioctl(request->run->device, TSCRIPT_ATTACH_PERF, &perf) == 0;
}

bool perf_attach(struct kernel_run *run, size_t probe, struct problem *problem)
{
    struct session *session = run->session;
    struct request request = {run, probe, session->bundle->probes.items[probe].attachment.perf, -1};
    struct perf_payload *event = &request.event;
    if (run->bpf && (request.program = bpf_run_handler(
                         run->bpf, probe, "sample",
                         (struct program_request){.type = BPF_PROG_TYPE_PERF_EVENT}, problem)) < 0)
        return false;
    if (*event->breakpoint_symbol && !(event->breakpoint_address = symbols_find(event->breakpoint_symbol)))
        return problem_set(problem,
                           "/proc/kallsyms has no '%s'; it lists variables only with CONFIG_KALLSYMS_ALL",
                           event->breakpoint_symbol);
    if (!event->of_target)
        return open_event(&request, -1) || explain(event, problem);
    if (!run_has_target(session->options))
        return problem_set(problem, "it needs a target; give -c or -x");
    if (run_selects(session->options))
        return problem_set(problem, "it is set in each thread as the run starts, so it takes -c or -x");
    pid_list threads = threads_of_target(session);
    vector_each(thread, &threads)
        if (!open_event(&request, *thread) && errno != ESRCH)
            return explain(event, problem);
    return true;
}
