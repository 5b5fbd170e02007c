/* A *batch* is the hooks of one link, which all run one program. One instruction that the kernel refuses
 * fails its whole batch, which is then split, so doubtful ones start in batches apart. Each failure waits for
 * the kernel's readers. Threads attach the batches, and share those waits.
 *
 * The hooks at one place must be attached in their order. The first of each place make up the first *layer*,
 * and a layer is finished before the next is begun. */
#include "runtime/kernel/bpf/batches.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/kernel/attach/uprobes.h"
#include "runtime/kernel/bpf/driver.h"
#include "runtime/kernel/bpf/links.h"
#include "runtime/kernel/bpf/multi.h"
#include "support/progress.h"

enum {
    FEWEST_HOOKS = 64,
    PARTS = 8,
    MOST_THREADS = 32,
};

struct entry {
    struct hook *hook;
    const struct hook *before; /* at the same place, or NULL */
    size_t layer;
    int program;
};

typedef VECTOR(struct entry) entry_list;

struct batch {
    const struct entry *entries;
    size_t count;
    int link; /* or minus the error */
};

typedef VECTOR(struct batch) batch_list;

struct work {
    struct arena arena;
    struct kernel_run *run;
    hook_list *hooks;
    const struct uprobe_request *request;
    const char *path;
    batch_list batches; /* of the round at hand */
    size_t taken;       /* of those, by threads */
    size_t settled;     /* hooks */
};

bool batches_suit(const hook_list *hooks)
{
    return hooks->count >= FEWEST_HOOKS && multi_is_usable();
}

static int compare_places(const void *left, const void *right)
{
    const struct hook *a = ((const struct entry *)left)->hook;
    const struct hook *b = ((const struct entry *)right)->hook;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    return (a > b) - (a < b);
}

static int compare_turns(const void *left, const void *right)
{
    const struct entry *a = left;
    const struct entry *b = right;
    if (a->layer != b->layer)
        return a->layer < b->layer ? -1 : 1;
    if (a->program != b->program)
        return a->program - b->program;
    return a->hook->doubt != b->hook->doubt ? (int)a->hook->doubt - (int)b->hook->doubt
                                            : compare_places(a, b);
}

static void refuse(const struct work *work, struct hook *hook, const char *reason)
{
    hook->refusal = arena_printf(&work->run->session->arena, "%s", reason);
}

/* By layer, then by program, and then by doubt. */
static entry_list list_entries(struct work *work, bool of_adapter)
{
    entry_list entries = {0};
    struct problem problem;
    int program = -1;
    size_t probe = SIZE_MAX;
    vector_each(hook, work->hooks) {
        if (hook->refusal || hook->is_in_adapter != of_adapter)
            continue;
        if (hook->probe != probe)
            program = multi_program(work->run->bpf, probe = hook->probe, &problem);
        if (program < 0)
            refuse(work, hook, problem.text);
        else
            vector_push(&work->arena, &entries, (struct entry){.hook = hook, .program = program});
    }
    if (!entries.count)
        return entries;
    qsort(entries.items, entries.count, sizeof *entries.items, compare_places);
    for (struct entry *entry = entries.items + 1; entry < entries.items + entries.count; entry++) {
        if (entry->hook->offset == entry[-1].hook->offset) {
            entry->before = entry[-1].hook;
            entry->layer = entry[-1].layer + 1;
        }
    }
    qsort(entries.items, entries.count, sizeof *entries.items, compare_turns);
    return entries;
}

static void *link_batches(void *argument)
{
    struct work *work = argument;
    for (size_t next; (next = FETCH_AND_ADD(work->taken, 1)) < work->batches.count;) {
        struct batch *batch = &work->batches.items[next];
        struct hook *hooks = arena_array(NULL, struct hook, batch->count);
        for (size_t i = 0; i < batch->count; i++)
            hooks[i] = *batch->entries[i].hook;
        batch->link = multi_link(batch->entries->program, &(hook_list){hooks, batch->count, 0}, work->path,
                                 work->request->pid);
        free(hooks);
    }
    return NULL;
}

static void run_round(struct work *work)
{
    pthread_t threads[MOST_THREADS];
    size_t count = 0;
    work->taken = 0;
    while (count + 1 < work->batches.count && count < MOST_THREADS &&
           thread_start(&threads[count], link_batches, work))
        count++;
    link_batches(work);
    while (count)
        pthread_join(threads[--count], NULL);
}

static void split(struct work *work, const struct batch *whole, batch_list *into)
{
    size_t size = (whole->count + PARTS - 1) / PARTS;
    for (size_t at = 0; at < whole->count; at += size)
        vector_push(
            &work->arena, into,
            (struct batch){whole->entries + at, size < whole->count - at ? size : whole->count - at, 0});
}

/* Returns the batches of the next round. */
static batch_list review_round(struct work *work)
{
    pid_t pid = work->request->pid;
    batch_list next = {0};
    vector_each(batch, &work->batches) {
        if (batch->link >= 0) {
            links_add(bpf_run_links(work->run->bpf),
                      (struct link){batch->link, pid < 0 ? NO_PROCESS : pid, .is_batch = true});
            for (size_t i = 0; i < batch->count; i++)
                batch->entries[i].hook->doubt = 0;
        } else if (batch->link == -ESRCH) {
            continue;
        } else if (batch->count == 1) {
            refuse(work, batch->entries->hook, uprobes_explain(-batch->link));
        } else {
            split(work, batch, &next);
            continue;
        }
        work->settled += batch->count;
    }
    progress_count(work->settled, work->hooks->count);
    return next;
}

static void attach_layer(struct work *work, struct entry *entries, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        entries[i].hook->refusal = entries[i].before ? entries[i].before->refusal : NULL;
        if (!entries[i].hook->refusal)
            entries[kept++] = entries[i];
    }
    work->batches = (batch_list){0};
    for (size_t first = 0, end = 0; first < kept; first = end) {
        while (end < kept && entries[end].program == entries[first].program &&
               entries[end].hook->doubt == entries[first].hook->doubt)
            end++;
        vector_push(&work->arena, &work->batches, (struct batch){entries + first, end - first, 0});
    }
    while (work->batches.count && !uprobes_are_given_up(work->request)) {
        run_round(work);
        work->batches = review_round(work);
    }
}

static void attach_file(struct work *work, bool is_adapter)
{
    work->path = is_adapter ? work->request->adapter : work->request->path;
    entry_list entries = work->path ? list_entries(work, is_adapter) : (entry_list){0};
    for (size_t first = 0, end = 0; first < entries.count; first = end) {
        while (end < entries.count && entries.items[end].layer == entries.items[first].layer)
            end++;
        attach_layer(work, entries.items + first, end - first);
    }
}

void batches_attach(struct kernel_run *run, hook_list *hooks, const struct uprobe_request *request)
{
    struct work work = {.run = run, .hooks = hooks, .request = request};
    run->has_batches = true;
    attach_file(&work, false);
    attach_file(&work, true);
    arena_free(&work.arena);
}
