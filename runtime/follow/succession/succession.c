/* Passing the targets from one run to the next, its successor, with no hit missed or seen by both.
 *
 * A thread has only one tracer, and runs on as soon as that lets go. So the successor starts no supervisor,
 * but sends this one an offer: its bundle, its memory and a new channel. The supervisor then
 *
 *   1. holds every thread outside the probes, while those still work;
 *   2. undoes its work as at any end, but keeps the threads stopped where it would let them go;
 *   3. starts again for the successor, and attaches to the kept threads as it would to any. */
#include <stdlib.h>
#include <sys/socket.h>

#include "runtime/follow/state.h"
#include "runtime/follow/succession/offer.h"
#include "support/system/file.h"

#define LEAVING_PATIENCE (2 * SECOND)

/* A thread that was moved out of a trampoline could miss its hit, or have it twice. */
static bool is_in_probe(const struct thread *thread)
{
    struct registers registers;
    const struct space *space = thread->space;
    return thread_is_in_trampoline(thread) || (space->agent && registers_get(thread->tid, &registers) &&
                                               registers_pc(&registers) >= agent_stub(space) &&
                                               registers_pc(&registers) < agent_liveness(space));
}

static bool hold_outside_probes(struct supervisor *supervisor, const struct space *space)
{
    for (int64_t end = clock_now() + LEAVING_PATIENCE; hold_space(supervisor, space) && clock_now() < end;) {
        bool any = false;
        vector_each(task, &supervisor->tasks) {
            if ((*task)->thread.space == space && (*task)->thread.is_held && !(*task)->is_group_stopped &&
                is_in_probe(&(*task)->thread)) {
                hold_release(*task);
                any = true;
            }
        }
        if (!any)
            return true;
        hold_pause(supervisor, 100 * MICROSECOND);
    }
    return false;
}

static struct space *next_running_space(const struct supervisor *supervisor)
{
    vector_each(task, &supervisor->tasks) {
        const struct thread *thread = &(*task)->thread;
        if (thread->space && !thread->is_held && (*task)->state != TASK_ORPHAN &&
            !(thread->tid == thread->pid && tracee_is_zombie(thread->tid)))
            return thread->space;
    }
    return NULL;
}

static bool hold_all(struct supervisor *supervisor)
{
    bool ok = true;
    for (struct space *space; ok && (space = next_running_space(supervisor));) {
        space->references++;
        ok = hold_outside_probes(supervisor, space);
        space_release(space);
    }
    return ok;
}

void succession_take_offer(struct supervisor *supervisor)
{
    struct offer *offer = offer_receive(supervisor->options->succession->socket);
    if (!offer)
        return;
    if (hold_all(supervisor)) {
        supervisor->offer = offer;
        supervisor->is_dismissed = true;
        return;
    }
    hold_end(supervisor);
    offer_refuse(offer, "one of its threads did not stop; it may be waiting for a disk or a network");
}

bool succession_keep(struct supervisor *supervisor, const struct task *task)
{
    if (!supervisor->offer || !task->thread.is_held)
        return false;
    events_collect_stop(task->thread.tid);
    vector_push(NULL, &supervisor->kept_threads, task->thread.tid);
    if (!pid_list_has(&supervisor->kept_processes, task->thread.pid))
        vector_push(NULL, &supervisor->kept_processes, task->thread.pid);
    return true;
}

/* The request to stop is met before the thread is back in its program. */
bool succession_reclaim(struct supervisor *supervisor, pid_t tid)
{
    vector_each(kept, &supervisor->kept_threads) {
        if (*kept == tid) {
            *kept = 0;
            return tracee_request(PTRACE_INTERRUPT, tid, 0, 0) && tracee_request(PTRACE_CONT, tid, 0, 0);
        }
    }
    return false;
}

void succession_release_rest(struct supervisor *supervisor)
{
    vector_each(kept, &supervisor->kept_threads)
        if (*kept)
            tracee_request(PTRACE_DETACH, *kept, 0, 0);
    free(supervisor->kept_threads.items);
    supervisor->kept_threads = (pid_list){0};
}

/* The planner's thread and the keeper's cannot be ended, so what they may look at stays. */
static void end_run(struct supervisor *supervisor)
{
    int memory = supervisor->memory->descriptor;
    while (supervisor->tasks.count)
        task_remove(supervisor, vector_last(&supervisor->tasks));
    vector_each(plan, &supervisor->plans)
        plan_free(*plan);
    if (!supervisor->maps)
        shared_memory_unmap(supervisor->memory);
    file_close(&memory);
    file_close(&supervisor->channel);
}

static pid_t peer_of(int channel)
{
    struct ucred peer = {0};
    getsockopt(channel, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer.pid;
}

bool succession_begin(struct supervisor *supervisor)
{
    struct offer *offer = supervisor->offer;
    if (!offer || !supervisor->kept_processes.count)
        return false;
    end_run(supervisor);
    struct run_options *options = arena_copy(&offer->arena, supervisor->options, sizeof *options);
    options->processes = supervisor->kept_processes;
    /* The first is the run's target. */
    vector_each(pid, &options->processes) {
        if (*pid == *supervisor->options->processes.items) {
            *pid = *options->processes.items;
            *options->processes.items = *supervisor->options->processes.items;
        }
    }
    *supervisor = (struct supervisor){.bundle = &offer->bundle,
                                      .options = options,
                                      .memory = &offer->memory,
                                      .region = &offer->memory.region,
                                      .channel = offer->channel,
                                      .controller = peer_of(offer->channel),
                                      .launch.gate = -1,
                                      .kept_threads = supervisor->kept_threads};
    return true;
}
