#include "runtime/inprocess/planning/planner.h"

#include <stdlib.h>
#include <sys/eventfd.h>

#include "support/system/clock.h"
#include "support/system/file.h"
#include "support/system/thread.h"

/* A machine that is short of CPU slows a process anyway, so mostly the thread's own time counts. This is for
 * a slow disk. */
#define LONGEST_WAIT SECOND

struct job {
    struct elf_file *file;
    const char *name;
    int handle;
    struct stat status;
    bool cannot_be_late;
    struct supplement_order order; /* without a base, unless it is for a supplement */
    struct file_plan *plan;
};

struct planner {
    const struct bundle *bundle;
    bool may_be_running;
    int event;
    clockid_t clock; /* of the thread's CPU time */
    int64_t started, started_cpu;

    pthread_mutex_t lock; /* for changing the rest */
    pthread_cond_t has_work;
    VECTOR(struct job) jobs;
    size_t made, taken;
};

static void *keep_planning(void *argument)
{
    struct planner *planner = argument;
    pthread_mutex_lock(&planner->lock);
    for (;;) {
        while (planner->made == planner->jobs.count)
            pthread_cond_wait(&planner->has_work, &planner->lock);
        struct job job = planner->jobs.items[planner->made];
        pthread_mutex_unlock(&planner->lock);
        struct file_plan *plan =
            job.order.base ? plan_supplement(job.file, planner->bundle, &job.order)
                           : plan_file(job.file, job.name, planner->bundle, planner->may_be_running);
        plan->use->handle = job.handle;
        pthread_mutex_lock(&planner->lock);
        planner->jobs.items[planner->made++].plan = plan;
        eventfd_write(planner->event, 1);
    }
    return NULL;
}

struct planner *planner_start(const struct bundle *bundle, bool may_be_running)
{
    struct planner *planner = arena_new(NULL, struct planner);
    *planner = (struct planner){.bundle = bundle,
                                .may_be_running = may_be_running,
                                .event = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC),
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .has_work = PTHREAD_COND_INITIALIZER};
    pthread_t thread;
    if (planner->event < 0 || !thread_start(&thread, keep_planning, planner)) {
        file_close(&planner->event);
        free(planner);
        return NULL;
    }
    if (pthread_getcpuclockid(thread, &planner->clock) != 0)
        planner->clock = CLOCK_MONOTONIC;
    return planner;
}

int planner_descriptor(const struct planner *planner)
{
    return planner->event;
}

bool planner_is_idle(const struct planner *planner)
{
    return planner->taken == planner->jobs.count;
}

bool planner_has(const struct planner *planner, const struct stat *status)
{
    for (size_t i = planner->taken; i < planner->jobs.count; i++)
        if (!planner->jobs.items[i].order.base && planner->jobs.items[i].status.st_dev == status->st_dev &&
            planner->jobs.items[i].status.st_ino == status->st_ino)
            return true;
    return false;
}

static int64_t cpu_time(const struct planner *planner)
{
    struct timespec time = {0};
    clock_gettime(planner->clock, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

static void add_job(struct planner *planner, struct job job)
{
    if (planner_is_idle(planner)) {
        planner->started = clock_now();
        planner->started_cpu = cpu_time(planner);
    }
    pthread_mutex_lock(&planner->lock);
    vector_push(NULL, &planner->jobs, job);
    pthread_cond_signal(&planner->has_work);
    pthread_mutex_unlock(&planner->lock);
}

void planner_add(struct planner *planner, struct elf_file *file, const char *name, int handle)
{
    add_job(planner, (struct job){.file = file,
                                  .name = arena_printf(&file->arena, "%s", name),
                                  .handle = handle,
                                  .status = file->status,
                                  .cannot_be_late = planner->bundle->program_runtime == RUNTIME_USER &&
                                                    elf_file_is_go(file)});
}

void planner_add_supplement(struct planner *planner, struct elf_file *file, struct supplement_order order)
{
    add_job(planner, (struct job){.file = file, .handle = -1, .order = order});
}

struct file_plan *planner_take(struct planner *planner)
{
    eventfd_t ignored;
    pthread_mutex_lock(&planner->lock);
    struct file_plan *plan =
        planner->taken < planner->made ? planner->jobs.items[planner->taken++].plan : NULL;
    if (!plan)
        eventfd_read(planner->event, &ignored);
    if (planner_is_idle(planner))
        planner->jobs.count = planner->made = planner->taken = 0;
    pthread_mutex_unlock(&planner->lock);
    return plan;
}

bool planner_is_worth_waiting_for(const struct planner *planner, int64_t longest_pause)
{
    bool must = !planner->may_be_running || planner_is_idle(planner);
    for (size_t i = planner->taken; i < planner->jobs.count; i++)
        must |= planner->jobs.items[i].cannot_be_late;
    return must || (cpu_time(planner) - planner->started_cpu < longest_pause &&
                    clock_now() - planner->started < LONGEST_WAIT);
}
