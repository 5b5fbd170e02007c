/* From Linux 6.7 on, a program and its link count what they miss. Before that, only a kprobe that is defined
 * through tracefs has counts, and what it has dropped is its hits less the program's runs. */
#include "runtime/kernel/bpf/kprobes.h"

#include <string.h>

#include "runtime/kernel/bpf/driver.h"
#include "runtime/kernel/bpf/links.h"
#include "runtime/kernel/obstacles.h"
#include "support/system/clock.h"
#include "support/system/file.h"

/* In a probe event's `config`, from /sys/bus/event_source/devices/kprobe/format. */
enum {
    CONFIG_RETURN = 1
};

/* A struct bpf_link_info for a kprobe, which is newer than the headers that tscript may be built with. */
struct kprobe_link {
    uint32_t type, id, program, unused, event_type, padding;
    uint64_t name;
    uint32_t name_size, offset;
    uint64_t address, missed;
};

/* The same for a link of kprobe_multi */
struct batch_link {
    uint32_t type, id, program, unused;
    uint64_t addresses;
    uint32_t count, flags;
    uint64_t missed;
};

/* Its own misses are not counted, as each leads to a return that is. Returns the cookie, or 0. */
static uint64_t attach_keeper(struct kernel_run *run, size_t probe, struct perf_event_attr attributes,
                              struct problem *problem)
{
    struct kprobes *kprobes = bpf_run_kprobes(run->bpf);
    const struct region *region = &run->session->region;
    if (!kprobes->kept_calls && !(kprobes->kept_calls = region_allocate(region, region->size / KEPT_SHARE)))
        return problem_set(problem,
                           "the script's memory has no room for the arguments of calls; raise --memory");
    uint64_t cookie = (uint64_t)probe << KEPT_PROBE_SHIFT | kprobes->kept_calls;
    int keeper = bpf_run_keeper(run->bpf, problem);
    return keeper >= 0 && bpf_run_link_event(run->bpf, keeper, &attributes, -1, 0, cookie, problem) ? cookie
                                                                                                    : 0;
}

bool kprobes_attach(struct kernel_run *run, int program, size_t probe, const char *symbol,
                    struct problem *problem)
{
    struct kprobes *kprobes = bpf_run_kprobes(run->bpf);
    const struct attachment *attachment = &run->session->bundle->probes.items[probe].attachment;
    bool is_return = attachment->kind == PROBE_RETURN;
    uint64_t offset = attachment->function.offset;
    uint64_t cookie = (uint64_t)probe << KEPT_PROBE_SHIFT;
    struct perf_event_attr attributes = {
        .type = (uint32_t)event_source("kprobe"), .kprobe_func = (uint64_t)symbol, .probe_offset = offset};
    if (is_return && attachment->operands & ARGUMENT_BITS &&
        !(cookie = attach_keeper(run, probe, attributes, problem)))
        return false;
    attributes.config = is_return ? CONFIG_RETURN : 0;
    if (!kprobes->is_examined)
        kprobes->uses_events = !kernel_is_at_least("6.7") && trace_events_open(&kprobes->events, "kprobe");
    kprobes->is_examined = true;
    if (kprobes->uses_events) {
        if (!trace_events_define_kprobe(&kprobes->events, kprobes->event_count, symbol, offset, is_return))
            return bpf_run_keep(run->bpf, -1, problem);
        attributes =
            (struct perf_event_attr){.type = PERF_TYPE_TRACEPOINT,
                                     .config = trace_events_id(&kprobes->events, kprobes->event_count++)};
    }
    if (!bpf_run_link_event(run->bpf, program, &attributes, -1, 0, cookie, problem))
        return false;
    vector_push(&run->session->arena, &kprobes->links,
                vector_last(&bpf_run_links(run->bpf)->open).descriptor);
    return true;
}

bool kprobes_attach_many(struct kernel_run *run, int program, const unsigned long *addresses,
                         const uint64_t *cookies, size_t count, bool is_return)
{
    struct bpf_link_create_opts options;
    memset(&options, 0, sizeof options);
    options.sz = sizeof options;
    options.kprobe_multi.flags = is_return ? BPF_F_KPROBE_MULTI_RETURN : 0;
    options.kprobe_multi.cnt = (uint32_t)count;
    options.kprobe_multi.addrs = addresses;
    options.kprobe_multi.cookies = (const __u64 *)cookies;
    int link = bpf_link_create(program, 0, BPF_TRACE_KPROBE_MULTI, &options);
    if (link < 0)
        return false;
    vector_push(&run->session->arena, &bpf_run_kprobes(run->bpf)->batches, link);
    return bpf_run_keep(run->bpf, link, &(struct problem){0});
}

/* A hit that has found no worker has been counted already. */
static uint64_t count_runs(const struct region *region)
{
    uint64_t runs = LOAD_ACQUIRE(region->header->losses[LOSS_REENTRY]);
    for (uint32_t i = 0; i < region_worker_count(region); i++)
        runs += LOAD_ACQUIRE(region_worker(region, i)->kprobe_runs);
    return runs;
}

/* The counts are read in such an order that a hit which comes in between is not taken for a miss. */
void kprobes_start_counting(const struct kernel_run *run)
{
    struct kprobes *kprobes = bpf_run_kprobes(run->bpf);
    if (!kprobes->uses_events)
        return;
    kprobes->first_runs = count_runs(&run->session->region);
    trace_events_count_kprobes(&kprobes->events, &kprobes->first_hits, &(uint64_t){0});
}

uint64_t kprobes_count_misses(const struct kernel_run *run)
{
    const struct kprobes *kprobes = bpf_run_kprobes(run->bpf);
    uint64_t misses = 0;
    vector_each(link, &kprobes->batches) {
        struct batch_link info = {0};
        misses += bpf_obj_get_info_by_fd(*link, &info, &(uint32_t){sizeof info}) == 0 ? info.missed : 0;
    }
    if (!kprobes->uses_events) {
        vector_each(link, &kprobes->links) {
            struct kprobe_link info = {0};
            misses += bpf_obj_get_info_by_fd(*link, &info, &(uint32_t){sizeof info}) == 0 ? info.missed : 0;
        }
        return misses;
    }
    uint64_t hits;
    trace_events_count_kprobes(&kprobes->events, &hits, &misses);
    hits -= kprobes->first_hits;
    clock_sleep(MILLISECOND);
    uint64_t runs = count_runs(&run->session->region) - kprobes->first_runs;
    return misses + (hits > runs ? hits - runs : 0);
}

void kprobes_remove(struct kprobes *kprobes)
{
    for (unsigned number = 0; number < kprobes->event_count; number++)
        trace_events_remove(&kprobes->events, number);
    if (kprobes->uses_events) {
        file_close(&kprobes->events.definitions);
        file_close(&kprobes->events.root);
    }
    *kprobes = (struct kprobes){0};
}
