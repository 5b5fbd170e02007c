/* Each event closes a stretch of time on its CPU, and a step of that CPU's counters. Both go to the thread
 * that the event came in. The end of an interval closes a stretch on every CPU. */
#include "tools/top/model.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "support/report.h"
#include "support/system/clock.h"
#include "tools/top/files.h"
#include "trace/threads.h"

/* The most that a thread is given of a stretch in which it may have left the CPU unseen. */
#define DOUBTFUL_TIME (10 * MILLISECOND)

enum {
    EVENTS_PER_UPDATE = 4096,
    LONGEST_GAP = 100, /* more empty intervals than this become one */
    SWEEP_SLACK = 256,
    QUIET_INTERVALS = 30, /* without a kernel's events, a thread is shown for so many after its last event */
    /* The values of prev_state for a thread's last switch. Some kernels use the second for other purposes
     * too. */
    STATE_EXITED = 16 | 32,
    STATE_DEAD = 64,
};

enum action {
    PASSES,
    SWITCHES,
    FORKS,
    EXECS,
    EXITS,
    ENDS,
    CALLS,
    /* The state dump is made by the tracer, so it says nothing of the CPU that it came on. */
    DUMPS,
    DUMPS_ANEW,
    DUMPS_THREAD,
    DUMPS_FILE,
};

enum {
    ROLE_FIELDS = 4
};

static const struct {
    const char *events;
    enum action action;
    const char *fields[ROLE_FIELDS];
} ROLES[] = {
    {"@(sched_switch|thread_scheduling)", SWITCHES, {"prev_state"}},
    {"sched_process_fork", FORKS, {"child_tid", "parent_tid"}},
    {"sched_process_exec", EXECS, {"tid", "old_tid"}},
    {"sched_process_exit", EXITS, {"tid"}},
    {"@(sched_process_free|thread_end)", ENDS, {"tid"}},
    {"lttng_statedump_start", DUMPS_ANEW, {NULL}},
    {"@(lttng_statedump_process_state|thread_create)", DUMPS_THREAD, {"tid"}},
    {"lttng_statedump_file_descriptor", DUMPS_FILE, {"pid", "fd", "filename", "flags"}},
    {"lttng_statedump_*", DUMPS, {NULL}},
    {"*", PASSES, {NULL}},
};

struct counter_field {
    size_t counter;
    int field;
};

struct role {
    enum action action;
    int fields[ROLE_FIELDS];
    struct call_shape call;
    VECTOR(struct counter_field) counters;
};

struct process {
    struct file_table files;
    size_t task_count;
};

/* A thread that is shown. It is the `data` of its struct thread. */
struct task {
    struct thread *thread;
    struct actor *actor;
    struct process *process;
    struct cpu *cpu; /* that it is running on, or NULL */
    struct pending_call call;
    bool is_exiting;
    size_t last_heard; /* the interval of its last event as a program */
};

struct cpu {
    bool is_known;     /* who is running */
    struct task *task; /* NULL while it is idle, or runs a thread that is not shown */
    int64_t since;
    uint32_t counters_read; /* a bit for each */
    uint64_t counters[MAX_TOP_COUNTERS];
};

struct model {
    struct sink sink;
    struct arena arena;
    const struct event_source *source;
    struct timing timing;
    struct history *history;
    struct display *display;
    struct threads threads;
    size_t threads_kept; /* by the last sweep */
    struct number_map processes;
    VECTOR(struct role *) roles; /* by the number of the type */
    VECTOR(struct cpu *) cpus;
    size_t types_seen;
    bool has_warned; /* of events that name no thread */
    bool has_started, is_early, has_dump, has_switches, goes_on;
    int64_t time, due, stop;
    int64_t dumped_pid;
    uint64_t event_count;
};

/* ---- Types of event ---- */

static void add_counter(struct model *model, struct role *role, const char *context, int field)
{
    text_list *names = &model->history->counters;
    const char *start =
        context + strlen(strncmp(context, "perf_cpu_", strlen("perf_cpu_")) == 0 ? "perf_cpu_" : "perf_");
    char *name = arena_text(&model->arena, start, strlen(start));
    for (char *next = name; *next; next++)
        *next = isalnum((unsigned char)*next) ? *next : '-';
    size_t number = 0;
    while (number < names->count && strcmp(names->items[number], name) != 0)
        number++;
    if (number == MAX_TOP_COUNTERS)
        return;
    if (number == names->count)
        vector_push(NULL, names, arena_text(NULL, name, strlen(name)));
    vector_push(&model->arena, &role->counters, (struct counter_field){number, field});
}

static const struct role *role_of(struct model *model, const struct event_type *type)
{
    vector_reach(&model->arena, &model->roles, type->number);
    struct role *role = model->roles.items[type->number];
    if (role)
        return role;
    role = model->roles.items[type->number] = arena_new(&model->arena, struct role);
    size_t row = 0;
    while (row + 1 < COUNT_OF(ROLES) && fnmatch(ROLES[row].events, type->name, FNM_EXTMATCH) != 0)
        row++;
    role->action = call_shape_of(model->source, type, &role->call) ? CALLS : ROLES[row].action;
    for (size_t i = 0; i < ROLE_FIELDS; i++)
        role->fields[i] = event_type_field(type, ROLES[row].fields[i]);
    for (size_t i = 0; i < type->context_count; i++)
        if (fnmatch("perf_!(thread_*)", type->fields.items[i].name, FNM_EXTMATCH) == 0)
            add_counter(model, role, type->fields.items[i].name, (int)i);
    return role;
}

/* ---- Threads and processes ---- */

static struct process *join_process(struct model *model, int64_t pid)
{
    struct process *process = number_map_obtain(NULL, &model->processes, (uint64_t)pid, sizeof *process);
    if (!process->task_count++)
        process->files = (struct file_table){.history = model->history, .pid = pid};
    return process;
}

static void leave_process(struct model *model, struct process *process)
{
    if (--process->task_count)
        return;
    files_close_all(&process->files);
    number_map_remove(&model->processes, (uint64_t)process->files.pid);
    free(process);
}

static struct identity identity_of(const struct thread *thread)
{
    return (struct identity){ACTOR_THREAD, thread->pid, thread->ppid, thread->tid, thread->name};
}

static struct task *add_task(struct model *model, struct thread *thread, bool is_born)
{
    struct task *task = thread->data = arena_new(NULL, struct task);
    task->thread = thread;
    task->actor = history_add(model->history, identity_of(thread), is_born);
    task->process = join_process(model, thread->pid);
    return task;
}

static void free_task(struct model *model, struct task *task)
{
    if (task->cpu)
        task->cpu->task = NULL;
    task->thread->data = NULL;
    leave_process(model, task->process);
    free(task->call.path);
    free(task);
}

static void end_task(struct model *model, struct task *task)
{
    if (!task)
        return;
    history_end(model->history, task->actor);
    free_task(model, task);
}

/* Takes in what has been learnt of its thread. */
static struct task *refresh(struct model *model, struct task *task)
{
    const struct thread *thread = task->thread;
    const struct identity *is = &task->actor->is;
    if (thread->pid != is->pid) {
        struct process *old = task->process;
        task->process = join_process(model, thread->pid);
        if (old->task_count == 1)
            files_hand_over(&old->files, &task->process->files);
        leave_process(model, old);
    }
    if (thread->pid != is->pid || thread->ppid != is->ppid || strcmp(thread->name, is->name) != 0)
        task->actor = history_change(model->history, task->actor, identity_of(thread));
    return task;
}

/* NULL for one that is not shown. The events of a target also name whoever shared a CPU with it, but do not
 * say what else those did. So with a target, only the dump, forks and system calls bring new threads. */
static struct task *task_of(struct model *model, struct thread *thread, bool is_introduced)
{
    if (!thread || thread->tid < (model->history->has_dates ? 1 : 0))
        return NULL;
    if (thread->data)
        return refresh(model, thread->data);
    int64_t target = model->source->target;
    return is_introduced || !target || thread->pid == target ? add_task(model, thread, false) : NULL;
}

static struct thread *thread_in(struct model *model, const struct event *event, int field)
{
    return field == NO_FIELD ? NULL
                             : number_map_find(&model->threads.by_tid, (uint64_t)event_number(event, field));
}

static void on_fork(struct model *model, struct thread *parent, struct thread *child)
{
    if (!child || child == parent || child->tid <= 0)
        return;
    end_task(model, child->data);
    const struct task *maker = task_of(model, parent, true);
    struct task *task = add_task(model, child, true);
    if (maker && task->process->task_count == 1)
        files_inherit(&task->process->files, &maker->process->files);
}

static void mark_exiting(const struct thread *thread)
{
    if (thread && thread->data)
        ((struct task *)thread->data)->is_exiting = true;
}

/* A thread that calls exec takes the id of its process. */
static void on_exec(struct model *model, struct thread *thread, const struct thread *before)
{
    struct task *task = task_of(model, thread, before && before->data);
    mark_exiting(before);
    if (!task)
        return;
    task->is_exiting = false;
    files_exec(&task->process->files);
}

/* Since LTTng 2.12 the event has no pid, and follows that of its thread. */
static void on_dumped_file(struct model *model, const struct event *event, const int *fields)
{
    int64_t pid = fields[0] == NO_FIELD ? model->dumped_pid : event_number(event, fields[0]);
    struct process *process = number_map_find(&model->processes, (uint64_t)pid);
    if (process)
        files_describe(&process->files, event_number(event, fields[1]), event_text(event, fields[2]),
                       event_number(event, fields[3]));
}

/* ---- CPUs ---- */

static struct cpu *cpu_of(struct model *model, uint32_t number)
{
    vector_reach(&model->arena, &model->cpus, number);
    struct cpu **cpu = &model->cpus.items[number];
    if (!*cpu) {
        *cpu = arena_new(&model->arena, struct cpu);
        (*cpu)->since = model->history->open.start;
        model->history->open.cpus += !model->source->target;
    }
    return *cpu;
}

static void charge(struct cpu *cpu, int64_t time, bool is_sure)
{
    int64_t span = time - cpu->since;
    if (cpu->task)
        cpu->task->actor->figures.of[FIGURE_CPU] +=
            (uint64_t)(is_sure || span < DOUBTFUL_TIME ? span : DOUBTFUL_TIME);
    cpu->since = time;
}

static void seat(struct cpu *cpu, struct task *task, int64_t time)
{
    if (task && task->cpu && task->cpu != cpu) {
        charge(task->cpu, time, false);
        task->cpu->task = NULL;
    }
    if (cpu->task)
        cpu->task->cpu = NULL;
    if (task)
        task->cpu = cpu;
    cpu->task = task;
    cpu->is_known = true;
}

static void read_counters(struct cpu *cpu, struct task *task, const struct role *role,
                          const struct event *event)
{
    vector_each(one, &role->counters) {
        uint64_t value = (uint64_t)event_number(event, one->field);
        uint64_t *before = &cpu->counters[one->counter];
        if (task && cpu->counters_read >> one->counter & 1 && value > *before)
            task->actor->figures.of[FIGURE_COUNTERS + one->counter] += value - *before;
        cpu->counters_read |= 1U << one->counter;
        *before = value;
    }
}

/* Returns the task that the event came in, or NULL. */
static struct task *account(struct model *model, struct thread *own, const struct role *role,
                            const struct event *event)
{
    struct cpu *cpu = cpu_of(model, event->cpu);
    struct task *task = task_of(model, own, role->action == CALLS && model->source->is_target_only);
    if (own && model->has_switches) {
        if (!cpu->is_known)
            seat(cpu, task, model->time);
        charge(cpu, model->time, cpu->task == task);
        seat(cpu, task, model->time);
    }
    read_counters(cpu, task, role, event);
    return task;
}

static void on_switch(struct model *model, struct task *leaving, const struct event *event, int64_t state)
{
    struct cpu *cpu = cpu_of(model, event->cpu);
    if (leaving && (state & STATE_EXITED || (leaving->is_exiting && state == STATE_DEAD)))
        end_task(model, leaving);
    charge(cpu, model->time, false);
    seat(cpu, task_of(model, threads_running_on(&model->threads, event->cpu), false), model->time);
}

/* A second dump follows a break in the recording, in which anything may have happened. */
static void forget_all(struct model *model)
{
    vector_each(thread, &model->threads.all)
        end_task(model, (*thread)->data);
    vector_each(cpu, &model->cpus)
        if (*cpu)
            **cpu = (struct cpu){.since = model->time};
}

/* ---- Events of programs ---- */

/* Such an event has ids as the program's namespace gives them, so the kernel's word comes first. */
static struct thread *emitter_of(struct model *model, const struct event *event)
{
    if (!model->has_switches)
        return threads_follow(&model->threads, event);
    struct thread *named = thread_in(model, event, event_type_context_or_virtual(event->type, "tid"));
    bool is_running = named && named->data && ((const struct task *)named->data)->cpu;
    return is_running ? named : threads_running_on(&model->threads, event->cpu);
}

static void count_event(struct model *model, const struct event *event)
{
    struct history *history = model->history;
    struct task *task = task_of(model, emitter_of(model, event), !model->has_switches);
    (task ? task->actor : history_others(history, ACTOR_THREAD))->figures.of[FIGURE_EVENTS]++;
    if (task) {
        task->last_heard = history->count;
    } else if (!model->has_switches && !model->has_warned) {
        model->has_warned = true;
        report_warning("events that do not name their thread are counted as (others); add contexts, as with "
                       "'lttng add-context -u -t vpid -t vtid -t procname'");
    }
}

/* Only a kernel says when a thread ends. */
static bool drop_if_quiet(struct model *model, struct task *task)
{
    if (model->history->has_system_events || task->last_heard + QUIET_INTERVALS > model->history->count)
        return false;
    history_drop(model->history, task->actor);
    free_task(model, task);
    return true;
}

/* ---- Time ---- */

static int64_t later_by(int64_t time, int64_t span)
{
    return span && time < INT64_MAX - span ? time + span : INT64_MAX;
}

/* A thread's last switch can be missing, so one that has been exiting for a whole interval has gone. */
static void close_interval(struct model *model, int64_t end)
{
    vector_each(thread, &model->threads.all) {
        struct task *task = (*thread)->data;
        if (task && task->is_exiting && figures_are_zero(&task->actor->figures))
            end_task(model, task);
        else if (task && !drop_if_quiet(model, task))
            refresh(model, task);
    }
    vector_each(cpu, &model->cpus)
        if (*cpu)
            charge(*cpu, end, !(*cpu)->task || !(*cpu)->task->is_exiting);
    if (model->is_early)
        history_restart(model->history, end);
    else
        history_close_interval(model->history, end);
    model->is_early = false;
    model->due = later_by(end, model->timing.period);
    model->goes_on = model->display->update(model->display) && end < model->stop;
}

/* A live source can add types, and learn its host, as it plays. */
static void note_types(struct model *model)
{
    const struct event_source *source = model->source;
    struct history *history = model->history;
    history->host = source->host;
    for (; model->types_seen < source->types.count; model->types_seen++) {
        const struct event_type *type = source->types.items[model->types_seen];
        history->has_user_events |= type->domain == DOMAIN_USER;
        history->has_system_events |= type->domain != DOMAIN_USER;
        model->has_switches |= type->domain != DOMAIN_USER && role_of(model, type)->action == SWITCHES;
    }
}

static void start(struct model *model)
{
    int64_t first = model->source->start > 0 ? model->source->start : 0;
    model->has_started = true;
    model->is_early = model->timing.begin > first;
    model->time = model->history->open.start = first;
    model->due = model->is_early ? model->timing.begin : later_by(first, model->timing.period);
    model->stop = later_by(model->is_early ? model->timing.begin : first, model->timing.duration);
}

static bool advance(struct model *model, int64_t time)
{
    int64_t period = model->timing.period;
    note_types(model);
    if (!model->has_started)
        start(model);
    for (bool is_empty = false; model->goes_on && (time > model->due || time > model->stop);
         is_empty = true) {
        int64_t end = model->due;
        if (is_empty && period && time > end && (time - end) / period > LONGEST_GAP)
            end += (time - end) / period * period;
        close_interval(model, end < model->stop ? end : model->stop);
    }
    model->time = time > model->time ? time : model->time;
    return model->goes_on;
}

/* ---- The sink ---- */

static void act(struct model *model, const struct role *role, const struct event *event)
{
    struct thread *own = threads_follow(&model->threads, event);
    struct task *task = role->action < DUMPS ? account(model, own, role, event) : NULL;
    const int *fields = role->fields;
    if (role->action == CALLS && task) {
        files_follow_call(&task->process->files, &task->call, &role->call, event, &task->actor->figures);
    } else if (role->action == SWITCHES) {
        on_switch(model, task, event, event_number(event, fields[0]));
    } else if (role->action == DUMPS_FILE) {
        on_dumped_file(model, event, fields);
    }
    struct thread *named = role->action == SWITCHES ? NULL : thread_in(model, event, fields[0]);
    if (!named)
        return;
    if (role->action == FORKS) {
        on_fork(model, thread_in(model, event, fields[1]), named);
    } else if (role->action == EXECS) {
        on_exec(model, named, thread_in(model, event, fields[1]));
    } else if (role->action == EXITS) {
        mark_exiting(named);
    } else if (role->action == ENDS) {
        end_task(model, named->data);
    } else if (role->action == DUMPS_THREAD) {
        task_of(model, named, true);
        model->dumped_pid = named->pid;
    }
}

static bool on_event(struct sink *sink, const struct event *event)
{
    struct model *model = (struct model *)sink;
    const struct role *role = event->type->domain == DOMAIN_USER ? NULL : role_of(model, event->type);
    bool is_break = role && role->action == DUMPS_ANEW && model->has_dump;
    if (is_break)
        forget_all(model);
    if (!advance(model, event->time))
        return false;
    if (is_break)
        forget_all(model);
    if (role) {
        model->has_dump |= role->action == DUMPS_ANEW;
        act(model, role, event);
    } else {
        count_event(model, event);
    }
    if (model->threads.all.count > 2 * model->threads_kept + SWEEP_SLACK) {
        threads_sweep(&model->threads);
        model->threads_kept = model->threads.all.count;
    }
    return model->goes_on =
               ++model->event_count % EVENTS_PER_UPDATE || model->display->update(model->display);
}

static void on_loss(struct sink *sink, uint64_t count)
{
    ((struct model *)sink)->history->open.lost += count;
}

static bool on_tick(struct sink *sink)
{
    struct model *model = (struct model *)sink;
    bool has_time = !model->source->is_relayed || model->source->progress;
    return model->goes_on = (!has_time || advance(model, model->source->progress)) &&
                            model->display->update(model->display);
}

bool model_play(struct event_source *source, struct timing timing, struct history *history,
                struct display *display, struct problem *problem)
{
    struct model model = {.sink = {on_event, on_loss, on_tick},
                          .source = source,
                          .timing = timing,
                          .history = history,
                          .display = display,
                          .goes_on = true};
    note_types(&model);
    history->has_dates = !source->types.count || source->types.items[0]->domain != DOMAIN_BOARD;
    bool ok = source->play(source, &model.sink, problem);
    int64_t end = model.time < model.stop ? model.time : model.stop;
    /* A lone event of a program takes no time, and still counts. */
    if (!history->count && end == history->open.start && model.event_count && !history->has_system_events)
        end++;
    if (!model.is_early && end > history->open.start)
        close_interval(&model, end);
    forget_all(&model);
    free(model.processes.slots);
    arena_free(&model.threads.arena);
    arena_free(&model.arena);
    return ok;
}
