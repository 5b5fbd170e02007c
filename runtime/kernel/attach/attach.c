#include "runtime/kernel/attach/attach.h"

#include <bpf/btf.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

#include "runtime/kernel/bpf/kprobes.h"
#include "support/progress.h"
#include "support/report.h"
#include "support/system/interrupt.h"

static const struct attacher {
    bool (*attach)(struct kernel_run *run, size_t probe, struct problem *problem);
    /* The kernel runs the handlers of one place in the reverse of the order of attaching. */
    bool runs_newest_first;
} ATTACHERS[PROBE_KINDS] = {
    [PROBE_TRACEPOINT] = {tracepoint_attach, false},
    [PROBE_FUNCTION] = {function_attach, true},
    [PROBE_RETURN] = {function_attach, true},
    [PROBE_PERF] = {perf_attach, false},
};

/* Of the points that one wildcard gave, some may be impossible. It is an error only if all are. */
bool attach_in_kernel(struct kernel_run *run, struct problem *problem)
{
    const struct bundle *bundle = run->session->bundle;
    struct problem *reasons = arena_new(&run->session->arena, struct problem);
    size_t failures = 0;
    size_t wildcards = 0;
    size_t tried = 0;
    for (size_t turn = 0; turn < 2 * bundle->probes.count && !interrupt_has_come(); turn++) {
        bool is_forward = turn < bundle->probes.count;
        size_t number = is_forward ? turn : 2 * bundle->probes.count - 1 - turn;
        const struct bundle_probe *probe = &bundle->probes.items[number];
        const struct attacher *attacher = &ATTACHERS[probe->attachment.kind];
        if (!attacher->attach || probe->runtime != bundle->runtime ||
            is_forward == attacher->runs_newest_first)
            continue;
        wildcards += probe->from_wildcard;
        progress_count(tried++, bundle->probes.count);
        struct problem reason;
        if (attacher->attach(run, number, &reason) || probe->optional)
            continue;
        problem_describe(reasons, "%s: cannot attach %s: %s", bundle->locations.items[probe->location],
                         probe->point, reason.text);
        if (!probe->from_wildcard)
            return problem_set(problem, "%s", reasons->text);
        failures++;
    }
    btf__free(run->types);
    run->types = NULL;
    if (run->bpf)
        kprobes_start_counting(run);
    if (failures && failures < wildcards)
        report_warning("%zu of the %zu points that wildcards matched are not probed, such as %s", failures,
                       wildcards, reasons->text);
    return !failures || failures < wildcards || problem_set(problem, "%s", reasons->text);
}

bool attach_by_module(const struct kernel_run *run, struct tscript_attach request, const char *name,
                      struct problem *problem)
{
    snprintf(request.name, sizeof request.name, "%s", name);
    return ioctl(run->device, TSCRIPT_ATTACH, &request) == 0 ||
           problem_set(problem, "%s", errno == ENOENT ? "this kernel does not have it" : strerror(errno));
}
