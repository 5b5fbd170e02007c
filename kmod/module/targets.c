// SPDX-License-Identifier: MIT
/* The processes that get a run's uprobes: those that the loader names, and all that they start. There is a
 * bit for each process id. */
#include <linux/bitops.h>
#include <linux/sched/signal.h>
#include <linux/threads.h>
#include <linux/tracepoint.h>
#include <linux/vmalloc.h>

#include "module.h"

static unsigned long *members;
static pid_t command; /* which counts from its exec on */
static struct tracepoint *forks;

/* The child has not run yet. A stranger's child may have the id of a member that has ended. */
static notrace void on_fork(void *unused, struct task_struct *parent, struct task_struct *child)
{
    if (!thread_group_leader(child))
        return;
    assign_bit(child->tgid, members, test_bit(parent->tgid, members));
    cmpxchg(&command, child->tgid, 0);
}

static void match_forks(struct tracepoint *tracepoint, void *unused)
{
    if (strcmp(tracepoint->name, "sched_process_fork") == 0)
        forks = tracepoint;
}

static int follow_forks(void)
{
    int result;

    for_each_kernel_tracepoint(match_forks, NULL);
    if (!forks)
        return -ENOENT;
    members = vzalloc(PID_MAX_LIMIT / BITS_PER_BYTE);
    result = members ? tracepoint_probe_register(forks, on_fork, NULL) : -ENOMEM;
    if (result) {
        vfree(members);
        members = NULL;
    }
    return result;
}

int targets_add(const struct tscript_target *request)
{
    int result = members ? 0 : follow_forks();
    struct task_struct *task;

    if (result)
        return result;
    rcu_read_lock();
    task = pid_task(find_vpid(request->thread), PIDTYPE_PID);
    if (task && request->from_exec)
        command = task->tgid;
    if (task)
        assign_bit(task->tgid, members, !request->leaves);
    rcu_read_unlock();
    return task ? 0 : -ESRCH;
}

bool targets_have_current(void)
{
    if (current->tgid == command && current->group_leader->flags & PF_FORKNOEXEC)
        return false;
    return members && test_bit(current->tgid, members);
}

bool targets_have_memory(const struct mm_struct *memory)
{
    struct task_struct *process, *thread;
    bool found = false;

    if (!members || (current->mm == memory && targets_have_current()))
        return members;
    rcu_read_lock();
    for_each_process(process)
    {
        if (!test_bit(process->tgid, members))
            continue;
        for_each_thread(process, thread) found |= thread->mm == memory;
    }
    rcu_read_unlock();
    return found;
}

void targets_forget(void)
{
    if (!members)
        return;
    tracepoint_probe_unregister(forks, on_fork, NULL);
    tracepoint_synchronize_unregister();
    vfree(members);
    members = NULL;
}
