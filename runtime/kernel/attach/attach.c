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

enum round {
    ROUND_FIRST,
    ROUND_FORWARD,
    /* From here on, the kernel runs the handlers of one place in the reverse of the order of attaching. So
     * those of an entry run before a kretprobe has replaced the return address. */
    ROUND_RETURNS,
    ROUND_BACKWARD,
    ROUNDS,
};

static const struct attacher {
    bool (*attach)(struct kernel_run *run, size_t probe, struct problem *problem);
    enum round round;
} ATTACHERS[PROBE_KINDS] = {
    [PROBE_TRACE_RECORD] = {trace_record_attach, ROUND_FIRST},
    [PROBE_TRACEPOINT] = {tracepoint_attach, ROUND_FORWARD},
    [PROBE_FUNCTION] = {function_attach, ROUND_BACKWARD},
    [PROBE_RETURN] = {function_attach, ROUND_RETURNS},
    [PROBE_PERF] = {perf_attach, ROUND_FORWARD},
    [PROBE_NETFILTER] = {netfilter_attach, ROUND_BACKWARD},
};

/* Of the points that one wildcard gave, some may be impossible. It is an error only if all are. */
bool attach_in_kernel(struct kernel_run *run, struct problem *problem)
{
    const struct bundle *bundle = run->session->bundle;
    struct problem *reasons = arena_new(&run->session->arena, struct problem);
    size_t failures = 0;
    size_t wildcards = 0;
    size_t tried = 0;
    bool *is_in_batch = arena_array(&run->session->arena, bool, bundle->probes.count);
    for (size_t turn = 0; turn < ROUNDS * bundle->probes.count && !interrupt_has_come(); turn++) {
        size_t round = turn / bundle->probes.count;
        size_t place = turn % bundle->probes.count;
        if (round >= ROUND_RETURNS && !place)
            function_attach_batches(run, round == ROUND_RETURNS ? PROBE_RETURN : PROBE_FUNCTION, is_in_batch);
        size_t number = round >= ROUND_RETURNS ? bundle->probes.count - 1 - place : place;
        const struct bundle_probe *probe = &bundle->probes.items[number];
        const struct attacher *attacher = &ATTACHERS[probe->attachment.kind];
        if (!attacher->attach || probe->runtime != bundle->runtime || round != attacher->round)
            continue;
        wildcards += probe->from_wildcard;
        progress_count(tried++, bundle->probes.count);
        struct problem reason;
        if (is_in_batch[number] || attacher->attach(run, number, &reason) || probe->optional)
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
