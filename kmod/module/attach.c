// SPDX-License-Identifier: MIT
/* The ways in which the module hooks the kernel. Each ends in hit(). */
#include <linux/kallsyms.h>
#include <linux/kprobes.h>
#include <linux/module.h>
#include <linux/namei.h>
#include <linux/slab.h>
#include <linux/tracepoint.h>
#include <linux/uprobes.h>
#include <linux/version.h>

#include "module.h"

#define FUNCTION_ARGUMENTS 6
#define NEW_UPROBES (LINUX_VERSION_CODE >= KERNEL_VERSION(6, 12, 0))

struct hook {
    struct list_head link;
    struct tscript_attach request;
    struct module *owner; /* of a tracepoint */
    struct tracepoint *tracepoint;
    struct kretprobe probe; /* a kprobe uses only its `kp` */
    uint64_t address;       /* that it was asked for */
    struct uprobe_consumer consumer;
    struct uprobe *uprobe;
    struct path file;
    struct pid *process;
};

static LIST_HEAD(hooks);

static notrace void hit(const struct hook *hook, const uint64_t *operands, const struct pt_regs *regs)
{
    run_handler(&(struct tscript_hit){hook->request.handler, operands, regs, hook->address,
                                      hook->request.site, NULL,
                                      hook->request.way == TSCRIPT_KPROBE && !hook->request.offset});
}

/* ---- Tracepoints ---- */

/* A tracepoint passes as many of these as it has. The rest are whatever the registers and stack held. */
static notrace void on_tracepoint(void *hook, uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e,
                                  uint64_t f, uint64_t g, uint64_t h, uint64_t i, uint64_t j, uint64_t k,
                                  uint64_t l)
{
    const uint64_t operands[TSCRIPT_OPERANDS] = {a, b, c, d, e, f, g, h, i, j, k, l};

    hit(hook, operands, NULL);
}

static void match_tracepoint(struct tracepoint *tracepoint, void *data)
{
    struct hook *hook = data;

    if (strcmp(tracepoint->name, hook->request.name) == 0)
        hook->tracepoint = tracepoint;
}

struct module_search {
    struct notifier_block notifier;
    struct hook *hook;
};

static int search_module(struct notifier_block *notifier, unsigned long event, void *data)
{
    struct hook *hook = container_of(notifier, struct module_search, notifier)->hook;
    struct module *module = ((struct tp_module *)data)->mod;
    unsigned int i;

    if (event != MODULE_STATE_COMING || hook->tracepoint)
        return NOTIFY_DONE;
    for (i = 0; i < module->num_tracepoints; i++)
        match_tracepoint(tracepoint_ptr_deref(&module->tracepoints_ptrs[i]), hook);
    if (hook->tracepoint && try_module_get(module))
        hook->owner = module;
    else
        hook->tracepoint = NULL;
    return NOTIFY_DONE;
}

static int add_tracepoint(struct hook *hook)
{
    struct module_search search = {.notifier.notifier_call = search_module, .hook = hook};
    int result;

    for_each_kernel_tracepoint(match_tracepoint, hook);
    /* A new notifier is told of every module that is already loaded. */
    if (!hook->tracepoint && register_tracepoint_module_notifier(&search.notifier) == 0)
        unregister_tracepoint_module_notifier(&search.notifier);
    result = hook->tracepoint ? tracepoint_probe_register(hook->tracepoint, on_tracepoint, hook) : -ENOENT;
    if (result)
        module_put(hook->owner);
    return result;
}

static void remove_tracepoint(struct hook *hook)
{
    tracepoint_probe_unregister(hook->tracepoint, on_tracepoint, hook);
    module_put(hook->owner);
}

/* ---- Kernel functions ---- */

static void take_arguments(uint64_t *operands, struct pt_regs *regs)
{
    for (unsigned i = 0; i < TSCRIPT_OPERANDS; i++)
        operands[i] = i < FUNCTION_ARGUMENTS ? regs_get_kernel_argument(regs, i) : 0;
}

static int on_call(struct kprobe *kprobe, struct pt_regs *regs)
{
    uint64_t operands[TSCRIPT_OPERANDS];

    take_arguments(operands, regs);
    hit(container_of(kprobe, struct hook, probe.kp), operands, regs);
    return 0;
}

static int before_return(struct kretprobe_instance *call, struct pt_regs *regs)
{
    take_arguments((uint64_t *)call->data, regs);
    return 0;
}

static int on_return(struct kretprobe_instance *call, struct pt_regs *regs)
{
    struct kretprobe *probe = get_kretprobe(call);
    uint64_t *operands = (uint64_t *)call->data;

    operands[TSCRIPT_OPERANDS - 1] = regs_return_value(regs);
    if (probe)
        hit(container_of(probe, struct hook, probe), operands, regs);
    return 0;
}

/* With indirect branch tracking, the kernel moves a probe on a function's start past its ENDBR. Modules can
 * learn an offset only from a symbol's text. Hits are let in later, so none needs the address yet. */
static int note_address(struct hook *hook, int result)
{
    char text[KSYM_SYMBOL_LEN];
    const char *plus;

    if (result)
        return result;
    hook->address = (uint64_t)hook->probe.kp.addr;
    sprint_symbol(text, hook->address);
    plus = strchr(text, '+');
    if (plus && !hook->request.offset)
        hook->address -= simple_strtoul(plus + 1, NULL, 16);
    return 0;
}

static int add_kprobe(struct hook *hook)
{
    hook->probe.kp.symbol_name = hook->request.name;
    hook->probe.kp.offset = hook->request.offset;
    hook->probe.kp.pre_handler = on_call;
    return note_address(hook, register_kprobe(&hook->probe.kp));
}

static void remove_kprobe(struct hook *hook)
{
    unregister_kprobe(&hook->probe.kp);
}

static int add_kretprobe(struct hook *hook)
{
    hook->probe.kp.symbol_name = hook->request.name;
    hook->probe.kp.offset = hook->request.offset;
    hook->probe.entry_handler = before_return;
    hook->probe.handler = on_return;
    hook->probe.data_size = TSCRIPT_OPERANDS * sizeof(uint64_t);
    /* Calls that can be asleep at once */
    hook->probe.maxactive = max3(256U, 8 * num_possible_cpus(), (unsigned)hook->request.most_calls);
    return note_address(hook, register_kretprobe(&hook->probe));
}

static void remove_kretprobe(struct hook *hook)
{
    unregister_kretprobe(&hook->probe);
}

/* ---- Markers ---- */

static bool wants_memory(struct uprobe_consumer *consumer,
#if !NEW_UPROBES
                         enum uprobe_filter_ctx occasion,
#endif
                         struct mm_struct *memory)
{
    struct hook *hook = container_of(consumer, struct hook, consumer);
    struct task_struct *task;
    bool wanted;

    if (hook->request.pid == TSCRIPT_TARGETS)
        return targets_have_memory(memory);
    rcu_read_lock();
    task = pid_task(hook->process, PIDTYPE_PID);
    wanted = !hook->process || (task && task->mm == memory);
    rcu_read_unlock();
    return wanted;
}

static int on_marker(struct uprobe_consumer *consumer, struct pt_regs *regs
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 13, 0)
                     ,
                     __u64 *session
#endif
)
{
    struct hook *hook = container_of(consumer, struct hook, consumer);

    if (hook->request.pid == TSCRIPT_TARGETS ? targets_have_current()
                                             : !hook->process || hook->process == task_tgid(current))
        hit(hook, NULL, regs);
    return 0;
}

static int register_marker(struct hook *hook)
{
    struct inode *inode = d_real_inode(hook->file.dentry);

    hook->consumer.handler = on_marker;
    hook->consumer.filter = wants_memory;
#if NEW_UPROBES
    hook->uprobe =
        uprobe_register(inode, hook->request.offset, hook->request.semaphore_offset, &hook->consumer);
    return PTR_ERR_OR_ZERO(hook->uprobe);
#else
    return uprobe_register_refctr(inode, hook->request.offset, hook->request.semaphore_offset,
                                  &hook->consumer);
#endif
}

static int add_uprobe(struct hook *hook)
{
    int result = kern_path(hook->request.name, LOOKUP_FOLLOW, &hook->file);

    if (result)
        return result;
    hook->process = hook->request.pid < 0 ? NULL : find_get_pid(hook->request.pid);
    result = hook->request.pid >= 0 && !hook->process ? -ESRCH : register_marker(hook);
    if (result) {
        put_pid(hook->process);
        path_put(&hook->file);
    }
    return result;
}

static void remove_uprobe(struct hook *hook)
{
#if NEW_UPROBES
    uprobe_unregister_nosync(hook->uprobe, &hook->consumer);
    uprobe_unregister_sync();
#else
    uprobe_unregister(d_real_inode(hook->file.dentry), hook->request.offset, &hook->consumer);
#endif
    put_pid(hook->process);
    path_put(&hook->file);
}

static const struct {
    int (*add)(struct hook *hook);
    void (*remove)(struct hook *hook);
} WAYS[TSCRIPT_WAYS] = {
    [TSCRIPT_TRACEPOINT] = {add_tracepoint, remove_tracepoint},
    [TSCRIPT_KPROBE] = {add_kprobe, remove_kprobe},
    [TSCRIPT_KRETPROBE] = {add_kretprobe, remove_kretprobe},
    [TSCRIPT_UPROBE] = {add_uprobe, remove_uprobe},
};

/* Otherwise a target that keeps starting programs would fill the kernel's memory, and slow each hit. A
 * process gets its uprobes in a row, so it is enough to look when the next one's begin. */
static void remove_those_of_ended_processes(int64_t newest)
{
    static int64_t previous;
    struct hook *hook, *next;

    if (newest == previous)
        return;
    previous = newest;
    list_for_each_entry_safe(hook, next, &hooks, link) {
        if (!hook->process || pid_has_task(hook->process, PIDTYPE_PID))
            continue;
        remove_uprobe(hook);
        list_del(&hook->link);
        kfree(hook);
    }
}

int attach_add(const struct tscript_attach *request)
{
    struct hook *hook;
    int result;

    if (request->way >= TSCRIPT_WAYS || !WAYS[request->way].add ||
        (request->site != 0) != (request->way == TSCRIPT_UPROBE))
        return -EINVAL;
    if (request->way == TSCRIPT_UPROBE)
        remove_those_of_ended_processes(request->pid);
    hook = kzalloc(sizeof *hook, GFP_KERNEL);
    if (!hook)
        return -ENOMEM;
    hook->request = *request;
    result = WAYS[request->way].add(hook);
    if (result)
        kfree(hook);
    else
        list_add(&hook->link, &hooks);
    return result;
}

int attach_forget_file(const struct tscript_attach *request)
{
    struct hook *hook, *next;
    struct path file;
    int result = kern_path(request->name, LOOKUP_FOLLOW, &file);

    if (result)
        return result;
    list_for_each_entry_safe(hook, next, &hooks, link) {
        if (hook->request.way != TSCRIPT_UPROBE || d_inode(hook->file.dentry) != d_inode(file.dentry))
            continue;
        remove_uprobe(hook);
        list_del(&hook->link);
        kfree(hook);
    }
    path_put(&file);
    return 0;
}

uint64_t attach_remove_all(void)
{
    struct hook *hook, *next;
    uint64_t missed = 0;

    perf_remove_all();
    netfilter_remove_all();
    if (list_empty(&hooks))
        return 0;
    list_for_each_entry(hook, &hooks, link)
        WAYS[hook->request.way].remove(hook);
    tracepoint_synchronize_unregister();
    list_for_each_entry_safe(hook, next, &hooks, link) {
        missed += hook->probe.kp.nmissed + hook->probe.nmissed;
        list_del(&hook->link);
        kfree(hook);
    }
    return missed;
}
