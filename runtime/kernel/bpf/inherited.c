/* A uprobe's breakpoint goes into each address space in which some thread has a perf event for it, and a fork
 * copies the events that are marked `inherit`. The uprobe PMU's events cannot be copied, as each copy would
 * read the file's path from the target's memory. So these are trace events.
 *
 * A *group* is one trace event, with many sites of one handler. Each fork copies one perf event for each
 * group, and the kernel pauses once for each group that it frees. Meanwhile no fork can copy any. So an
 * *anchor*, a perf event of a process that has ended, keeps each group until the targets are rid of theirs.
 * It also carries the BPF program, which runs for every perf event of the group. */
#include "runtime/kernel/bpf/inherited.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "abi/kernel.h"
#include "runtime/follow/reporting/messages.h"
#include "runtime/kernel/bpf/driver.h"
#include "runtime/kernel/bpf/links.h"
#include "runtime/kernel/bpf/trace_events.h"
#include "support/map.h"
#include "support/system/clock.h"
#include "support/system/file.h"

#define REMOVAL_PATIENCE SECOND

enum {
    LONGEST_BACKLOG = 2,
    MOST_SITES = 256 /* in a group. Forks wait while one group's breakpoints are set or cleared. */
};

struct made_group {
    unsigned number; /* of its event */
    uint64_t id;
    int anchor;               /* a link */
    const struct hook *hooks; /* all those of its file */
};

struct cover {
    int event;
    pid_t thread;
    unsigned group; /* its number */
};

struct inherited {
    struct kernel_run *run;
    struct arena arena;
    struct trace_events events;
    unsigned event_count;
    VECTOR(struct made_group) groups; /* by number */
    VECTOR(struct cover) covers;
    struct arena thread_arena;
    struct map threads; /* to the number of the first group that each has not been given */

    pthread_t remover;
    bool has_remover;
    pthread_mutex_t lock; /* of the rest */
    pthread_cond_t has_changed;
    VECTOR(struct made_group) unwanted;
    bool is_over;
};

struct group {
    VECTOR(struct hook *) hooks;
    bool has_place[SITE_OFFSET_SPAN];
};

typedef VECTOR(struct group *) group_list;

/* What the groups of one file are made with. */
struct making {
    struct inherited *inherited;
    int file;
    pid_t anchor_process;
    const struct hook *hooks;
};

/* Between related threads the scheduler swaps whole sets of perf events. An exit then frees another thread's,
 * whose process loses its breakpoints. PERF_SAMPLE_READ prevents the swap, and goes with `inherit` from
 * Linux 6.12 on. */
static int open_inherited(uint32_t type, uint64_t config, pid_t thread, bool from_exec)
{
    struct perf_event_attr attributes = {.size = sizeof attributes,
                                         .type = type,
                                         .config = config,
                                         .disabled = true,
                                         .inherit = true,
                                         .enable_on_exec = from_exec,
                                         .sample_type = PERF_SAMPLE_READ | PERF_SAMPLE_TID};
    return (int)syscall(SYS_perf_event_open, &attributes, thread, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

struct inherited *inherited_start(struct kernel_run *run)
{
    struct trace_events events;
    int trial = open_inherited(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY, 0, false);
    bool is_possible = trial >= 0;
    file_close(&trial);
    if (!is_possible || !trace_events_open(&events, "uprobe"))
        return NULL;
    struct inherited *inherited = arena_new(NULL, struct inherited);
    *inherited = (struct inherited){.run = run,
                                    .events = events,
                                    .lock = PTHREAD_MUTEX_INITIALIZER,
                                    .has_changed = PTHREAD_COND_INITIALIZER};
    return inherited;
}

/* A handler tells a group's sites apart by their addresses within a page. Of the hooks at one such address,
 * the later is in the later group, which keeps their order. */
static group_list form_groups(struct arena *arena, const struct bundle *bundle, const hook_list *hooks,
                              bool of_adapter)
{
    group_list groups = {0};
    struct map latest = {0}; /* from an offset to the number of the groups up to its last */
    vector_each(hook, hooks) {
        if (hook->refusal || hook->is_in_adapter != of_adapter)
            continue;
        const char *key = arena_printf(arena, "%lx", hook->offset);
        const size_t *passed = map_get(&latest, key);
        size_t at = passed ? *passed : 0;
        for (; at < groups.count; at++) {
            const struct group *group = groups.items[at];
            if (!group->has_place[hook->offset % SITE_OFFSET_SPAN] && group->hooks.count < MOST_SITES &&
                strcmp(bundle->probes.items[group->hooks.items[0]->probe].handler,
                       bundle->probes.items[hook->probe].handler) == 0)
                break;
        }
        if (at >= groups.count) {
            at = groups.count;
            vector_push(arena, &groups, arena_new(arena, struct group));
        }
        vector_push(arena, &groups.items[at]->hooks, hook);
        groups.items[at++]->has_place[hook->offset % SITE_OFFSET_SPAN] = true;
        map_put(arena, &latest, key, arena_copy(arena, &at, sizeof at));
    }
    return groups;
}

/* 0 if the region has no room. */
static uint64_t make_cookie(const struct region *region, struct hook *const *hooks, size_t count)
{
    if (count == 1)
        return hooks[0]->site;
    uint32_t table[SITE_OFFSET_SPAN];
    uint64_t rows = count;
    for (size_t placed = 0; placed < count; rows += placed < count) {
        memset(table, 0, rows * sizeof *table);
        for (placed = 0; placed < count && !table[hooks[placed]->offset % SITE_OFFSET_SPAN % rows]; placed++)
            table[hooks[placed]->offset % SITE_OFFSET_SPAN % rows] = (uint32_t)hooks[placed]->site;
    }
    offset_t offset = region_allocate(region, rows * sizeof *table);
    if (offset)
        memcpy(region_place(region, offset), table, rows * sizeof *table);
    return offset ? rows << SITE_ROWS_SHIFT | offset : 0;
}

/* It has the file mapped, so that the kernel says at once which instructions it refuses. Returns once it runs
 * nothing that could be probed. */
static pid_t start_anchor_process(int file)
{
    struct stat status = {0};
    fstat(file, &status);
    void *code = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        close_range(0, UINT32_MAX, 0);
        for (;;)
            raise(SIGSTOP);
    }
    if (code != MAP_FAILED)
        munmap(code, (size_t)status.st_size);
    if (child > 0)
        TEMP_FAILURE_RETRY(waitpid(child, NULL, WUNTRACED));
    return child;
}

static bool link_group(const struct making *making, struct hook *const *hooks, size_t count, int program,
                       struct problem *problem)
{
    struct inherited *inherited = making->inherited;
    unsigned number = inherited->event_count++;
    for (size_t i = 0; i < count; i++)
        if (!trace_events_define(&inherited->events, number, making->file, hooks[i]))
            return problem_set(problem, "%s", strerror(errno));
    uint64_t cookie = make_cookie(&inherited->run->session->region, hooks, count);
    if (!cookie)
        return problem_set(problem, "the script's memory has no room for its sites; raise --memory");
    struct perf_event_attr attributes = {.type = PERF_TYPE_TRACEPOINT,
                                         .config = trace_events_id(&inherited->events, number)};
    if (!bpf_run_link_event(inherited->run->bpf, program, &attributes, making->anchor_process, -1, cookie,
                            problem))
        return false;
    vector_push(&inherited->arena, &inherited->groups,
                (struct made_group){number, attributes.config,
                                    vector_last(&bpf_run_links(inherited->run->bpf)->open).descriptor,
                                    making->hooks});
    return true;
}

/* One instruction that the kernel refuses fails its whole group, which is then halved. */
static void add_group(const struct making *making, struct hook *const *hooks, size_t count)
{
    struct problem problem;
    int program =
        bpf_run_handler(making->inherited->run->bpf, hooks[0]->probe, "uprobe",
                        (struct program_request){.type = BPF_PROG_TYPE_KPROBE, .may_sleep = true}, &problem);
    if (program >= 0 && link_group(making, hooks, count, program, &problem))
        return;
    if (program >= 0 && count > 1) {
        add_group(making, hooks, count / 2);
        add_group(making, hooks + count / 2, count - count / 2);
        return;
    }
    for (size_t i = 0; i < count; i++)
        hooks[i]->refusal = arena_printf(&making->inherited->arena, "%s", problem.text);
}

static void add_file(struct inherited *inherited, const hook_list *hooks,
                     const struct uprobe_request *request, bool is_adapter)
{
    struct arena arena = {0};
    group_list groups = form_groups(&arena, inherited->run->session->bundle, hooks, is_adapter);
    struct making making = {
        inherited,
        groups.count ? open(is_adapter ? request->adapter : request->path, O_RDONLY | O_CLOEXEC) : -1, -1,
        hooks->items};
    if (making.file >= 0)
        making.anchor_process = start_anchor_process(making.file);
    const char *refusal = groups.count && making.anchor_process < 0
                              ? arena_printf(&inherited->arena, "%s", strerror(errno))
                              : NULL;
    vector_each(group, &groups) {
        vector_each(hook, &(*group)->hooks)
            (*hook)->refusal = refusal;
        if (!refusal && !channel_is_closed(request->channel))
            add_group(&making, (*group)->hooks.items, (*group)->hooks.count);
    }
    if (making.anchor_process > 0) {
        kill(making.anchor_process, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(making.anchor_process, NULL, 0));
    }
    file_close(&making.file);
    arena_free(&arena);
}

void inherited_add(struct inherited *inherited, const hook_list *hooks, const struct uprobe_request *request)
{
    /* Files must not come faster than they go. */
    pthread_mutex_lock(&inherited->lock);
    while (inherited->unwanted.count > LONGEST_BACKLOG)
        pthread_cond_wait(&inherited->has_changed, &inherited->lock);
    pthread_mutex_unlock(&inherited->lock);
    add_file(inherited, hooks, request, false);
    add_file(inherited, hooks, request, true);
}

static unsigned *next_group_of(struct inherited *inherited, pid_t thread)
{
    struct arena *arena = &inherited->thread_arena;
    char key[16];
    snprintf(key, sizeof key, "%d", thread);
    unsigned *next = map_get(&inherited->threads, key);
    if (!next) {
        next = arena_new(arena, unsigned);
        map_put(arena, &inherited->threads, arena_printf(arena, "%s", key), next);
    }
    return next;
}

bool inherited_cover(struct inherited *inherited, pid_t thread, enum covering way)
{
    unsigned *next = next_group_of(inherited, thread);
    *next = way == COVER_AFRESH ? 0 : *next;
    vector_each(group, &inherited->groups) {
        if (group->number < *next)
            continue;
        int event = open_inherited(PERF_TYPE_TRACEPOINT, group->id, thread, way == COVER_FROM_EXEC);
        if (event < 0)
            return false;
        vector_push(&inherited->arena, &inherited->covers, (struct cover){event, thread, group->number});
        *next = group->number + 1;
    }
    return true;
}

static void *remove_unwanted(void *argument)
{
    struct inherited *inherited = argument;
    pthread_mutex_lock(&inherited->lock);
    while (inherited->unwanted.count || !inherited->is_over) {
        if (!inherited->unwanted.count) {
            pthread_cond_wait(&inherited->has_changed, &inherited->lock);
            continue;
        }
        struct made_group group = inherited->unwanted.items[--inherited->unwanted.count];
        pthread_mutex_unlock(&inherited->lock);
        close(group.anchor);
        /* The kernel frees a child's copy of an event some time after the child has ended. */
        for (int64_t end = clock_now() + REMOVAL_PATIENCE;
             !trace_events_remove(&inherited->events, group.number) && errno == EBUSY && clock_now() < end;)
            clock_sleep(10 * MILLISECOND);
        pthread_mutex_lock(&inherited->lock);
        pthread_cond_broadcast(&inherited->has_changed);
    }
    pthread_mutex_unlock(&inherited->lock);
    return NULL;
}

static void remove_group(struct inherited *inherited, const struct made_group *group)
{
    size_t kept = 0;
    vector_each(cover, &inherited->covers) {
        if (cover->group == group->number)
            close(cover->event);
        else
            inherited->covers.items[kept++] = *cover;
    }
    inherited->covers.count = kept;
    links_give_up(bpf_run_links(inherited->run->bpf), group->anchor);
    pthread_mutex_lock(&inherited->lock);
    vector_push(NULL, &inherited->unwanted, *group);
    pthread_cond_broadcast(&inherited->has_changed);
    pthread_mutex_unlock(&inherited->lock);
}

void inherited_remove(struct inherited *inherited, const hook_list *hooks)
{
    if (!inherited->has_remover)
        inherited->has_remover = thread_start(&inherited->remover, remove_unwanted, inherited);
    size_t kept = 0;
    vector_each(group, &inherited->groups) {
        if (group->hooks == hooks->items && inherited->has_remover)
            remove_group(inherited, group);
        else
            inherited->groups.items[kept++] = *group;
    }
    inherited->groups.count = kept;
    /* This forgets the threads that had only those groups. */
    arena_free(&inherited->thread_arena);
    inherited->threads = (struct map){0};
    vector_each(cover, &inherited->covers)
        *next_group_of(inherited, cover->thread) = cover->group + 1;
}

void inherited_uncover(struct inherited *inherited)
{
    vector_each(cover, &inherited->covers)
        file_close(&cover->event);
    pthread_mutex_lock(&inherited->lock);
    inherited->is_over = true;
    pthread_cond_broadcast(&inherited->has_changed);
    pthread_mutex_unlock(&inherited->lock);
    if (inherited->has_remover)
        pthread_join(inherited->remover, NULL);
    /* One at a time, so that the forks of another run's targets get their turn in between. */
    vector_each(group, &inherited->groups) {
        links_give_up(bpf_run_links(inherited->run->bpf), group->anchor);
        file_close(&group->anchor);
    }
}

void inherited_end(struct inherited *inherited)
{
    for (unsigned number = 0; number < inherited->event_count; number++)
        trace_events_remove(&inherited->events, number);
}
