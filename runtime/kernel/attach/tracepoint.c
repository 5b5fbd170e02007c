/* Tracepoints, which get their raw arguments on both runtimes. */
#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>

#include "debuginfo/trace_format.h"
#include "runtime/kernel/attach/attach.h"
#include "runtime/kernel/bpf/driver.h"

bool tracepoint_attach(struct kernel_run *run, size_t probe, struct problem *problem)
{
    const char *name = run->session->bundle->probes.items[probe].attachment.tracepoint;
    if (!run->bpf)
        return attach_by_module(run, (struct tscript_attach){.way = TSCRIPT_TRACEPOINT, .handler = probe},
                                name, problem);
    int program = bpf_run_handler(run->bpf, probe, "tracepoint",
                                  (struct program_request){.type = BPF_PROG_TYPE_RAW_TRACEPOINT}, problem);
    return program >= 0 && bpf_run_keep(run->bpf, bpf_raw_tracepoint_open(name, program), problem);
}

/* A program on one CPU's event runs on all of them. */
bool trace_record_attach(struct kernel_run *run, size_t probe, struct problem *problem)
{
    if (!run->kernel.arena)
        kernel_init(&run->kernel, &run->session->arena, NULL, NULL);
    uint64_t id = trace_format_id(kernel_tracepoint_format(
        &run->kernel, run->session->bundle->probes.items[probe].attachment.tracepoint));
    if (!id)
        return problem_set(problem, "its fields need tracefs, which only root can read");
    if (!run->bpf)
        return ioctl(run->device, TSCRIPT_ATTACH_PERF,
                     &(struct tscript_perf){.handler = probe,
                                            .pid = -1,
                                            .type = PERF_TYPE_TRACEPOINT,
                                            .config = id,
                                            .period = 1}) == 0 ||
               problem_set(problem, "%s", strerror(errno));
    int program = bpf_run_handler(run->bpf, probe, "record",
                                  (struct program_request){.type = BPF_PROG_TYPE_TRACEPOINT}, problem);
    return program >= 0 &&
           bpf_run_link_event(run->bpf, program,
                              &(struct perf_event_attr){.type = PERF_TYPE_TRACEPOINT, .config = id}, -1,
                              sched_getcpu(), 0, problem);
}
