/* Hearing the requests of abi/inprocess/agent.h, and seeing hits out that have a signal waiting for them.
 *
 * No thread can wake the supervisor without a system call, so it polls: often when something has just
 * happened, and seldom after a long quiet. A thread that has to wait is parked in a ptrace stop, so that it
 * leaves its CPU to whoever it is waiting for. */
#include <sched.h>
#include <time.h>

#include "runtime/follow/state.h"
#include "support/system/clock.h"

#define SHORTEST_POLL (50 * MICROSECOND)
#define LONGEST_POLL (4 * MILLISECOND)
#define IDS_LIFETIME (10 * MILLISECOND)
/* How long a thread waits for a lock whose owner is frozen, is at work, or is the controller under -x. */
#define STILL_OWNER_PATIENCE (50 * MILLISECOND)
#define BUSY_OWNER_PATIENCE (2 * SECOND)
#define CONTROLLER_PATIENCE (80 * MILLISECOND)
/* Threads that wait for a lock are woken one by one, or all but one would only spin again. */
#define WAKING_PERIOD (200 * MICROSECOND)
#define LONGEST_QUEUEING (20 * MILLISECOND)
#define OWNER_CHECK_PERIOD (5 * MILLISECOND)

enum {
    QUIET_PER_POLL = 128 /* so a request waits for at most this part of the quiet before it */
};

static const struct region *region_of(const struct supervisor *supervisor)
{
    return &supervisor->memory->region;
}

static void interrupt(const struct task *task)
{
    tracee_request(PTRACE_INTERRUPT, task->thread.tid, 0, 0);
}

void requests_expect(struct supervisor *supervisor)
{
    supervisor->requests.last_activity = clock_now();
    supervisor->requests.has_work = true;
}

static void answer(struct supervisor *supervisor, struct task *task, int64_t result)
{
    request_answer(&task->thread, &task->asking.request, result);
    task->asking = (struct asking){0};
    if (task->state == TASK_PARKED)
        hold_release(task);
    requests_expect(supervisor);
}

static int64_t controller_time(const struct supervisor *supervisor)
{
    clockid_t clock;
    struct timespec used;
    return clock_getcpuclockid(supervisor->controller, &clock) == 0 && clock_gettime(clock, &used) == 0
               ? used.tv_sec * SECOND + used.tv_nsec
               : 0;
}

static const struct task *task_of_worker(const struct supervisor *supervisor, offset_t worker)
{
    vector_each(task, &supervisor->tasks)
        if ((*task)->thread.worker == worker)
            return *task;
    return NULL;
}

/* An owner that has been stopped or frozen must not hold up the threads that have not. */
static bool is_worth_waiting(const struct supervisor *supervisor, struct asking *wait, int64_t now)
{
    if (now < wait->checked + OWNER_CHECK_PERIOD)
        return true;
    wait->checked = now;
    const struct region_header *header = region_of(supervisor)->header;
    const struct task *owner = task_of_worker(supervisor, wait->request.arguments[1]);
    char state = tracee_state(owner ? owner->thread.tid : supervisor->controller);
    /* Waiting for slow output is what --on-full=wait asks for. */
    if (owner ? owner->asking.request.kind == REQUEST_ROOM
              : LOAD_ACQUIRE(header->wait_when_full) && LOAD_ACQUIRE(header->output_stalled))
        wait->since = wait->owner_moved = now;
    if (owner ? state == 'R' || state == 't' : state != 'T' && state != 't')
        wait->owner_moved = now;
    if (!owner && !supervisor->options->command) {
        wait->controller_start =
            wait->controller_start ? wait->controller_start : controller_time(supervisor);
        if (controller_time(supervisor) - wait->controller_start > CONTROLLER_PATIENCE)
            return false;
    }
    return now - wait->owner_moved < STILL_OWNER_PATIENCE && now - wait->since < BUSY_OWNER_PATIENCE;
}

/* Returns whether it is over. */
static bool end_wait_if_due(struct supervisor *supervisor, struct task *task, int64_t now)
{
    int64_t result;
    if (task->asking.request.kind == REQUEST_FOLLOW) {
        if (callees_answer(supervisor, task, &result))
            answer(supervisor, task, result);
        return !task->asking.request.kind;
    }
    const struct region *region = region_of(supervisor);
    const uint64_t *arguments = task->asking.request.arguments;
    const struct worker *worker = region_place(region, task->thread.worker);
    bool is_lock = task->asking.request.kind == REQUEST_LOCK;
    bool has_changed = is_lock ? LOAD_ACQUIRE(*(uint64_t *)region_place(region, arguments[0])) != arguments[1]
                               : LOAD_ACQUIRE(worker->ring_tail) != arguments[0] ||
                                     LOAD_ACQUIRE(region->header->passes) != arguments[1];
    int64_t longest = supervisor->options->longest_wait;
    bool is_overdue = !has_changed && !is_lock && longest && now - task->asking.since >= longest;
    if (is_overdue)
        STORE_UNORDERED(region->header->wait_when_full, false);
    if (has_changed || is_overdue || (is_lock && !is_worth_waiting(supervisor, &task->asking, now)))
        answer(supervisor, task, has_changed);
    return !task->asking.request.kind;
}

static bool is_wait(const struct task *task)
{
    return task->asking.request.kind == REQUEST_LOCK || task->asking.request.kind == REQUEST_ROOM ||
           task->asking.request.kind == REQUEST_FOLLOW;
}

/* A reader with a CPU of its own soon frees room, and polling for that would take the CPU from it. So such a
 * wait is passed over until it rings again. */
static bool may_spin(const struct supervisor *supervisor, struct task *task,
                     const struct agent_request *request)
{
    int64_t longest = supervisor->options->longest_wait;
    cpu_set_t allowed;
    if (request->kind != REQUEST_ROOM || task->passed_over == request->serial ||
        (longest && longest < SECOND) || sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return false;
    task->passed_over = request->serial;
    return supervisor->tasks.count < (size_t)CPU_COUNT(&allowed);
}

/* Only the thread's private block is proof of a request: any target can write to the region. */
static void hear(struct supervisor *supervisor, struct task *task, int64_t now)
{
    struct thread *thread = &task->thread;
    struct agent_request request = request_read(thread);
    if (!request.kind || (task->asking.request.kind && request.serial == task->asking.request.serial) ||
        may_spin(supervisor, task, &request))
        return;
    task->asking = (struct asking){.request = request, .since = now, .owner_moved = now, .checked = now};
    requests_expect(supervisor);
    if (request.kind == REQUEST_IDS) {
        ids_give(thread, (uint32_t)request.arguments[0]);
        supervisor->requests.has_given_ids = true;
        answer(supervisor, task, true);
    } else if (request.kind == REQUEST_MOVE) {
        ids_note_mover(thread);
        vector_each(other, &supervisor->tasks)
            if ((*other)->thread.worker)
                ids_drop_if_unsure(&(*other)->thread);
        answer(supervisor, task, true);
    } else if (request.kind == REQUEST_TIME) {
        answer(supervisor, task, request_give_time(thread, request.arguments[0]));
    } else if (request.kind == REQUEST_CODE) {
        request_shun_slow_clock(thread);
        answer(supervisor, task, true);
    } else if (request.kind == REQUEST_CLOCK) {
        request_give_clock(thread);
        answer(supervisor, task, true);
    } else if (request.kind == REQUEST_RANGES) {
        answer(supervisor, task, request_list_ranges(thread, request.arguments[0]));
    } else if (request.kind == REQUEST_WRITE) {
        answer(supervisor, task,
               request_write(thread, request.arguments[0], request.arguments[1], request.arguments[2]));
    } else if (!is_wait(task) || !end_wait_if_due(supervisor, task, now)) {
        interrupt(task);
    }
}

bool requests_take_signal(struct task *task, int signal)
{
    const struct space *space = task->thread.space;
    uint32_t stage;
    if (signal != LOADER_SIGNAL || !space || !space->agent || !PROCESS_READ(space, loader_stage, &stage) ||
        stage != LOADER_SIGNALLING)
        return false;
    task->asking = (struct asking){.request = request_read(&task->thread), .since = clock_now()};
    return true;
}

bool requests_on_stop(struct supervisor *supervisor, struct task *task)
{
    struct agent_request *request = &task->asking.request;
    if (!request->kind)
        return false;
    struct agent_request current = request_read(&task->thread);
    /* A thread gives up a wait by itself when it sees what it was waiting for. */
    if (!current.kind || current.serial != request->serial) {
        task->asking = (struct asking){0};
        return false;
    }
    bool is_known = request->kind == REQUEST_MODULES || request->kind == REQUEST_USER ||
                    request->kind == REQUEST_MEMORY || request->kind == REQUEST_CPU ||
                    request->kind == REQUEST_PROVIDER || request->kind == REQUEST_FILTER || is_wait(task);
    if (supervisor->is_finishing || !is_known) {
        answer(supervisor, task, false);
    } else if (request->kind == REQUEST_MODULES) {
        if (request->arguments[0])
            tracers_expect(task);
        modules_refresh(supervisor, task);
        answer(supervisor, task, true);
    } else if (request->kind == REQUEST_PROVIDER) {
        tracepoints_note_provider(&task->thread, request->arguments[0], request->arguments[1]);
        tracepoints_link(&task->thread, supervisor->region);
        answer(supervisor, task, true);
    } else if (request->kind == REQUEST_USER) {
        users_change(&task->thread, (uid_t)request->arguments[0]);
        answer(supervisor, task, true);
    } else if (request->kind == REQUEST_CPU) {
        answer(supervisor, task, request_give_cpu(&task->thread));
    } else if (request->kind == REQUEST_MEMORY) {
        answer(supervisor, task, mapping_catch_up(&task->thread));
    } else if (request->kind == REQUEST_FILTER) {
        mapping_complete(&task->thread);
        request_shun_slow_clock(&task->thread);
        answer(supervisor, task, mapping_catch_up(&task->thread));
    } else if (!end_wait_if_due(supervisor, task, clock_now())) {
        task->state = TASK_PARKED;
    }
    return task->state == TASK_PARKED;
}

/* The thread that seeks its block cannot say which it is, and each is looked at when it stops. */
static void interrupt_seekers(const struct supervisor *supervisor)
{
    vector_each(task, &supervisor->tasks) {
        struct space *space = (*task)->thread.space;
        uint32_t seeks = false;
        if (!space || !space->agent || !PROCESS_READ(space, seeks_block, &seeks) || !seeks)
            continue;
        PROCESS_WRITE(space, seeks_block, false);
        vector_each(thread, &space->threads)
            if (tracee_state((*thread)->tid) == 'R')
                tracee_request(PTRACE_INTERRUPT, (*thread)->tid, 0, 0);
    }
}

static bool take_flag(uint32_t *flag)
{
    return LOAD_ACQUIRE(*flag) && COMPARE_AND_SWAP(*flag, true, false);
}

/* Returns whether the task needs another look. */
static bool look_at(struct supervisor *supervisor, struct task *task, bool has_rung, int64_t now)
{
    struct thread *thread = &task->thread;
    struct worker *worker = region_place(region_of(supervisor), thread->worker);
    if (has_rung && take_flag(&worker->wants_supervisor))
        hear(supervisor, task, now);
    bool wants_lock = task->asking.request.kind == REQUEST_LOCK;
    if (task->state == TASK_PARKED && wants_lock && now - task->asking.since < LONGEST_QUEUEING &&
        now - supervisor->requests.lock_waiter_woken < WAKING_PERIOD)
        return true;
    if (task->state == TASK_PARKED && end_wait_if_due(supervisor, task, now) && wants_lock)
        supervisor->requests.lock_waiter_woken = now;
    else if (task->state != TASK_PARKED &&
             (task->asking.request.kind || (thread->deferred && !thread_is_in_hit(thread))))
        interrupt(task);
    return task->asking.request.kind || thread->deferred;
}

int64_t requests_serve(struct supervisor *supervisor)
{
    struct requests *requests = &supervisor->requests;
    if (!supervisor->tasks.count || !supervisor->bundle->agent.code.size)
        return INT64_MAX;
    struct region_header *header = region_of(supervisor)->header;
    int64_t now = clock_now();
    uint32_t doorbell = LOAD_ACQUIRE(header->doorbell);
    bool has_rung = doorbell != requests->doorbell;
    bool are_ids_due = (requests->has_given_ids || supervisor->agents.movers.count) &&
                       now - requests->ids_refreshed >= IDS_LIFETIME;
    requests->doorbell = doorbell;
    if (has_rung && take_flag(&header->seeks_block))
        interrupt_seekers(supervisor);
    if (are_ids_due)
        ids_review_movers(&supervisor->agents);
    if (has_rung || are_ids_due || requests->has_work) {
        requests->has_work = false;
        requests->ids_refreshed = are_ids_due ? now : requests->ids_refreshed;
        vector_each(task, &supervisor->tasks) {
            if ((*task)->thread.worker && are_ids_due)
                ids_refresh(&(*task)->thread);
            if ((*task)->thread.worker && look_at(supervisor, *task, has_rung, now))
                requests->has_work = true;
        }
    }
    int64_t poll = (now - requests->last_activity) / QUIET_PER_POLL;
    return poll < SHORTEST_POLL ? SHORTEST_POLL : poll < LONGEST_POLL ? poll : LONGEST_POLL;
}

void requests_note_exit(struct supervisor *supervisor, const struct task *leaving)
{
    if (!supervisor->requests.has_given_ids || leaving->thread.tid != leaving->thread.pid)
        return;
    vector_each(task, &supervisor->tasks)
        if ((*task)->thread.worker)
            ids_note_exit(&(*task)->thread, leaving->thread.pid);
}

void requests_end_waits(struct supervisor *supervisor)
{
    vector_each(task, &supervisor->tasks)
        if ((*task)->state == TASK_PARKED)
            answer(supervisor, *task, false);
}
