/* Where bpf cannot hand uprobes on, a process's belong to its oldest thread, the *carrier*, and end with it.
 * So one that ends before the others is kept at its exit, until the next has them too. The others are held
 * meanwhile, or their hits would be handled twice. */
#include <sys/syscall.h>

#include "runtime/follow/state.h"

bool carriers_matter(const struct supervisor *supervisor)
{
    return supervisor->uprobes && !supervisor->hands_uprobes_on &&
           supervisor->bundle->program_runtime == RUNTIME_BPF;
}

bool carriers_keep(const struct supervisor *supervisor, struct task *task)
{
    struct registers registers;
    const struct thread *thread = &task->thread;
    task->is_ending_carrier = carriers_matter(supervisor) && !supervisor->is_finishing && thread->space &&
                              thread->space->threads.count > 1 && registers_get(thread->tid, &registers) &&
                              registers_call(&registers) == SYS_exit &&
                              process_live_thread(thread->pid) == thread->tid;
    return task->is_ending_carrier;
}

/* 0 if there is none. */
static pid_t find_heir(const struct supervisor *supervisor, pid_t pid)
{
    struct arena arena = {0};
    pid_list threads = tracee_threads(&arena, pid);
    pid_t heir = 0;
    vector_each(tid, &threads) {
        const struct task *task = task_find(supervisor, *tid);
        heir = !heir && task && task->thread.is_held && !task->is_ending_carrier ? *tid : heir;
    }
    arena_free(&arena);
    return heir;
}

static void hand_over(struct supervisor *supervisor, struct space *space, pid_t pid, pid_t carrier)
{
    pid_t heir = hold_space(supervisor, space) ? find_heir(supervisor, pid) : 0;
    if (heir) {
        supervisor->uprobes->forget_carrier(supervisor->uprobes->owner, pid);
        modules_give_uprobes(supervisor, &task_find(supervisor, heir)->thread, heir);
    }
    struct task *task = task_find(supervisor, carrier);
    if (task) {
        task->is_ending_carrier = false;
        hold_release(task);
    }
    for (int64_t end = clock_now() + SECOND; !tracee_is_ending(carrier) && clock_now() < end;)
        clock_sleep(50 * MICROSECOND);
    hold_end(supervisor);
}

void carriers_hand_over(struct supervisor *supervisor)
{
    for (size_t i = 0; carriers_matter(supervisor) && i < supervisor->tasks.count;) {
        const struct task *task = supervisor->tasks.items[i++];
        struct space *space = task->thread.space;
        if (!task->is_ending_carrier || !task->thread.is_held)
            continue;
        space->references++;
        hand_over(supervisor, space, task->thread.pid, task->thread.tid);
        space_release(space);
        i = 0;
    }
}
