/* How long a thread has been asleep. Once it has woken, nothing says when its call began.
 *
 * /proc/TID/sched has the time at which it last ran, by a clock of its CPU's that leaves out interrupts and
 * stolen time. Only a thread on that CPU can read the same clock. Every error makes the sleep seem shorter,
 * so no timeout ends early. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/inprocess/calls/calls.h"
#include "support/system/clock.h"
#include "support/system/file.h"

enum {
    FIELD_STATE = 3,
    FIELD_CPU = 39,
    DRIFT_DIVISOR = 1000, /* NTP may slow the clock of timeouts by half of this share */
};

#define CALIBRATION_LIFE (100 * MILLISECOND)

static char *read_entry(struct arena *arena, pid_t tid, const char *name)
{
    return file_read_text(arena, arena_printf(arena, "/proc/%d/task/%d/%s", tid, tid, name));
}

/* A line such as "se.exec_start : 2485107.031366" gives millionths. -1 if there is none. */
static int64_t scheduler_value(const char *text, const char *name)
{
    char *next = text ? strstr(text, name) : NULL;
    next = next ? strchr(next, ':') : NULL;
    if (!next)
        return -1;
    int64_t whole = strtoll(next + 1, &next, 10);
    return *next == '.' ? whole * MILLISECOND + strtoll(next + 1, NULL, 10) : whole;
}

static int cpu_of_sleeper(struct arena *arena, pid_t tid)
{
    const char *field = read_entry(arena, tid, "stat");
    field = field ? strrchr(field, ')') : NULL;
    if (!field || strncmp(field, ") S", strlen(") S")) != 0)
        return -1;
    for (int i = FIELD_STATE; field && i <= FIELD_CPU; i++)
        field = strchr(field + 1, ' ');
    return field ? (int)strtol(field, NULL, 10) : -1;
}

/* What to add to the CPU's clock to get ours. */
static bool find_offset(struct arena *arena, int cpu, int64_t *offset)
{
    static struct {
        int64_t offset, expiry;
    } known[CPU_SETSIZE];
    if (cpu < 0 || cpu >= CPU_SETSIZE)
        return false;
    if (clock_now() >= known[cpu].expiry) {
        cpu_set_t allowed;
        cpu_set_t one;
        CPU_ZERO(&one);
        CPU_SET((size_t)cpu, &one);
        if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 ||
            sched_setaffinity(0, sizeof one, &one) != 0)
            return false;
        /* Asking for its own CPU time brings a thread's entry up to date. */
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &(struct timespec){0});
        int64_t there = scheduler_value(read_entry(arena, gettid(), "sched"), "se.exec_start");
        int64_t now = clock_now();
        sched_setaffinity(0, sizeof allowed, &allowed);
        if (there <= 0)
            return false;
        known[cpu].offset = now - there;
        known[cpu].expiry = now + CALIBRATION_LIFE;
    }
    *offset = known[cpu].offset;
    return true;
}

struct sleep sleep_observe(pid_t tid)
{
    struct arena arena = {0};
    struct sleep sleep = {0};
    const char *call = read_entry(&arena, tid, "syscall");
    if (call && *call != 'r' && call_may_time_out(strtoll(call, NULL, 10))) {
        const char *text = read_entry(&arena, tid, "sched");
        int64_t last_ran = scheduler_value(text, "se.exec_start");
        int64_t offset;
        if (last_ran > 0 && find_offset(&arena, cpu_of_sleeper(&arena, tid), &offset)) {
            int64_t since = last_ran + offset;
            sleep = (struct sleep){since + (clock_now() - since) / DRIFT_DIVISOR,
                                   (uint64_t)scheduler_value(text, "nr_voluntary_switches")};
        }
    }
    arena_free(&arena);
    return sleep;
}

int64_t sleep_start(const struct sleep *sleep, pid_t tid)
{
    int64_t now = clock_now();
    /* The stop is one switch more. */
    bool is_same = sleep->since && sleep->since < now &&
                   tracee_status(tid, "voluntary_ctxt_switches", 10) == sleep->switches + 1;
    return is_same ? sleep->since : now;
}
