// SPDX-License-Identifier: MIT
/* The module's device, its memory, and what handlers ask of the kernel. */
#include <generated/utsrelease.h>
#include <linux/cred.h>
#include <linux/delay.h>
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/pid_namespace.h>
#include <linux/sched.h>
#include <linux/sched/signal.h>
#include <linux/sched/task_stack.h>
#include <linux/slab.h>
#include <linux/timekeeping.h>
#include <linux/uaccess.h>
#include <linux/utsname.h>
#include <linux/vmalloc.h>

#include "module.h"
#include "stack.h"

char *tscript_region;
static char *contexts;
static struct pid_namespace *controller_namespace;
static DEFINE_MUTEX(controller_lock);

void *tscript_context(uint64_t worker_number)
{
    return contexts + worker_number * script_sizes.context;
}

static int64_t parent_pid(void)
{
    int64_t pid;

    rcu_read_lock();
    pid =
        pid_alive(current) ? task_tgid_nr_ns(rcu_dereference(current->real_parent), controller_namespace) : 0;
    rcu_read_unlock();
    return pid;
}

int64_t tscript_fact(uint64_t fact)
{
    bool is_first_namespace = controller_namespace == &init_pid_ns;

    switch (fact) {
    case TSCRIPT_PID:
        return is_first_namespace ? current->tgid : task_tgid_nr_ns(current, controller_namespace);
    case TSCRIPT_TID:
        return is_first_namespace ? current->pid : task_pid_nr_ns(current, controller_namespace);
    case TSCRIPT_PPID:
        return parent_pid();
    case TSCRIPT_UID:
        return __kuid_val(current_uid());
    case TSCRIPT_GID:
        return __kgid_val(current_gid());
    case TSCRIPT_EUID:
        return __kuid_val(current_euid());
    case TSCRIPT_EGID:
        return __kgid_val(current_egid());
    case TSCRIPT_CPU:
        return raw_smp_processor_id();
    case TSCRIPT_TASK:
        return (int64_t)current;
    case TSCRIPT_NAME:
        return (int64_t)current->comm;
    case TSCRIPT_USER_REGISTERS:
        return user_mode(task_pt_regs(current)) ? (int64_t)task_pt_regs(current) : 0;
    case TSCRIPT_ARGUMENTS_START:
        return current->mm ? current->mm->arg_start : 0;
    case TSCRIPT_ARGUMENTS_END:
        return current->mm ? current->mm->arg_end : 0;
    case TSCRIPT_STEADY_CLOCK:
        return ktime_get_mono_fast_ns(); /* these two take no lock, so they are safe in an NMI */
    default:
        return ktime_get_real_fast_ns();
    }
}

int64_t tscript_read(uint64_t is_kernel, uint64_t may_wait, void *into, uint64_t address, uint64_t size)
{
    const void __user *from = (const void __user *)address;
    unsigned long missing;

    if (is_kernel)
        return copy_from_kernel_nofault(into, (const void *)address, size) == 0;
    if (copy_from_user_nofault(into, from, size) == 0)
        return true;
    if (!may_wait)
        return false;
    /* The hit owns its worker by a claim and not by its CPU, so it may move meanwhile. */
    preempt_enable();
    missing = copy_from_user(into, from, size);
    preempt_disable();
    return missing == 0;
}

void tscript_nap(void)
{
    preempt_enable();
    usleep_range(100, 200);
    preempt_disable();
}

int64_t tscript_write(uint64_t address, const void *from, uint64_t size)
{
    return !in_interrupt() && !(current->flags & (PF_KTHREAD | PF_EXITING)) &&
           copy_to_user_nofault((void __user *)address, from, size) == 0;
}

/* With interrupts off, this CPU may hold the lock of the thread's signals. */
int64_t tscript_raise(uint64_t signal)
{
    return !in_interrupt() && !irqs_disabled() && !(current->flags & (PF_KTHREAD | PF_EXITING)) &&
           signal <= _NSIG && send_sig(signal, current, 1) == 0;
}

uint64_t tscript_stack(const void *registers, uint64_t *into, uint64_t most)
{
    struct pt_regs *regs = (struct pt_regs *)registers;
    uint64_t count = 0;

    if (regs && most)
        into[count++] = instruction_pointer(regs);
    return count + unwind_stack(regs, into + count, most - count);
}

static void free_memory(void)
{
    vfree(tscript_region);
    vfree(contexts);
    tscript_region = contexts = NULL;
}

static int device_open(struct inode *inode, struct file *file)
{
    int result = -EBUSY;

    if (!capable(CAP_SYS_MODULE))
        return -EPERM;
    mutex_lock(&controller_lock);
    if (!tscript_region) {
        tscript_region = vmalloc_user(script_sizes.region);
        contexts = vzalloc(array_size(nr_cpu_ids * script_sizes.contexts_per_cpu, script_sizes.context));
        result = tscript_region && contexts ? 0 : -ENOMEM;
        if (result)
            free_memory();
        else
            controller_namespace = get_pid_ns(task_active_pid_ns(current));
    }
    mutex_unlock(&controller_lock);
    return result;
}

/* The kernel calls this only once the last mapping is gone too. */
static int device_release(struct inode *inode, struct file *file)
{
    mutex_lock(&controller_lock);
    attach_remove_all();
    targets_forget();
    put_pid_ns(controller_namespace);
    free_memory();
    mutex_unlock(&controller_lock);
    return 0;
}

static int device_mmap(struct file *file, struct vm_area_struct *area)
{
    return remap_vmalloc_range(area, tscript_region, area->vm_pgoff);
}

static long change_for_controller(int (*change)(const struct tscript_attach *request),
                                  const void __user *argument)
{
    struct tscript_attach *request = memdup_user(argument, sizeof *request);
    int result;

    if (IS_ERR(request))
        return PTR_ERR(request);
    request->name[sizeof request->name - 1] = '\0';
    mutex_lock(&controller_lock);
    result = change(request);
    mutex_unlock(&controller_lock);
    kfree(request);
    return result;
}

static long perf_for_controller(const void __user *argument)
{
    struct tscript_perf request;
    int result;

    if (copy_from_user(&request, argument, sizeof request))
        return -EFAULT;
    mutex_lock(&controller_lock);
    result = perf_add(&request);
    mutex_unlock(&controller_lock);
    return result;
}

static long add_target_for_controller(const void __user *argument)
{
    struct tscript_target request;
    int result;

    if (copy_from_user(&request, argument, sizeof request))
        return -EFAULT;
    mutex_lock(&controller_lock);
    result = targets_add(&request);
    mutex_unlock(&controller_lock);
    return result;
}

static long detach_for_controller(uint64_t __user *missed)
{
    uint64_t count;

    mutex_lock(&controller_lock);
    count = attach_remove_all();
    mutex_unlock(&controller_lock);
    return put_user(count, missed);
}

static long read_for_controller(const void __user *argument)
{
    struct tscript_read request;
    char bytes[TSCRIPT_MAX_READ];

    if (copy_from_user(&request, argument, sizeof request))
        return -EFAULT;
    if (!request.size && request.address == TSCRIPT_OWN_TASK)
        return put_user((uint64_t)current, (uint64_t __user *)request.into);
    if (request.size > sizeof bytes || !tscript_read(true, false, bytes, request.address, request.size) ||
        copy_to_user((void __user *)request.into, bytes, request.size))
        return -EFAULT;
    return 0;
}

static long netfilter_for_controller(const void __user *argument)
{
    struct tscript_netfilter request;
    int result;

    if (copy_from_user(&request, argument, sizeof request))
        return -EFAULT;
    mutex_lock(&controller_lock);
    result = netfilter_add(&request);
    mutex_unlock(&controller_lock);
    return result;
}

/* Without preemption, as at a hit. */
static long call_for_controller(struct tscript_call __user *argument)
{
    struct tscript_call *call;
    uint64_t size;
    long result;

    if (get_user(size, &argument->size) || size < sizeof *call)
        return -EFAULT;
    call = vmemdup_user(argument, size);
    if (IS_ERR(call))
        return PTR_ERR(call);
    call->size = size;
    rcu_read_lock();
    preempt_disable();
    tscript_embedded(call);
    preempt_enable();
    rcu_read_unlock();
    result = copy_to_user(argument, call, size) ? -EFAULT : 0;
    kvfree(call);
    return result;
}

static long device_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
    switch (command) {
    case TSCRIPT_ATTACH:
        return change_for_controller(attach_add, (const void __user *)argument);
    case TSCRIPT_FORGET_FILE:
        return change_for_controller(attach_forget_file, (const void __user *)argument);
    case TSCRIPT_ATTACH_PERF:
        return perf_for_controller((const void __user *)argument);
    case TSCRIPT_ATTACH_NETFILTER:
        return netfilter_for_controller((const void __user *)argument);
    case TSCRIPT_CALL_C:
        return call_for_controller((struct tscript_call __user *)argument);
    case TSCRIPT_ADD_TARGET:
        return add_target_for_controller((const void __user *)argument);
    case TSCRIPT_DETACH_ALL:
        return detach_for_controller((uint64_t __user *)argument);
    case TSCRIPT_READ:
        return read_for_controller((const void __user *)argument);
    default:
        return -ENOTTY;
    }
}

static const struct file_operations operations = {
    .owner = THIS_MODULE,
    .open = device_open,
    .release = device_release,
    .mmap = device_mmap,
    .unlocked_ioctl = device_ioctl,
};

static struct miscdevice device = {
    .minor = MISC_DYNAMIC_MINOR, .name = KBUILD_MODNAME, .fops = &operations, .mode = 0600};

static int __init tscript_start(void)
{
    /* With symbol versions, the kernel itself would accept a module of another release. */
    if (strcmp(init_utsname()->release, UTS_RELEASE) != 0)
        return -ENOEXEC;
    return misc_register(&device);
}

static void __exit tscript_stop(void)
{
    misc_deregister(&device);
}

module_init(tscript_start);
module_exit(tscript_stop);
MODULE_DESCRIPTION("A compiled tscript script");
MODULE_LICENSE("Dual MIT/GPL");
