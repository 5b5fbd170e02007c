/* Tracepoints, which get their raw arguments on both runtimes. */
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
