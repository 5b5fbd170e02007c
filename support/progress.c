#include "support/progress.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/system/clock.h"
#include "support/system/file.h"
#include "support/system/thread.h"

#define PATIENCE SECOND
#define INTERVAL (200 * MILLISECOND)

enum {
    MAX_DEPTH = 8,
    MAX_COLUMNS = 120,
};

static const char ERASE[] = "\r\033[K";

static struct {
    pthread_mutex_t lock;
    pthread_cond_t has_ended;
    pthread_t painter;
    bool has_painter, is_shown, has_yielded;
    const char *steps[MAX_DEPTH];
    size_t depth;
    int64_t start, next_paint;
    _Atomic(uint64_t) done, total;
} state = {.lock = PTHREAD_MUTEX_INITIALIZER, .has_ended = PTHREAD_COND_INITIALIZER};

static void erase(void)
{
    if (state.is_shown)
        file_write_descriptor(STDERR_FILENO, ERASE, strlen(ERASE));
    state.is_shown = false;
}

static void paint(void)
{
    /* A job in the background leaves the terminal to the one in front. */
    pid_t front = tcgetpgrp(STDERR_FILENO);
    if (state.has_yielded || (front >= 0 && front != getpgrp()))
        return;
    char count[64] = "";
    uint64_t done = state.done;
    uint64_t total = state.total;
    if (total)
        snprintf(count, sizeof count, ": %" PRIu64 " of %" PRIu64, done, total);
    else if (done)
        snprintf(count, sizeof count, ": %" PRIu64, done);
    /* A line that wrapped could not be erased. */
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    size_t columns = window.ws_col && window.ws_col < MAX_COLUMNS ? window.ws_col : MAX_COLUMNS;
    char line[sizeof ERASE + MAX_COLUMNS];
    snprintf(line, strlen(ERASE) + columns, "%stscript: %s%s (%" PRId64 " s)", ERASE,
             state.steps[(state.depth < MAX_DEPTH ? state.depth : MAX_DEPTH) - 1], count,
             (clock_now() - state.start) / SECOND);
    file_write_descriptor(STDERR_FILENO, line, strlen(line));
    state.is_shown = true;
}

static void *keep_painting(void *unused)
{
    pthread_mutex_lock(&state.lock);
    while (state.depth) {
        if (clock_now() >= state.next_paint) {
            paint();
            state.next_paint = clock_now() + INTERVAL;
        }
        struct timespec deadline = clock_span(state.next_paint);
        pthread_cond_clockwait(&state.has_ended, &state.lock, CLOCK_MONOTONIC, &deadline);
    }
    erase();
    pthread_mutex_unlock(&state.lock);
    return unused;
}

/* A child of fork has no painter, and may have been born with the lock held. */
static void forget_in_child(void)
{
    pthread_mutex_init(&state.lock, NULL);
    pthread_cond_init(&state.has_ended, NULL);
    state.has_painter = state.is_shown = false;
    state.depth = 0;
}

static void give_up(void)
{
    pthread_mutex_lock(&state.lock);
    state.has_yielded = true;
    erase();
    pthread_mutex_unlock(&state.lock);
}

static bool start_painter(void)
{
    static bool is_prepared;
    const char *terminal = getenv("TERM");
    if (!isatty(STDERR_FILENO) || (terminal && strcmp(terminal, "dumb") == 0))
        return false;
    is_prepared = is_prepared || (pthread_atfork(NULL, NULL, forget_in_child) == 0 && atexit(give_up) == 0);
    state.has_yielded = false;
    state.start = clock_now();
    state.next_paint = state.start + PATIENCE;
    return is_prepared && thread_start(&state.painter, keep_painting, NULL);
}

void progress_begin(const char *what)
{
    pthread_mutex_lock(&state.lock);
    if (state.depth < MAX_DEPTH)
        state.steps[state.depth] = what;
    progress_count(0, 0);
    if (state.depth++ == 0)
        state.has_painter = start_painter();
    pthread_mutex_unlock(&state.lock);
}

void progress_end(void)
{
    pthread_mutex_lock(&state.lock);
    state.depth -= state.depth != 0;
    progress_count(0, 0);
    pthread_mutex_unlock(&state.lock);
    if (state.depth || !state.has_painter)
        return;
    pthread_cond_signal(&state.has_ended);
    pthread_join(state.painter, NULL);
    state.has_painter = false;
}

void progress_count(uint64_t done, uint64_t total)
{
    atomic_store_explicit(&state.done, done, memory_order_relaxed);
    atomic_store_explicit(&state.total, total, memory_order_relaxed);
}

void progress_clear(void)
{
    pthread_mutex_lock(&state.lock);
    erase();
    int64_t later = clock_now() + INTERVAL;
    state.next_paint = later > state.next_paint ? later : state.next_paint;
    pthread_mutex_unlock(&state.lock);
}

/* A pipe may lead to a pager, or to a filter that prints. */
void progress_yield_to(int descriptor)
{
    struct stat status;
    if (state.has_painter && !state.has_yielded &&
        (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)))
        give_up();
}
