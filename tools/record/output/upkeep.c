#include "tools/record/output/upkeep.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "arch/order.h"
#include "support/report.h"
#include "support/system/clock.h"
#include "support/system/file.h"
#include "tools/record/children.h"
#include "tools/record/output/memory.h"
#include "tools/record/output/snapshots.h"

#define CHILD_PATIENCE (20 * SECOND)
/* For one that has let an earlier order pass. New programs wait meanwhile. */
#define SHORT_PATIENCE (100 * MILLISECOND)
#define SIZE_CHECK_PERIOD (10 * MILLISECOND)
#define DEFAULT_MIN_INTERVAL SECOND
#define NEVER INT64_MAX

/* Its end is left to be collected. */
static bool is_running(pid_t child)
{
    siginfo_t ending = {0};
    return waitid(P_PID, (id_t)child, &ending, WEXITED | WNOHANG | WNOWAIT) == 0 && !ending.si_pid;
}

static bool has_obeyed(const struct child *child)
{
    return LOAD_ACQUIRE(child->mailbox->done) == child->mailbox->given;
}

/* A child that ends has put all its events away too. */
static void give_order(struct recorder *recorder, enum order_kind kind)
{
    int64_t time = clock_steady() + recorder->clock_offset;
    int64_t start = clock_now();
    vector_each(child, &recorder->children) {
        child->mailbox->kind = kind;
        child->mailbox->time = time;
        FETCH_AND_ADD(child->mailbox->given, 1);
    }
    vector_each(child, &recorder->children) {
        bool was_silent = child->mailbox->given - LOAD_ACQUIRE(child->mailbox->done) > 1;
        int64_t deadline = start + (was_silent ? SHORT_PATIENCE : CHILD_PATIENCE);
        while (!has_obeyed(child) && is_running(child->pid) && clock_now() < deadline)
            clock_sleep(500 * MICROSECOND);
        if (!has_obeyed(child) && is_running(child->pid) && (!was_silent || kind == ORDER_FLUSH))
            report_warning(
                "the recorder's process %d does not answer, so the events of %s are not up to date",
                child->pid, child->stem);
    }
}

void upkeep_flush(struct recorder *recorder)
{
    give_order(recorder, ORDER_FLUSH);
}

/* A schedule that keeps failing must not fill the log. */
static void note_outcome(struct recorder *recorder, bool ok, const struct problem *problem)
{
    if (!ok && !recorder->upkeep.has_failed) {
        report_error("%s", problem->text);
        FETCH_AND_ADD(recorder->tally->failures, 1);
    }
    recorder->upkeep.has_failed = !ok;
}

bool upkeep_rotate(struct recorder *recorder, char name[CHUNK_NAME_BYTES])
{
    struct arena arena = {0};
    struct problem problem;
    const char *output = recorder->recording.output;
    bool ok = chunks_begin(&arena, output, &problem);
    if (ok) {
        text_list busy = {0};
        give_order(recorder, ORDER_ROTATE);
        /* One that has obeyed and then ended has left a trace of the next chunk. */
        vector_each(child, &recorder->children)
            if (is_running(child->pid) || has_obeyed(child))
                vector_push(&arena, &busy, child->mailbox->folder);
        ok = chunks_finish(&arena, output, &busy, recorder->tally, name, &problem);
    }
    STORE_UNORDERED(recorder->tally->chunk_bytes, 0);
    note_outcome(recorder, ok, &problem);
    arena_free(&arena);
    return ok;
}

/* The timer keeps its beat, whatever other rotations there are. Returns when to look again. */
static int64_t rotate_if_due(struct recorder *recorder)
{
    const struct rotation_schedule *schedule = &recorder->recording.settings.rotation;
    struct upkeep *upkeep = &recorder->upkeep;
    int64_t period = (int64_t)schedule->period * MICROSECOND;
    int64_t now = clock_now();
    if (period != upkeep->period) {
        upkeep->period = period;
        upkeep->next_rotation = now + period;
    }
    bool is_time = period && now >= upkeep->next_rotation;
    if (is_time || (schedule->size && LOAD_UNORDERED(recorder->tally->chunk_bytes) >= schedule->size))
        upkeep_rotate(recorder, (char[CHUNK_NAME_BYTES]){0});
    now = clock_now();
    if (is_time)
        upkeep->next_rotation += ((now - upkeep->next_rotation) / period + 1) * period;
    int64_t next = period ? upkeep->next_rotation : NEVER;
    return schedule->size && now + SIZE_CHECK_PERIOD < next ? now + SIZE_CHECK_PERIOD : next;
}

static void write_requested(struct recorder *recorder)
{
    const struct snapshot_request *request = &recorder->upkeep.request;
    struct tally *tally = recorder->tally;
    struct snapshot_order order = {.name = *request->name ? request->name : NULL};
    if (request->since > 0 &&
        __builtin_add_overflow(request->since, recorder->clock_offset, &order.limits.since))
        order.limits.since = INT64_MAX;
    struct snapshot_result result;
    struct problem problem;
    bool ok = snapshots_write(&recorder->store, &recorder->recording, tally, order, &result, &problem);
    if (!ok && !FETCH_AND_ADD(tally->failures, 1))
        report_error("%s", problem.text);
    FETCH_AND_ADD(tally->requests, request->count);
    FETCH_AND_ADD(tally->granted, result.path != NULL);
    FETCH_AND_ADD(tally->merged, result.path ? request->count - 1 : 0);
}

/* A request that comes too soon waits, and later ones join it. A process of its own writes the snapshot, as
 * programs that are starting wait for the recorder. Returns when to look again. */
static int64_t snapshot_if_due(struct recorder *recorder)
{
    struct upkeep *upkeep = &recorder->upkeep;
    if (upkeep->requests < 0 || (upkeep->snapshot_writer && is_running(upkeep->snapshot_writer)))
        return NEVER;
    upkeep->snapshot_writer = 0;
    requests_take(upkeep->requests, &upkeep->request);
    if (!upkeep->request.count)
        return NEVER;
    if (clock_now() < upkeep->next_snapshot)
        return upkeep->next_snapshot;
    uint64_t interval = recorder->recording.settings.flight.min_interval;
    upkeep->next_snapshot = clock_now() + (interval ? (int64_t)interval * MICROSECOND : DEFAULT_MIN_INTERVAL);
    upkeep_flush(recorder);
    pid_t pid = fork();
    if (pid == 0) {
        write_requested(recorder);
        _exit(EXIT_SUCCESS);
    }
    if (pid < 0)
        return upkeep->next_snapshot;
    upkeep->snapshot_writer = pid;
    upkeep->request.count = 0;
    return NEVER;
}

void upkeep_hold_memory(struct recorder *recorder)
{
    for (enum domain domain = DOMAIN_KERNEL; domain <= DOMAIN_USER; domain++)
        flight_memory_hold(&recorder->store, recorder->recording.name, domain,
                           &recorder->upkeep.rings[domain]);
}

bool upkeep_begin(struct recorder *recorder)
{
    recorder->upkeep = (struct upkeep){.rings = {-1, -1, -1}, .requests = -1};
    upkeep_hold_memory(recorder);
    if (!recorder->tally->chunk_start)
        recorder->tally->chunk_start = clock_wall() / SECOND;
    if (!recorder->recording.settings.flight.is_on ||
        (recorder->upkeep.requests = requests_open(&recorder->store, recorder->recording.name)) >= 0)
        return true;
    report_error("cannot write in '%s': %s", recorder->store.folder, strerror(errno));
    return false;
}

int upkeep_turn(struct recorder *recorder)
{
    int64_t next =
        recorder->recording.settings.flight.is_on ? snapshot_if_due(recorder) : rotate_if_due(recorder);
    if (next == NEVER)
        return -1;
    int64_t wait = (next - clock_now() + MILLISECOND - 1) / MILLISECOND;
    return wait < 0 ? 0 : wait < INT_MAX ? (int)wait : INT_MAX;
}

void upkeep_end(struct recorder *recorder)
{
    struct upkeep *upkeep = &recorder->upkeep;
    if (upkeep->requests < 0)
        return;
    if (upkeep->snapshot_writer)
        TEMP_FAILURE_RETRY(waitpid(upkeep->snapshot_writer, NULL, 0));
    unlink(store_path(&recorder->store, recorder->recording.name, REQUESTS_SUFFIX));
    requests_take(upkeep->requests, &upkeep->request);
    if (upkeep->request.count)
        write_requested(recorder);
    file_close(&upkeep->requests);
    for (enum domain domain = DOMAIN_KERNEL; domain <= DOMAIN_USER; domain++)
        flight_memory_let_go(&recorder->store, recorder->recording.name, domain, &upkeep->rings[domain]);
}
