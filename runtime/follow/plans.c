/* Letting go of the plans of files that no process maps.
 *
 * A plan keeps its file mapped, and uprobes keep it open. Either would keep a deleted file on its disk, and
 * that disk from being unmounted. But a build starts the same compiler again and again, so a few plans wait
 * for their next use, if their files have a name and are on the system's own disk. */
#include <fcntl.h>
#include <stdio.h>

#include "runtime/follow/state.h"

#define IDLE_PATIENCE (2 * SECOND)
#define IDLE_POLL (250 * MILLISECOND)

enum {
    MOST_IDLE = 16
};

static bool is_on_mount_of(const struct statx *file, const char *folder)
{
    struct statx other;
    return statx(AT_FDCWD, folder, 0, STATX_MNT_ID, &other) == 0 && other.stx_mnt_id == file->stx_mnt_id &&
           other.stx_dev_major == file->stx_dev_major && other.stx_dev_minor == file->stx_dev_minor;
}

static bool is_in_nobodys_way(const struct file_plan *plan)
{
    struct statx file;
    return statx(plan->use->handle, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_NLINK | STATX_MNT_ID,
                 &file) == 0 &&
           file.stx_nlink && (is_on_mount_of(&file, "/") || is_on_mount_of(&file, "/usr"));
}

static bool drop(struct supervisor *supervisor, struct file_plan *plan)
{
    char path[sizeof "/proc/self/fd/-2147483648"];
    char adapter[sizeof path];
    snprintf(path, sizeof path, "/proc/self/fd/%d", plan->use->handle);
    snprintf(adapter, sizeof adapter, "/proc/self/fd/%d", plan->adapter_file);
    if (supervisor->uprobes &&
        !supervisor->uprobes->forget_file(supervisor->uprobes->owner, path, plan->adapter ? adapter : NULL))
        return false;
    plan_free(plan);
    return true;
}

/* Returns whether to keep it. `idle` counts those that are kept. */
static bool review(struct supervisor *supervisor, struct file_plan *plan, int64_t now, size_t *idle)
{
    struct plan_use *use = plan->use;
    if (!use->idle_since) {
        use->idle_since = now;
        /* Later, the file may have been written over. */
        unmatched_consider(supervisor, plan);
    }
    bool is_stale = now - use->idle_since > IDLE_PATIENCE;
    if (!use->has_been_used) {
        ++*idle;
        return !is_stale || !planner_is_idle(supervisor->planner);
    }
    /* Uprobes take long to attach. */
    if (*idle >= MOST_IDLE || (is_stale && !(supervisor->uprobes && plan->has_markers)) ||
        !is_in_nobodys_way(plan))
        return false;
    ++*idle;
    return true;
}

int64_t plans_review(struct supervisor *supervisor)
{
    int64_t now = clock_now();
    size_t idle = 0;
    if (!supervisor->is_tracing || supervisor->has_unfollowed)
        return INT64_MAX;
    for (size_t i = supervisor->plans.count; i-- > 0;) {
        struct file_plan **items = supervisor->plans.items;
        struct file_plan *plan = items[i];
        if (plan->use->modules || review(supervisor, plan, now, &idle) || !drop(supervisor, plan))
            continue;
        for (size_t next = i + 1; next < supervisor->plans.count; next++)
            items[next - 1] = items[next];
        supervisor->plans.count--;
    }
    return idle ? IDLE_POLL : INT64_MAX;
}
