/* BPF's kprobes, and the count of their misses. The kernel drops a hit that comes while another such program
 * runs on its CPU, and a return when too many calls are asleep. */
#pragma once

#include "runtime/kernel/bpf/trace_events.h"

struct kprobes {
    bool is_examined, uses_events;
    struct trace_events events;
    unsigned event_count;
    uint64_t first_hits, first_runs; /* when hits were let in */
    VECTOR(int) links, batches;
    offset_t kept_calls; /* the table of BPF_KEEPER, or 0 */
};

/* `symbol` names the function of the bundle's probe of this number, or a copy of it. */
bool kprobes_attach(struct kernel_run *run, int program, size_t probe, const char *symbol,
                    struct problem *problem);
/* One link for the functions at these addresses. On failure, errno says why. */
bool kprobes_attach_many(struct kernel_run *run, int program, const unsigned long *addresses,
                         const uint64_t *cookies, size_t count, bool is_return);
/* Once all are attached. */
void kprobes_start_counting(const struct kernel_run *run);
/* While all still are. Gives those that no program's own count has. */
uint64_t kprobes_count_misses(const struct kernel_run *run);
/* Once none is. */
void kprobes_remove(struct kprobes *kprobes);
