/* Stopping every thread of an address space, so that code that may be running can be changed.
 *
 * A thread is held only in the stop that was asked for. That stop carries no signal that could be lost, and
 * lies outside any system call. */
#include <stdlib.h>
#include <sys/uio.h>

#include "runtime/follow/state.h"
#include "support/system/clock.h"

/* A thread that takes longer is asleep in the kernel, on a disk or a child of vfork. */
#define STOP_PATIENCE (3 * SECOND)
#define FIRST_PAUSE (100 * MICROSECOND)

enum {
    STACK_WORDS = 1 << 15, /* searched above a stack pointer */
    MOST_STACKS = 8
};

/* Returns whether all have stopped. With `asks`, asks the others to. */
static bool have_stopped(const struct supervisor *supervisor, bool asks)
{
    bool all = true;
    vector_each(item, &supervisor->tasks) {
        struct task *task = *item;
        if (task->space != supervisor->held || task->state == TASK_HELD || task->state == TASK_ORPHAN ||
            (task->tid == task->pid && tracee_is_zombie(task->tid)))
            continue;
        if (task->state == TASK_WAITING)
            hold_release(task);
        if (asks && !task->is_vforked)
            tracee_request(PTRACE_INTERRUPT, task->tid, 0, 0);
        all = false;
    }
    return all;
}

bool hold_space(struct supervisor *supervisor, const struct space *space)
{
    supervisor->is_holding = true;
    supervisor->held = space;
    int64_t start = clock_now();
    for (int64_t now = start, next_request = start; now < start + STOP_PATIENCE; now = clock_now()) {
        if (have_stopped(supervisor, now >= next_request))
            return true;
        /* A thread that was let go, to leave the agent, gets nowhere if it is asked again before it has a
         * CPU. */
        if (now >= next_request)
            next_request = now + FIRST_PAUSE + (now - start) / 2;
        clock_sleep(FIRST_PAUSE / 2);
        events_handle(supervisor);
    }
    return false;
}

void hold_pause(struct supervisor *supervisor, int64_t nanoseconds)
{
    supervisor->is_holding = false;
    for (int64_t end = clock_now() + nanoseconds; clock_now() < end;) {
        clock_sleep(FIRST_PAUSE / 2);
        events_handle(supervisor);
    }
}

void hold_release(struct task *task)
{
    /* The thread has left its group's stop. This makes it report that stop afresh. */
    if (task->is_group_stopped)
        tracee_request(PTRACE_INTERRUPT, task->tid, 0, 0);
    task->state = TASK_RUNNING;
    task->deadline = 0;
    tracee_request(PTRACE_CONT, task->tid, 0, 0);
}

void hold_end(struct supervisor *supervisor)
{
    supervisor->is_holding = false;
    vector_each(task, &supervisor->tasks)
        if ((*task)->state == TASK_HELD)
            hold_release(*task);
}

/* One in a system call is best, as it cannot be in a restartable sequence, which a detour would break. */
struct task *hold_choose(const struct supervisor *supervisor, const struct space *space)
{
    struct task *chosen = NULL;
    vector_each(task, &supervisor->tasks) {
        struct registers registers;
        if ((*task)->space != space || (*task)->state != TASK_HELD ||
            !registers_get((*task)->tid, &registers))
            continue;
        chosen = *task;
        if (registers_call(&registers) >= 0)
            break;
    }
    return chosen;
}

/* A signal frame on an alternate stack leads to the stack that it interrupted. */
static void move_frames(const struct task *task, uint64_t stack,
                        uint64_t (*move)(uint64_t address, void *data), void *data)
{
    uint64_t *words = memory_resize(NULL, STACK_WORDS * sizeof *words);
    for (int i = 0; i < MOST_STACKS && stack; i++) {
        uint64_t start = ROUND_UP(stack, sizeof *words);
        ssize_t size = process_vm_readv(task->tid, &(struct iovec){words, STACK_WORDS * sizeof *words}, 1,
                                        &(struct iovec){(void *)start, STACK_WORDS * sizeof *words}, 1, 0);
        stack = 0;
        size_t count = size < 0 ? 0 : (size_t)size / sizeof *words;
        struct signal_frame frame;
        for (size_t next = 0; signal_frame_find(words, count, &next, &frame);) {
            uint64_t moved = move(words[frame.pc_index], data);
            if (moved != words[frame.pc_index])
                tracee_write(task->space->memory, start + frame.pc_index * sizeof *words, &moved,
                             sizeof moved);
            if (!stack && frame.sp - start >= (uint64_t)size)
                stack = frame.sp;
        }
    }
    free(words);
}

void hold_move(const struct task *task, uint64_t (*move)(uint64_t address, void *data), void *data)
{
    struct registers registers;
    if (!registers_get(task->tid, &registers))
        return;
    uint64_t moved = move(registers_pc(&registers), data);
    if (moved != registers_pc(&registers)) {
        registers_set_pc(&registers, moved);
        registers_set(task->tid, &registers);
    }
    move_frames(task, registers_sp(&registers), move, data);
}
