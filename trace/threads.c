#include "trace/threads.h"

#include <string.h>

#include "support/system/file.h"

enum {
    LINUX_NAME_LENGTH = 15
};

enum effect {
    DESCRIBES,
    LEAVES_CPU,
    TAKES_CPU,
    FORKS, /* the `ppid` is that of whoever made it, which may be its own process */
    EXECS, /* the name is a path */
    ACTS,  /* the event came in this thread */
};

/* What an event's own fields say about some thread. */
static const struct statement {
    const char *event;
    enum effect effect;
    const char *fields[THREAD_FACTS];
} STATEMENTS[] = {
    {"sched_switch", LEAVES_CPU, {"prev_tid", NULL, NULL, "prev_comm"}},
    {"sched_switch", TAKES_CPU, {"next_tid", NULL, NULL, "next_comm"}},
    {"sched_process_fork", DESCRIBES, {"parent_tid", "parent_pid", NULL, "parent_comm"}},
    {"sched_process_fork", FORKS, {"child_tid", "child_pid", "parent_pid", "child_comm"}},
    {"sched_process_exec", EXECS, {"tid", NULL, NULL, "filename"}},
    {"lttng_statedump_process_state", DESCRIBES, {"tid", "pid", "ppid", "name"}},
    {"thread_create", DESCRIBES, {"tid", "pid", NULL, "name"}},
    {"process_exec", DESCRIBES, {"tid", "pid", NULL, "name"}},
    {"thread_scheduling", TAKES_CPU, {"tid"}},
    {"syscall_enter", ACTS, {"tid"}},
    {"syscall_exit", ACTS, {"tid"}},
    {"lock_set_enter", ACTS, {"tid"}},
    {"lock_set_acquired", ACTS, {"tid"}},
    {"lock_set_exit", ACTS, {"tid"}},
    {"lock_clear", ACTS, {"tid"}},
};

static const char *const CONTEXTS[THREAD_FACTS] = {"tid", "pid", "ppid", "procname"};

struct clue {
    enum effect effect;
    int fields[THREAD_FACTS];
};

struct thread_clues {
    VECTOR(struct clue) own;
    struct clue context;
};

static int find_context(const struct event_type *type, enum thread_fact fact)
{
    return event_type_context_or_virtual(type, CONTEXTS[fact]);
}

static const struct thread_clues *clues_of(struct threads *threads, const struct event_type *type)
{
    vector_reach(&threads->arena, &threads->clues, type->number);
    struct thread_clues *clues = threads->clues.items[type->number];
    if (clues)
        return clues;
    clues = threads->clues.items[type->number] = arena_new(&threads->arena, struct thread_clues);
    for (enum thread_fact fact = 0; fact < THREAD_FACTS; fact++)
        clues->context.fields[fact] = find_context(type, fact);
    for (const struct statement *row = STATEMENTS; row < STATEMENTS + COUNT_OF(STATEMENTS); row++) {
        struct clue clue = {.effect = row->effect};
        if (strcmp(row->event, type->name) != 0)
            continue;
        for (enum thread_fact fact = 0; fact < THREAD_FACTS; fact++)
            clue.fields[fact] = event_type_field(type, row->fields[fact]);
        if (clue.fields[THREAD_TID] != NO_FIELD)
            vector_push(&threads->arena, &clues->own, clue);
    }
    return clues;
}

static struct thread *obtain_by_key(struct threads *threads, uint64_t key, int64_t tid)
{
    struct thread *thread = number_map_find(&threads->by_tid, key);
    if (thread)
        return thread;
    thread = threads->spare.count ? threads->spare.items[--threads->spare.count]
                                  : arena_new(&threads->arena, struct thread);
    *thread = (struct thread){.tid = tid, .pid = tid};
    number_map_add(&threads->arena, &threads->by_tid, key, thread);
    vector_push(&threads->arena, &threads->all, thread);
    return thread;
}

struct thread *threads_running_on(const struct threads *threads, uint32_t cpu)
{
    struct thread **running = (struct thread **)number_map_find(&threads->cpus, cpu);
    return running ? *running : NULL;
}

static bool is_running(const struct threads *threads, const struct thread *thread)
{
    for (size_t i = 0; i < threads->cpus.capacity; i++)
        if (threads->cpus.slots[i].value && *(struct thread **)threads->cpus.slots[i].value == thread)
            return true;
    return false;
}

void threads_sweep(struct threads *threads)
{
    size_t kept = 0;
    vector_each(item, &threads->all) {
        struct thread *thread = *item;
        if (thread->data || number_map_find(&threads->by_tid, (uint64_t)thread->tid) != thread ||
            is_running(threads, thread)) {
            threads->all.items[kept++] = thread;
        } else {
            number_map_remove(&threads->by_tid, (uint64_t)thread->tid);
            vector_push(&threads->arena, &threads->spare, thread);
        }
    }
    threads->all.count = kept;
}

struct thread *threads_obtain(struct threads *threads, int64_t tid)
{
    return obtain_by_key(threads, (uint64_t)tid, tid);
}

/* Linux has a thread 0 on every CPU. */
static struct thread *named_by(struct threads *threads, const struct event *event, int field)
{
    int64_t tid = event_number(event, field);
    bool is_idle = !tid && event->type->domain != DOMAIN_BOARD;
    return obtain_by_key(threads, is_idle ? ~(uint64_t)event->cpu : (uint64_t)tid, tid);
}

static void learn(struct threads *threads, struct thread *thread, const struct event *event,
                  const struct clue *clue)
{
    if (clue->fields[THREAD_PID] != NO_FIELD)
        thread->pid = event_number(event, clue->fields[THREAD_PID]);
    if (clue->fields[THREAD_PPID] != NO_FIELD)
        thread->ppid = event_number(event, clue->fields[THREAD_PPID]);
    if (clue->effect == FORKS && thread->ppid == thread->pid)
        thread->ppid = threads_obtain(threads, thread->pid)->ppid;
    if (clue->fields[THREAD_NAME] == NO_FIELD)
        return;
    const char *name = event_text(event, clue->fields[THREAD_NAME]);
    name = clue->effect == EXECS ? file_base_name(name) : name;
    size_t length = strnlen(name, clue->effect == EXECS ? LINUX_NAME_LENGTH : sizeof thread->name - 1);
    memcpy(thread->name, name, length);
    thread->name[length] = '\0';
}

struct thread *threads_follow(struct threads *threads, const struct event *event)
{
    const struct thread_clues *clues = clues_of(threads, event->type);
    struct thread **running = (struct thread **)number_map_obtain(&threads->arena, &threads->cpus, event->cpu,
                                                                  sizeof(struct thread *));
    struct thread *own = *running;
    vector_each(clue, &clues->own) {
        struct thread *thread = named_by(threads, event, clue->fields[THREAD_TID]);
        learn(threads, thread, event, clue);
        if (clue->effect == LEAVES_CPU || clue->effect == ACTS)
            own = thread;
        else if (clue->effect == TAKES_CPU)
            *running = thread;
    }
    const int *context = clues->context.fields;
    if (context[THREAD_TID] != NO_FIELD)
        own = named_by(threads, event, context[THREAD_TID]);
    else if (!own && context[THREAD_PID] != NO_FIELD)
        own = named_by(threads, event, context[THREAD_PID]);
    else if (!own && context[THREAD_NAME] != NO_FIELD)
        own = obtain_by_key(threads, UINT64_C(1) << 62, -1);
    if (own)
        learn(threads, own, event, &clues->context);
    return own;
}

bool threads_can_tell(const struct event_source *source, const struct event_type *type, enum thread_fact fact)
{
    if (find_context(type, fact) != NO_FIELD)
        return true;
    if (type->domain == DOMAIN_BOARD)
        return fact != THREAD_PPID;
    bool has_dump = events_find_type(source, "lttng_statedump_process_state");
    if (events_find_type(source, "sched_switch"))
        return fact != THREAD_PPID || has_dump;
    return has_dump && find_context(type, THREAD_TID) != NO_FIELD;
}
