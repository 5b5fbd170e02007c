// SPDX-License-Identifier: MIT
/* Performance events: those that run a handler, and counters that handlers read. */
#include <linux/cpu.h>
#include <linux/perf_event.h>
#include <linux/sched/task.h>
#include <linux/slab.h>

#include "module.h"

struct opened {
    struct list_head link;
    struct perf_event *event;
};

static LIST_HEAD(events);
static DEFINE_PER_CPU(struct perf_event *, counters[TSCRIPT_COUNTERS]);

/* An event's context is its handler's number, which the events of new threads inherit. */
static void on_overflow(struct perf_event *event, struct perf_sample_data *data, struct pt_regs *regs)
{
    bool has_record = event->attr.type == PERF_TYPE_TRACEPOINT && data->raw;
    const uint64_t operands[TSCRIPT_OPERANDS] = {has_record ? (uint64_t)data->raw->frag.data : 0};

    run_handler(&(struct tscript_hit){.handler = (uint64_t)event->overflow_handler_context,
                                      .operands = operands,
                                      .registers = regs,
                                      .address = instruction_pointer(regs)});
}

int64_t tscript_read_counter(uint64_t counter, uint64_t *into)
{
    struct perf_event *event = this_cpu_read(counters[counter % TSCRIPT_COUNTERS]);
    unsigned long flags;

    if (!event)
        return false;
    local_irq_save(flags);
    if (READ_ONCE(event->oncpu) == raw_smp_processor_id())
        event->pmu->read(event);
    *into = local64_read(&event->count);
    local_irq_restore(flags);
    return true;
}

static int open_event(const struct tscript_perf *request, int cpu, struct task_struct *task)
{
    struct perf_event_attr attributes = {
        .type = request->type,
        .size = sizeof attributes,
        .config = request->config,
        .sample_period = request->period,
        .sample_type = request->type == PERF_TYPE_TRACEPOINT ? PERF_SAMPLE_RAW | PERF_SAMPLE_PERIOD : 0,
        .freq = request->is_frequency != 0,
        .inherit = task != NULL,
        .bp_type = request->breakpoint_type,
        .bp_addr = request->breakpoint_address,
        .bp_len = request->breakpoint_length};
    struct opened *opened = kzalloc(sizeof *opened, GFP_KERNEL);
    struct perf_event *event;

    if (!opened)
        return -ENOMEM;
    event = perf_event_create_kernel_counter(&attributes, cpu, task, on_overflow, (void *)request->handler);
    if (IS_ERR(event)) {
        kfree(opened);
        return PTR_ERR(event);
    }
    opened->event = event;
    list_add(&opened->link, &events);
    if (request->counter && !task)
        per_cpu(counters[request->counter - 1], cpu) = event;
    return 0;
}

static int open_for_thread(const struct tscript_perf *request)
{
    struct pid *pid = find_get_pid(request->pid);
    struct task_struct *task = get_pid_task(pid, PIDTYPE_PID);
    int result = task ? open_event(request, -1, task) : -ESRCH;

    if (task)
        put_task_struct(task);
    put_pid(pid);
    return result;
}

int perf_add(const struct tscript_perf *request)
{
    unsigned int cpu;
    int result = 0;

    if (request->counter > TSCRIPT_COUNTERS)
        return -EINVAL;
    if (request->pid >= 0)
        return open_for_thread(request);
    for_each_online_cpu(cpu)
        result = result ?: open_event(request, cpu, NULL);
    return result;
}

void perf_remove_all(void)
{
    struct opened *opened, *next;
    unsigned int cpu;

    if (list_empty(&events))
        return;
    for_each_possible_cpu(cpu)
        memset(per_cpu(counters, cpu), 0, sizeof counters);
    /* Handlers run with preemption off, so none is left that has seen a counter. */
    synchronize_rcu();
    list_for_each_entry_safe(opened, next, &events, link) {
        perf_event_release_kernel(opened->event);
        list_del(&opened->link);
        kfree(opened);
    }
}
