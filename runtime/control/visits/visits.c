#include "runtime/control/visits/visits.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "abi/builtin_numbers.h"
#include "runtime/control/visits/look.h"
#include "runtime/follow/obstacle.h"
#include "runtime/maps/expected_files.h"
#include "runtime/tracee.h"
#include "support/report.h"
#include "support/system/clock.h"
#include "support/system/file.h"
#include "support/system/thread.h"

/* A visit to a running thread stands for no more than this. */
#define LONGEST_GAP (50 * MILLISECOND)

enum {
    /* How many times as long as a piece of work took, the next one waits */
    REST_AFTER_TURN = 4,
    REST_AFTER_SEARCH = 50,
    /* proc(5) numbers them from 1. */
    FIELD_STATE = 3,
    FIELD_USER_TIME = 14,
};

struct known_thread {
    pid_t tid;
    int64_t visited_time; /* of its CPU time, what visits have stood for */
    int64_t passed_turns; /* which its next visit stands for too */
    uint64_t switches;    /* a count of them up to which it is still in the wait of its last visit */
};

typedef VECTOR(struct known_thread) known_thread_list;

struct visits {
    struct look look; /* first, so that a struct visited_thread leads here */
    struct session *session;
    const struct bundle_probe *periodic; /* or NULL */
    struct stat own_program;
    pid_list processes, mapped;
    known_thread_list threads; /* by id */
    int64_t last_turn, next_turn, next_search;
    bool has_warned;

    /* Of the visit at hand */
    struct known_thread *thread;
    enum visited_threads which;
    char state;
    int64_t turns;
    bool is_same;
};

static char *read_entry(struct arena *arena, pid_t tid, const char *name)
{
    return file_read_text(arena, arena_printf(arena, "/proc/%d/task/%d/%s", tid, tid, name));
}

static int64_t exact_cpu_time(pid_t tid)
{
    struct arena arena = {0};
    const char *text = read_entry(&arena, tid, "schedstat");
    int64_t time = text ? strtoll(text, NULL, 10) : 0;
    arena_free(&arena);
    return time;
}

/* A thread that is ready to run may have just woken, and then it has spent no time where it stands. So one
 * that sleeps does not count if it is in a system call and has no CPU. */
static bool look_at_running(struct visits *visits)
{
    struct look *look = &visits->look;
    struct known_thread *thread = visits->thread;
    struct arena arena = {0};
    const char *counts = read_entry(&arena, look->tid, "schedstat");
    uint64_t arrivals = counts && strrchr(counts, ' ') ? strtoull(strrchr(counts, ' '), NULL, 10) : 0;
    arena_free(&arena);
    uint64_t switches = look_count_switches(look->tid);
    bool may_have_woken = switches > thread->switches && arrivals &&
                          arrivals <= switches + tracee_status(look->tid, "nonvoluntary_ctxt_switches", 10);
    thread->switches = switches;
    look_first(look, visits->state);
    bool counts_here = !look->is_waiting && look->refusal != ESRCH && !(may_have_woken && look->is_in_call);
    thread->passed_turns = counts_here ? 0 : visits->turns;
    thread->visited_time -= thread->passed_turns * visits->periodic->attachment.visit.period;
    return counts_here;
}

static int64_t answer(struct visited_thread *visit, int64_t question)
{
    struct visits *visits = (struct visits *)visit;
    struct look *look = &visits->look;
    switch (question) {
    case VISIT_LOOK:
        if (visits->which == VISIT_RUNNING)
            return look_at_running(visits);
        look_first(look, visits->state);
        return visits->which != VISIT_WAITING || look->is_waiting;
    case VISIT_LOOK_IF_MOVED:
        return look_if_moved(look);
    case VISIT_LOOK_CLOSER:
        return look_closer(look, visits->state);
    case VISIT_TURNS:
        return visits->turns;
    case VISIT_IS_SAME:
        return visits->is_same;
    case VISIT_STATE:
        return visits->state;
    case VISIT_CALL:
        return look->call == SYS_restart_syscall ? -1 : look->call;
    default:
        return exact_cpu_time(look->tid);
    }
}

static bool read_user(struct control_context *context, void *into, uint64_t address, uint64_t size)
{
    return look_read((struct look *)context->visit, into, address, size);
}

/* ---- Finding threads ---- */

/* The command is a copy of tscript until its exec. */
static bool is_launcher(const struct visits *visits, struct arena *arena, pid_t pid)
{
    struct stat program;
    return visits->session->options->command && pid == visits->session->target.pid &&
           stat(arena_printf(arena, "/proc/%d/exe", pid), &program) == 0 &&
           program.st_ino == visits->own_program.st_ino && program.st_dev == visits->own_program.st_dev &&
           !pid_list_has(&visits->mapped, pid);
}

static void find_processes(struct visits *visits, struct arena *arena)
{
    int64_t start = clock_now();
    if (start < visits->next_search)
        return;
    const struct selection *selection = &visits->session->options->selection;
    pid_list living = selection_find(arena, selection, getpid());
    vector_each(pid, &visits->processes)
        if (tracee_state(*pid))
            vector_push(arena, &living, *pid);
    pid_list family = selection_family(arena, selection, &living, getpid());
    pid_list mapped = {0};
    visits->processes.count = 0;
    vector_each(pid, &family) {
        vector_push(NULL, &visits->processes, *pid);
        if (pid_list_has(&visits->mapped, *pid))
            vector_push(NULL, &mapped, *pid);
    }
    free(visits->mapped.items);
    visits->mapped = mapped;
    visits->next_search = clock_now() + REST_AFTER_SEARCH * (clock_now() - start);
}

/* False if it has gone. The time is in whole ticks of the clock that /proc counts by. */
static bool describe(struct arena *arena, struct subject *subject, char *state, int64_t *cpu_time)
{
    char *text = read_entry(arena, (pid_t)subject->tid, "stat");
    char *name = text ? strchr(text, '(') : NULL;
    char *field = name ? strrchr(name, ')') : NULL;
    if (!field)
        return false;
    snprintf(subject->name, sizeof subject->name, "%.*s", (int)(field - name - 1), name + 1);
    *state = field[strlen(") ")];
    for (int i = FIELD_STATE; field && i <= FIELD_USER_TIME; i++)
        field = strchr(field + 1, ' ');
    int64_t ticks = field ? strtoll(field, &field, 10) : 0;
    ticks += field ? strtoll(field, NULL, 10) : 0;
    *cpu_time = ticks * (SECOND / sysconf(_SC_CLK_TCK));
    return *state != 'Z' && *state != 'X';
}

static int compare_threads(const void *left, const void *right)
{
    return ((const struct known_thread *)left)->tid - ((const struct known_thread *)right)->tid;
}

/* ---- Visits ---- */

static void explain_refusal(struct visits *visits, struct arena *arena, pid_t pid)
{
    int refusal = visits->look.refusal;
    if (visits->has_warned || !refusal || refusal == ESRCH || refusal == ETIMEDOUT ||
        visits->look.is_waiting || tracee_is_ending(visits->look.tid) ||
        tracee_status(visits->look.tid, "TracerPid", 10) == (uint64_t)visits->session->target.supervisor)
        return;
    visits->has_warned = true;
    report_warning("the running threads of process %d lack their native frames, as they cannot be paused: %s",
                   pid, refusal == ENOEXEC ? "it is a 32-bit program" : trace_refusal(arena, pid, refusal));
}

static void visit(struct visits *visits, const struct bundle_probe *probe, const struct subject *subject)
{
    struct session *session = visits->session;
    struct control_context *context = session->context;
    struct control_context before = *context;
    look_start(&visits->look, (pid_t)subject->tid);
    context->visit = &visits->look.visit;
    context->read_user = read_user;
    handlers_run_for(session, probe, subject);
    look_end(&visits->look);
    context->visit = before.visit;
    context->read_user = before.read_user;
}

/* A thread that is ready to run may be waiting for a CPU, so its visits may not stand for more than it has
 * had. */
static bool is_due(struct visits *visits, struct known_thread *thread, int64_t cpu_time, int64_t turns)
{
    visits->turns = turns;
    visits->is_same = false;
    if (visits->which == VISIT_WAITING && visits->state != 'R') {
        uint64_t switches = look_count_switches(thread->tid);
        visits->is_same = switches <= thread->switches;
        thread->switches = switches;
    }
    if (visits->which != VISIT_RUNNING)
        return visits->which != VISIT_WAITING || visits->state != 'R';
    int64_t period = visits->periodic->attachment.visit.period;
    int64_t owed = (cpu_time + SECOND / sysconf(_SC_CLK_TCK) - thread->visited_time) / period;
    turns += thread->passed_turns;
    visits->turns = visits->state != 'R' ? 0 : owed < turns ? owed : turns;
    visits->turns = visits->turns > 0 ? visits->turns : 0;
    thread->visited_time += visits->turns * period;
    int64_t most = LONGEST_GAP > period ? LONGEST_GAP / period : 1;
    if (visits->turns > most) {
        FETCH_AND_ADD(visits->session->region.header->losses[LOSS_VISIT], (uint64_t)(visits->turns - most));
        visits->turns = most;
    }
    return visits->turns;
}

static void visit_threads(struct visits *visits, const struct bundle_probe *probe, pid_t pid, int64_t turns,
                          known_thread_list *seen)
{
    struct session *session = visits->session;
    struct arena arena = {0};
    pid_list threads = is_launcher(visits, &arena, pid) ? (pid_list){0} : tracee_threads(&arena, pid);
    vector_each(tid, &threads) {
        struct subject subject = {.pid = pid, .tid = *tid};
        int64_t cpu_time;
        if (!describe(&arena, &subject, &visits->state, &cpu_time))
            continue;
        struct known_thread thread = {.tid = *tid, .visited_time = cpu_time};
        const struct known_thread *known =
            visits->threads.count ? bsearch(&thread, visits->threads.items, visits->threads.count,
                                            sizeof thread, compare_threads)
                                  : NULL;
        thread = known ? *known : thread;
        if (is_due(visits, &thread, cpu_time, turns)) {
            if (session->maps_keeper && !pid_list_has(&visits->mapped, pid)) {
                user_maps_look_at(session->maps_keeper, pid);
                vector_push(NULL, &visits->mapped, pid);
                if (!describe(&arena, &subject, &visits->state, &cpu_time)) {
                    FETCH_AND_ADD(session->region.header->losses[LOSS_VISIT], (uint64_t)visits->turns);
                    continue;
                }
            }
            visits->thread = &thread;
            visit(visits, probe, &subject);
            explain_refusal(visits, &arena, pid);
            /* A pause is one switch, and going back to the wait another. */
            thread.switches +=
                visits->look.has_paused && !visits->look.refusal ? 1 + visits->look.is_waiting : 0;
        }
        vector_push(NULL, seen, thread);
    }
    arena_free(&arena);
}

static void visit_all(struct visits *visits, const struct bundle_probe *probe, int64_t turns)
{
    struct arena arena = {0};
    known_thread_list seen = {0};
    visits->which = (enum visited_threads)probe->attachment.visit.threads;
    find_processes(visits, &arena);
    vector_each(pid, &visits->processes)
        visit_threads(visits, probe, *pid, turns, &seen);
    if (seen.count)
        qsort(seen.items, seen.count, sizeof *seen.items, compare_threads);
    free(visits->threads.items);
    visits->threads = seen;
    arena_free(&arena);
}

struct visits *visits_start(struct session *session)
{
    if (!bundle_has_probe(session->bundle, PROBE_VISIT) || !session->target.pid)
        return NULL;
    struct visits *visits = arena_new(NULL, struct visits);
    visits->session = session;
    visits->look.visit.answer = answer;
    visits->look.target = &session->target;
    stat("/proc/self/exe", &visits->own_program);
    vector_push(NULL, &visits->processes, session->target.pid);
    vector_each(pid, &session->options->processes)
        vector_push(NULL, &visits->processes, *pid);
    vector_each(probe, &session->bundle->probes)
        if (probe->attachment.kind == PROBE_VISIT && probe->attachment.visit.threads >= VISIT_RUNNING &&
            !bundle_has_events(session->bundle))
            visits->periodic = probe;
    if (!visits->periodic)
        return visits;
    /* Or else it would get a CPU mostly where the target calls the scheduler. */
    thread_ask_short_turns();
    if (session->maps_keeper && session->options->command)
        user_maps_expect_command(session->maps_keeper, session->options->command, &(text_list){0});
    vector_each(pid, &session->options->processes)
        if (session->maps_keeper)
            user_maps_look_at(session->maps_keeper, *pid);
    return visits;
}

void visits_make_once(struct visits *visits, enum visited_threads which)
{
    if (!visits)
        return;
    vector_each(probe, &visits->session->bundle->probes) {
        if (probe->attachment.kind == PROBE_VISIT && probe->attachment.visit.threads == which) {
            visits->next_search = 0;
            visit_all(visits, probe, 1);
        }
    }
}

/* Turns that are missed, as the last took long, count towards the next. */
int64_t visits_take_turn(struct visits *visits)
{
    if (!visits || !visits->periodic)
        return INT64_MAX;
    int64_t start = clock_now();
    int64_t period = visits->periodic->attachment.visit.period;
    if (start < visits->next_turn)
        return visits->next_turn;
    int64_t turns = visits->last_turn ? (start - visits->last_turn) / period : 1;
    visits->last_turn = visits->last_turn ? visits->last_turn + turns * period : start;
    visit_all(visits, visits->periodic, turns);
    int64_t rest = REST_AFTER_TURN * (clock_now() - start);
    int64_t earliest = start + (rest < LONGEST_GAP / 2 ? rest : LONGEST_GAP / 2);
    visits->next_turn = visits->last_turn + period > earliest ? visits->last_turn + period : earliest;
    return visits->next_turn;
}

void visits_stop(struct visits *visits)
{
    if (!visits)
        return;
    free(visits->processes.items);
    free(visits->mapped.items);
    free(visits->threads.items);
    free(visits);
}
