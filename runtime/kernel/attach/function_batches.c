/* Many of the kernel's functions in one link of kprobe_multi, which takes a kernel with fprobes.
 *
 * One by one, each function costs a program, a patch of the kernel's code and a wait at the end. A hit
 * through fentry is cheaper though, so a batch is only for a handler that has many. It also gives a hit less:
 * not all registers, no reliable stack, no arguments at a return, and no order with fentry's handlers. A
 * probe that needs any of those is left to function.c, and so is one that the kernel refuses here. */
#include <errno.h>
#include <string.h>

#include "runtime/kernel/attach/attach.h"
#include "runtime/kernel/bpf/driver.h"
#include "runtime/kernel/bpf/kprobes.h"
#include "runtime/kernel/obstacles.h"
#include "support/report.h"
#include "support/system/interrupt.h"

enum {
    SMALLEST_BATCH = 100
};

/* The functions that one handler has */
struct batch {
    VECTOR(unsigned long) addresses;
    VECTOR(uint64_t) cookies;
    int program;
    bool is_return;
};

struct batches {
    struct arena arena;
    struct kernel_run *run;
    struct map by_handler;
    VECTOR(struct batch *) list;
    bool *is_attached;
    size_t attached;
};

static const char *key_of(struct arena *arena, const struct function_payload *function)
{
    return symbols_key(arena, *function->module ? function->module : "kernel", function->name);
}

static bool suits(const struct bundle_probe *probe)
{
    const struct attachment *attachment = &probe->attachment;
    uint64_t lacking = REGISTER_BITS | (attachment->kind == PROBE_RETURN ? ARGUMENT_BITS : 0);
    return probe->from_wildcard && !attachment->function.is_placed && !attachment->function.offset &&
           !(attachment->operands & lacking);
}

static void add(struct batches *batches, size_t number, uint64_t address)
{
    const struct bundle_probe *probe = &batches->run->session->bundle->probes.items[number];
    struct batch *batch = map_get(&batches->by_handler, probe->handler);
    if (!batch) {
        batch = arena_new(&batches->arena, struct batch);
        batch->is_return = probe->attachment.kind == PROBE_RETURN;
        map_put(&batches->arena, &batches->by_handler, probe->handler, batch);
        vector_push(&batches->arena, &batches->list, batch);
    }
    vector_push(&batches->arena, &batch->addresses, address);
    vector_push(&batches->arena, &batch->cookies, (uint64_t)number << KEPT_PROBE_SHIFT);
}

static void gather(struct batches *batches, enum probe_kind kind)
{
    struct arena *arena = &batches->arena;
    const struct bundle *bundle = batches->run->session->bundle;
    struct map probe_counts = {0};
    size_t suitable = 0;
    vector_each(probe, &bundle->probes) {
        if (probe->attachment.kind != kind)
            continue;
        const char *key = key_of(arena, &probe->attachment.function);
        size_t *count = map_get(&probe_counts, key);
        if (!count)
            map_put(arena, &probe_counts, key, count = arena_new(arena, size_t));
        ++*count;
        suitable += suits(probe);
    }
    struct map addresses = suitable < SMALLEST_BATCH ? (struct map){0} : symbols_index_functions(arena);
    for (size_t i = 0; i < bundle->probes.count; i++) {
        const struct bundle_probe *probe = &bundle->probes.items[i];
        if (probe->attachment.kind != kind || !suits(probe))
            continue;
        const char *key = key_of(arena, &probe->attachment.function);
        const uint64_t *address = map_get(&addresses, key);
        if (address && *address && *(const size_t *)map_get(&probe_counts, key) == 1)
            add(batches, i, *address);
    }
}

/* The kernel refuses all if one function cannot be traced, and does not say which. So the halves are tried.
 */
static void attach_part(struct batches *batches, const struct batch *batch, size_t first, size_t count)
{
    if (kprobes_attach_many(batches->run, batch->program, batch->addresses.items + first,
                            batch->cookies.items + first, count, batch->is_return)) {
        for (size_t i = first; i < first + count; i++)
            batches->is_attached[batch->cookies.items[i] >> KEPT_PROBE_SHIFT] = true;
        batches->attached += count;
    } else if (count > 1 && errno == EINVAL && !interrupt_has_come()) {
        attach_part(batches, batch, first, count / 2);
        attach_part(batches, batch, first + count / 2, count - count / 2);
    }
}

void function_attach_batches(struct kernel_run *run, enum probe_kind kind, bool *is_attached)
{
    /* Earlier kernels do not count the hits that they drop. */
    if (!run->bpf || run->session->bundle->needs & NEEDS_KERNEL_STACKS || !kernel_is_at_least("6.7"))
        return;
    struct batches batches = {.run = run};
    batches.is_attached = is_attached;
    gather(&batches, kind);
    vector_each(item, &batches.list) {
        struct batch *batch = *item;
        if (batch->addresses.count < SMALLEST_BATCH)
            continue;
        struct program_request request = {.type = BPF_PROG_TYPE_KPROBE,
                                          .attach_type = BPF_TRACE_KPROBE_MULTI};
        batch->program = bpf_run_handler(run->bpf, *batch->cookies.items >> KEPT_PROBE_SHIFT, "kprobe",
                                         request, &(struct problem){0});
        if (batch->program >= 0)
            attach_part(&batches, batch, 0, batch->addresses.count);
    }
    if (batches.attached && run->session->options->verbose)
        report_note("the %s of %zu functions: using kprobe_multi",
                    kind == PROBE_RETURN ? "returns" : "entries", batches.attached);
    arena_free(&batches.arena);
}
