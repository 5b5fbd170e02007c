#include "trace/lttng_names.h"

#include "arch/arch.h"
#include <fnmatch.h>
#include <linux/perf_event.h>
#include <string.h>

#define INT(name) {name, FIELD_SIGNED, 4, false, NULL}
#define UNSIGNED(name) {name, FIELD_UNSIGNED, 4, false, NULL}
#define WIDE(name) {name, FIELD_UNSIGNED, 8, false, NULL}
#define ADDRESS(name) {name, FIELD_UNSIGNED, 8, true, NULL}
#define TEXT(name) {name, FIELD_STRING, 0, false, NULL}

#define PLAIN(kind, name, place) {kind(name), place, 0, NULL}
#define FORMULA(kind, name, formula) {kind(name), NULL, 0, formula}
/* The kernel's numbers are those of the first pid namespace, and the functions give tscript's own. */
#define TID(name, task) {INT(name), task "->pid", 0, "task_tid(" task ")"}
#define PID(name, task) {INT(name), task "->tgid", 0, "task_pid(" task ")"}
#define COMM(name, task) PLAIN(TEXT, name, task "->comm")
#define TASK(prefix, task)                              \
    COMM(prefix "comm", task), TID(prefix "tid", task), \
    {                                                   \
        INT(prefix "prio"), task "->prio", -100, NULL   \
    }
#define CPU_OF(name, task) PLAIN(INT, name, task "->thread_info->cpu")

#define WAKING(name) {name, {TASK("", "$p"), CPU_OF("target_cpu", "$p")}, {"$p"}}
#define OF_TASK(name) {name, {TASK("", "$p")}, {"$p"}}
#define SOFTIRQ(name)                              \
    {                                              \
        name, {PLAIN(UNSIGNED, "vec", "$vec_nr")}, \
        {                                          \
            NULL                                   \
        }                                          \
    }
#define PACKET(name)                                                                 \
    {                                                                                \
        name,                                                                        \
            {PLAIN(ADDRESS, "skbaddr", "$skb"), PLAIN(UNSIGNED, "len", "$skb->len"), \
             PLAIN(TEXT, "name", "$skb->dev->name")},                                \
        {                                                                            \
            NULL                                                                     \
        }                                                                            \
    }
#define DISK                                                                                              \
    FORMULA(UNSIGNED, "dev", "$rq->q->disk ? $rq->q->disk->major << 20 | $rq->q->disk->first_minor : 0"), \
        PLAIN(WIDE, "sector", "$rq->__sector")
#define REQUEST(name)                                                      \
    {                                                                      \
        name,                                                              \
            {DISK, FORMULA(UNSIGNED, "nr_sector", "$rq->__data_len >> 9"), \
             PLAIN(UNSIGNED, "bytes", "$rq->__data_len")},                 \
        {                                                                  \
            NULL                                                           \
        }                                                                  \
    }

static const struct tracepoint TRACEPOINTS[] = {
    /* The state is as ftrace reports it: 256 if preempted, and 128 for a kernel thread with nothing to do. */
    {"sched_switch",
     {TASK("prev_", "$prev"),
      FORMULA(
          WIDE, "prev_state",
          "$preempt ? 256 : ($prev_state & 0x402) == 0x402 ? 128 : ($prev_state | $prev->exit_state) & 127"),
      TASK("next_", "$next")},
     {"$prev", "$next"}},
    WAKING("sched_waking"),
    WAKING("sched_wakeup"),
    WAKING("sched_wakeup_new"),
    OF_TASK("sched_process_exit"),
    OF_TASK("sched_process_free"),
    OF_TASK("sched_wait_task"),
    {"sched_migrate_task",
     {TASK("", "$p"), CPU_OF("orig_cpu", "$p"), PLAIN(INT, "dest_cpu", "$dest_cpu")},
     {"$p"}},
    {"sched_process_fork",
     {COMM("parent_comm", "$parent"), TID("parent_tid", "$parent"), PID("parent_pid", "$parent"),
      COMM("child_comm", "$child"), TID("child_tid", "$child"), PID("child_pid", "$child")},
     {NULL}},
    {"sched_process_exec",
     {PLAIN(TEXT, "filename", "$bprm->filename"), TID("tid", "$p"), PLAIN(INT, "old_tid", "$old_pid")},
     {NULL}},
    {"sched_stat_runtime",
     {COMM("comm", "$tsk"), TID("tid", "$tsk"), PLAIN(WIDE, "runtime", "$runtime")},
     {"$tsk"}},
    {"signal_generate",
     {PLAIN(INT, "sig", "$sig"), COMM("comm", "$task"), TID("pid", "$task"), PLAIN(INT, "group", "$group"),
      PLAIN(INT, "result", "$result")},
     {"task_current()", "$task"}},
    {"irq_handler_entry", {PLAIN(INT, "irq", "$irq"), PLAIN(TEXT, "name", "$action->name")}, {NULL}},
    {"irq_handler_exit", {PLAIN(INT, "irq", "$irq"), PLAIN(INT, "ret", "$ret")}, {NULL}},
    SOFTIRQ("softirq_raise"),
    SOFTIRQ("softirq_entry"),
    SOFTIRQ("softirq_exit"),
    {"cpu_frequency", {PLAIN(UNSIGNED, "state", "$frequency"), PLAIN(UNSIGNED, "cpu_id", "$cpu_id")}, {NULL}},
    PACKET("net_dev_queue"),
    PACKET("netif_receive_skb"),
    PACKET("netif_rx"),
    REQUEST("block_rq_insert"),
    REQUEST("block_rq_issue"),
    {"block_rq_complete",
     {DISK, FORMULA(UNSIGNED, "nr_sector", "$nr_bytes >> 9"), PLAIN(INT, "error", "$error")},
     {NULL}},
};

/* LTTng puts the name of the system before these. */
static const struct event_prefix PREFIXES[] = {
    {"softirq_*", "irq_"},  {"hrtimer_*", "timer_"},
    {"itimer_*", "timer_"}, {"kmalloc*", "kmem_"},
    {"kfree", "kmem_"},     {"mm_page_*", "kmem_"},
    {"cpu_idle", "power_"}, {"cpu_frequency", "power_"},
    {"console", "printk_"}, {0},
};

/* The kernel's name, and then LTTng's. */
typedef const char *const renaming[2];

static renaming EVENTS[] = {{"kfree_skb", "skb_kfree"},
                            {"consume_skb", "skb_consume"},
                            {"netif_receive_skb", "net_if_receive_skb"},
                            {"netif_rx", "net_if_rx"},
                            {NULL, NULL}};
static renaming CALLS[] = {{"stat", "newstat"},   {"fstat", "newfstat"}, {"lstat", "newlstat"},
                           {"uname", "newuname"}, {"umount2", "umount"}, {"sendfile", "sendfile64"},
                           {"_sysctl", "sysctl"}, {NULL, NULL}};

static const char *translate(const renaming *table, const char *name, int into)
{
    while ((*table)[0] && strcmp((*table)[!into], name) != 0)
        table++;
    return (*table)[0] ? (*table)[into] : name;
}

const struct tracepoint *lttng_tracepoint(const char *kernel_name)
{
    for (size_t i = 0; i < COUNT_OF(TRACEPOINTS); i++)
        if (strcmp(TRACEPOINTS[i].name, kernel_name) == 0)
            return &TRACEPOINTS[i];
    return NULL;
}

/* The first row that the name fits, which is LTTng's name if it `has_prefix`, and otherwise the kernel's. */
static const struct event_prefix *search_prefixes(const struct event_prefix *row, const char *name,
                                                  bool has_prefix)
{
    for (; row->glob; row++) {
        size_t length = has_prefix ? strlen(row->prefix) : 0;
        if (strncmp(name, row->prefix, length) == 0 && fnmatch(row->glob, name + length, 0) == 0)
            return row;
    }
    return NULL;
}

/* A trace may come from any machine. */
static const struct event_prefix *find_prefix(const char *name, bool has_prefix)
{
    const struct event_prefix *row = search_prefixes(PREFIXES, name, has_prefix);
    for (const struct arch *const *arch = ARCHES; *arch && !row; arch++)
        row = search_prefixes((*arch)->event_prefixes, name, has_prefix);
    return row;
}

const char *lttng_event_name(struct arena *arena, const char *kernel_name)
{
    const struct event_prefix *row = find_prefix(kernel_name, false);
    return row ? arena_printf(arena, "%s%s", row->prefix, kernel_name) : translate(EVENTS, kernel_name, 1);
}

const char *lttng_kernel_name(const char *event_name)
{
    const struct event_prefix *row = find_prefix(event_name, true);
    return row ? event_name + strlen(row->prefix) : translate(EVENTS, event_name, 0);
}

const char *lttng_call_name(const char *linux_name)
{
    return translate(CALLS, linux_name, 1);
}

const char *lttng_linux_call_name(const char *lttng_name)
{
    return translate(CALLS, lttng_name, 0);
}

const char *lttng_call_of(const struct event_source *source, const struct event_type *type, bool *is_exit)
{
    /* Entries and exits in turn. The last two are from before LTTng 2.6. */
    static const char *const STARTS[] = {"syscall_entry_", "syscall_exit_", "sys_", "exit_syscall"};
    for (size_t i = 0; i < COUNT_OF(STARTS) && type->domain == DOMAIN_KERNEL; i++) {
        *is_exit = i % 2;
        if (strncmp(type->name, STARTS[i], strlen(STARTS[i])) == 0 &&
            (i < 2 || events_find_type(source, "exit_syscall")))
            return type->name + strlen(STARTS[i]);
    }
    return NULL;
}

static bool find_word(const char *const *words, size_t count, const char *name, uint64_t *index)
{
    for (*index = 0; *index < count; ++*index)
        if (fnmatch(words[*index], name, FNM_EXTMATCH) == 0)
            return true;
    return false;
}

/* Each list is in the order of its enum in <linux/perf_event.h>. */
bool lttng_counter(const char *context, uint32_t *type, uint64_t *config)
{
    static const char *const HARDWARE[] = {"?(cpu-)cycles",
                                           "instructions",
                                           "cache-references",
                                           "cache-misses",
                                           "@(branch-instructions|branches)",
                                           "branch-misses",
                                           "bus-cycles",
                                           "@(stalled|idle)-cycles-frontend",
                                           "@(stalled|idle)-cycles-backend",
                                           "ref-cycles"};
    static const char *const SOFTWARE[] = {"cpu-clock",
                                           "task-clock",
                                           "@(page-fault|page-faults|faults)",
                                           "@(context-switches|cs)",
                                           "?(cpu-)migrations",
                                           "minor-faults",
                                           "major-faults",
                                           "alignment-faults",
                                           "emulation-faults"};
    static const char *const CACHES[] = {"L1-dcache-*", "L1-icache-*", "LLC-*", "dTLB-*",
                                         "iTLB-*",      "branch-*",    "node-*"};
    static const char *const OUTCOMES[] = {"*-loads",        "*-load-misses", "*-stores",
                                           "*-store-misses", "*-prefetches",  "*-prefetch-misses"};
    if (fnmatch("perf:?(cpu:|thread:)+([!:])", context, FNM_EXTMATCH) != 0)
        return false;
    const char *name = strrchr(context, ':') + 1;
    *type = PERF_TYPE_HARDWARE;
    if (find_word(HARDWARE, COUNT_OF(HARDWARE), name, config))
        return true;
    *type = PERF_TYPE_SOFTWARE;
    if (find_word(SOFTWARE, COUNT_OF(SOFTWARE), name, config))
        return true;
    *type = PERF_TYPE_HW_CACHE;
    uint64_t outcome;
    if (!find_word(CACHES, COUNT_OF(CACHES), name, config) ||
        !find_word(OUTCOMES, COUNT_OF(OUTCOMES), name, &outcome))
        return false;
    *config |= outcome / 2 << 8 | outcome % 2 << 16;
    return true;
}
