#include "runtime/select/finder.h"

#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#include "support/system/clock.h"
#include "support/system/file.h"
#include "support/system/thread.h"

#define TICK (4 * MILLISECOND)
#define YOUTH (2 * SECOND)
#define SURVEY_PERIOD SECOND

enum {
    MOST_NEWCOMERS = 4096,
    AGE_PER_PAUSE = 8,
    /* It rests for so many times the CPU time of a tick, and of a survey. */
    REST_AFTER_TICK = 20,
    REST_AFTER_SURVEY = 100,
};

struct newcomer {
    pid_t pid;
    int64_t arrival, due;
};

struct finder {
    const struct selection *selection;
    pid_t own;
    int event;
    pid_t latest;
    VECTOR(struct newcomer) newcomers;

    pthread_mutex_t lock; /* of `found` */
    pid_list found;
};

static int64_t cpu_time(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * SECOND + used.tv_nsec;
}

static pid_t latest_id(void)
{
    char *text = file_read_text(NULL, "/proc/loadavg");
    const char *field = text ? strrchr(text, ' ') : NULL;
    pid_t id = field ? (pid_t)strtol(field, NULL, 10) : 0;
    free(text);
    return id;
}

static void offer(struct finder *finder, pid_t pid)
{
    pthread_mutex_lock(&finder->lock);
    if (!pid_list_has(&finder->found, pid))
        vector_push(NULL, &finder->found, pid);
    eventfd_write(finder->event, 1);
    pthread_mutex_unlock(&finder->lock);
}

static void add_newcomer(struct finder *finder, pid_t pid, int64_t now)
{
    if (finder->newcomers.count < MOST_NEWCOMERS)
        vector_push(NULL, &finder->newcomers, (struct newcomer){pid, now, now});
}

/* False if the ids have wrapped, or there are too many new ones. */
static bool greet_newcomers(struct finder *finder, int64_t now)
{
    pid_t before = finder->latest;
    finder->latest = latest_id();
    if (finder->latest < before || finder->latest - before > MOST_NEWCOMERS)
        return false;
    for (pid_t pid = before + 1; pid <= finder->latest; pid++)
        add_newcomer(finder, pid, now);
    return true;
}

/* An id is handed out a moment before its process can be seen, so the first look settles nothing. */
static void review_newcomers(struct finder *finder, int64_t now)
{
    size_t kept = 0;
    vector_each(newcomer, &finder->newcomers) {
        int64_t age = now - newcomer->arrival;
        enum selection_verdict verdict = SELECTION_NOT_NOW;
        if (now >= newcomer->due) {
            verdict = selection_judge(finder->selection, newcomer->pid, finder->own);
            newcomer->due = now + age / AGE_PER_PAUSE;
        }
        if (verdict == SELECTION_MET)
            offer(finder, newcomer->pid);
        if (verdict == SELECTION_SOON)
            newcomer->arrival = newcomer->due = now;
        if (verdict == SELECTION_SOON || (verdict == SELECTION_NEVER && !age) ||
            (verdict == SELECTION_NOT_NOW && age < YOUTH))
            finder->newcomers.items[kept++] = *newcomer;
    }
    finder->newcomers.count = kept;
}

static void survey(struct finder *finder)
{
    struct arena arena = {0};
    pid_list selected = selection_find(&arena, finder->selection, finder->own);
    vector_each(pid, &selected)
        offer(finder, *pid);
    arena_free(&arena);
}

static int64_t rest_since(int64_t cpu_start, int64_t factor, int64_t least)
{
    int64_t rest = factor * (cpu_time() - cpu_start);
    return rest > least ? rest : least;
}

static void *keep_looking(void *argument)
{
    struct finder *finder = argument;
    thread_ask_short_turns();
    for (int64_t next_survey = 0;;) {
        int64_t now = clock_now();
        int64_t cpu_start = cpu_time();
        bool is_in_step = greet_newcomers(finder, now);
        review_newcomers(finder, now);
        int64_t rest = rest_since(cpu_start, REST_AFTER_TICK, TICK);
        if (!is_in_step || now >= next_survey) {
            cpu_start = cpu_time();
            survey(finder);
            next_survey = now + rest_since(cpu_start, REST_AFTER_SURVEY, SURVEY_PERIOD);
        }
        clock_sleep(rest);
    }
    return NULL;
}

struct finder *finder_start(const struct selection *selection, pid_t own)
{
    struct finder *finder = arena_new(NULL, struct finder);
    *finder = (struct finder){.selection = selection,
                              .own = own,
                              .event = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC),
                              .latest = latest_id()};
    pthread_mutex_init(&finder->lock, NULL);
    pthread_t thread;
    if (finder->event >= 0 && thread_start(&thread, keep_looking, finder))
        return finder;
    file_close(&finder->event);
    free(finder);
    return NULL;
}

int finder_descriptor(const struct finder *finder)
{
    return finder->event;
}

pid_list finder_take(struct finder *finder, struct arena *arena)
{
    pid_list taken = {0};
    eventfd_t ignored;
    pthread_mutex_lock(&finder->lock);
    eventfd_read(finder->event, &ignored);
    vector_each(pid, &finder->found)
        vector_push(arena, &taken, *pid);
    finder->found.count = 0;
    pthread_mutex_unlock(&finder->lock);
    return taken;
}
