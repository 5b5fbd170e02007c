/* Undoing it all, one address space at a time, so that no process waits for the others.
 *
 * With the liveness word clear, no new hit begins. Each thread is held once it is out of the agent, so that
 * no handler is left to fault with nobody there to repair it. Then the semaphores and the code are put back.
 * A process that was attached to, or that would keep the kernel's memory, also loses the agent, if no thread
 * can be seen ever to run in it again. */
#include "runtime/follow/state.h"
#include "support/system/clock.h"

/* How long threads may take to leave the trampolines, and how often a sleeping one is looked at. */
#define LEAVING_PATIENCE (2 * SECOND)
/* LeakSanitizer would take what the threads hold in registers for leaks, if it could no longer read them. */
#define CHECK_PATIENCE (10 * SECOND)
enum {
    SLEEPER_ROUNDS = 5
};

static const char UNSTOPPED[] = "a thread did not stop";
static const char UNRESTORED[] = "its code could not be written back";

struct leaving {
    const struct space *space;
    bool is_inside; /* an address was met that has no counterpart outside */
};

static uint64_t move_outward(uint64_t address, void *data)
{
    struct leaving *leaving = data;
    const struct space *space = leaving->space;
    if (address == space->gate.patch.address)
        return space->gate.restorer;
    vector_each(module, &space->modules) {
        const struct trampolines *trampolines = &(*module)->trampolines;
        uint64_t counterpart = counterpart_of(&trampolines->outward, address);
        if (counterpart)
            return counterpart;
        leaving->is_inside |= trampolines_contain(trampolines, address);
    }
    leaving->is_inside |= address >= agent_stub(space) && address < agent_liveness(space);
    return address;
}

/* The stop has interrupted a system call, to which the thread will go back. */
static bool is_asleep(const struct task *task)
{
    struct registers registers;
    return !registers_get(task->thread.tid, &registers) ||
           (registers_call(&registers) >= 0 && registers_call_result(&registers) < 0);
}

/* Which threads they are is not known. */
static bool has_hooks_running(const struct space *space)
{
    uint64_t count = 0;
    PROCESS_READ(space, hooks_running, &count);
    return count;
}

/* Lets the threads that are still inside run a little, until none is. Returns why that was not reached, or
 * NULL. */
static const char *bring_threads_out(struct supervisor *supervisor, const struct space *space)
{
    int64_t start = clock_now();
    for (int round = 0;; round++) {
        bool is_in_hook = has_hooks_running(space);
        bool any = false;
        bool any_awake = false;
        vector_each(task, &supervisor->tasks) {
            if ((*task)->thread.space != space || !(*task)->thread.is_held)
                continue;
            struct leaving leaving = {space, is_in_hook || moved_has_trap_pending(&(*task)->thread)};
            thread_move(&(*task)->thread, move_outward, &leaving);
            if (!leaving.is_inside)
                continue;
            any = true;
            any_awake |= !is_asleep(*task) && !(*task)->is_group_stopped;
            hold_release(*task);
        }
        if (!any)
            return NULL;
        hold_pause(supervisor, 100 * MICROSECOND + (clock_now() - start) / 4);
        if (!hold_space(supervisor, space))
            return UNSTOPPED;
        if (!any_awake && round >= SLEEPER_ROUNDS)
            return "a thread is asleep in a signal handler that interrupted a probe";
        if (clock_now() - start > LEAVING_PATIENCE)
            return "a thread did not leave a probe in time";
    }
}

/* A thread that has just seen a semaphore up is on its way to the code that an entry hook makes safe. */
static bool needs_hooks_a_while(const struct supervisor *supervisor, const struct space *space)
{
    bool any_awake = false;
    vector_each(task, &supervisor->tasks)
        any_awake |= (*task)->thread.space == space && !is_asleep(*task);
    vector_each(module, &space->modules)
        if (any_awake && (*module)->interpreter && adapter_has_yet_to_avert(space, *module))
            return true;
    return false;
}

static const char *remove_agent(const struct thread *held)
{
    vector_each(thread, &held->space->threads)
        borrowers_restore(*thread);
    return agent_remove(held) ? NULL : "it could not be made to unmap anything";
}

static void restore(struct supervisor *supervisor, struct space *space, bool all_held)
{
    const struct thread *held = space_choose_held(space);
    if (held) {
        modules_forget_unmapped(held);
        tracepoints_unlink(held);
    }
    vector_each(module, &space->modules)
        if ((*module)->has_semaphores_up)
            module_adjust_semaphores(space, *module, -1);
    if (needs_hooks_a_while(supervisor, space)) {
        hold_end(supervisor);
        hold_pause(supervisor, 20 * MILLISECOND);
        all_held = hold_space(supervisor, space);
    }
    bool is_restored = true;
    vector_each(module, &space->modules)
        is_restored &= module_restore(space, *module);
    const char *obstacle = is_restored ? bring_threads_out(supervisor, space) : UNRESTORED;
    if (!obstacle && all_held && !moved_remove_gate(space))
        obstacle = UNRESTORED;
    held = space_choose_held(space);
    if ((supervisor->options->command && !supervisor->memory->is_kernels) || !held)
        return;
    if (!obstacle && space->has_lent)
        obstacle = "another tracer has had one of its threads";
    if (!obstacle)
        obstacle = all_held ? remove_agent(held) : UNSTOPPED;
    if (obstacle && tracee_exists(held->tid))
        supervisor_say(supervisor, MESSAGE_WARNING,
                       "the agent stays mapped in process %d, switched off, because %s", held->pid, obstacle);
}

/* Threads that did not stop stay traced until the supervisor exits. */
static void leave(struct supervisor *supervisor, struct space *space)
{
    bool all_held = hold_space(supervisor, space);
    if (space && space->agent)
        restore(supervisor, space, all_held);
    for (size_t i = supervisor->tasks.count; i-- > 0;) {
        struct task *task = supervisor->tasks.items[i];
        if (task->thread.space != space)
            continue;
        events_report_trouble(supervisor, task);
        interruption_hand_over(&task->thread);
        bool is_kept = succession_keep(supervisor, task);
        if (!is_kept && !task->is_group_stopped)
            inject_before_release(task->thread.tid);
        if (is_kept || tracee_request(PTRACE_DETACH, task->thread.tid, 0, 0))
            task_remove(supervisor, task);
    }
    supervisor->is_holding = false;
}

static struct space *next_space(const struct supervisor *supervisor)
{
    vector_each(task, &supervisor->tasks)
        if ((*task)->thread.space && !(*task)->thread.space->is_left)
            return (*task)->thread.space;
    return NULL;
}

void detach_all(struct supervisor *supervisor)
{
    for (int64_t end = clock_now() + CHECK_PATIENCE; tracers_are_checking(supervisor) && clock_now() < end;)
        hold_pause(supervisor, MILLISECOND);
    STORE_RELEASE(*supervisor->memory->alive, UINT32_C(1) << AGENT_ENDED_BIT);
    supervisor->is_finishing = true;
    requests_end_waits(supervisor);
    waits_review(supervisor);
    for (struct space *space; (space = next_space(supervisor));) {
        space->references++;
        leave(supervisor, space);
        space->is_left = true;
        space_release(space);
    }
    leave(supervisor, NULL);
}
