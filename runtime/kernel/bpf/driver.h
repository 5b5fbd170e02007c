/* What the families in attach/ need of the BPF runtime: programs for their handlers, and an owner for what
 * they attach. Each function that fails also leaves errno set. */
#pragma once

#include <linux/perf_event.h>

#include "runtime/kernel/bpf/program.h"
#include "runtime/kernel/driver.h"

/* Makes the programs' region of a split run, at `address`, in memory that handlers can read. */
bool bpf_run_share_programs_region(struct bpf_run *run, void *address, struct problem *problem);
/* The program that runs a probe's handler in one of its kind's `bpf_ways`, or -1. The run owns it. */
int bpf_run_handler(struct bpf_run *run, size_t probe, const char *way, struct program_request request,
                    struct problem *problem);
/* The same for BPF_KEEPER. */
int bpf_run_keeper(struct bpf_run *run, struct problem *problem);
/* Keeps a link's descriptor until the run ends. If that is -1, it explains errno instead. */
bool bpf_run_keep(struct bpf_run *run, int link, struct problem *problem);
/* Opens a perf event for one thread or CPU, which then runs the program. */
bool bpf_run_link_event(struct bpf_run *run, int program, struct perf_event_attr *attributes, pid_t pid,
                        int cpu, uint64_t cookie, struct problem *problem);
/* Opens a perf event that handlers on this CPU read by its number. */
bool bpf_run_add_counter(struct bpf_run *run, struct perf_event_attr *attributes, int cpu, uint64_t counter);
struct links *bpf_run_links(struct bpf_run *run);
struct kprobes *bpf_run_kprobes(struct bpf_run *run);
