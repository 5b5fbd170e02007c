/* A run from start to end: begin, arm, wait, disarm, end. */
#include "runtime/control/session.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "arch/arch.h"
#include "arch/threads.h"
#include "runtime/control/channels.h"
#include "runtime/control/exchange.h"
#include "runtime/control/metrics/metrics.h"
#include "runtime/control/visits/visits.h"
#include "runtime/follow/obstacle.h"
#include "runtime/maps/user_maps.h"
#include "support/progress.h"
#include "support/report.h"
#include "support/system/clock.h"
#include "support/system/interrupt.h"

/* Event handlers wake nobody, so the controller looks in on them. */
#define IDLE_POLL (10 * MILLISECOND)
#define BUSY_POLL (200 * MICROSECOND)
#define LONGEST_WAIT (3600 * SECOND)

static const struct backend *const BACKENDS[RUNTIME_KINDS] = {&user_backend, &kernel_backend,
                                                              &kernel_backend};

static int compare_order(const void *left, const void *right)
{
    const struct bundle_probe *a = *(const struct bundle_probe *const *)left;
    const struct bundle_probe *b = *(const struct bundle_probe *const *)right;
    if (a->attachment.order != b->attachment.order)
        return a->attachment.order < b->attachment.order ? -1 : 1;
    return a < b ? -1 : 1;
}

static bool show_fatal_error(struct session *session, struct fatal_error *shared)
{
    if (!LOAD_ACQUIRE(shared->ready))
        return false;
    struct fatal_error fatal = *shared;
    fatal.message[sizeof fatal.message - 1] = '\0';
    drain_flush(session);
    output_script_error(session->bundle, fatal.probe, fatal.location, fatal.message);
    STORE_UNORDERED(shared->ready, false);
    STORE_RELEASE(shared->claimed, false);
    return true;
}

/* Shows the error that ended the run, if one has come since the last call. */
static bool take_fatal_error(struct session *session)
{
    bool any = false;
    vector_each(region, &session->regions)
        any |= show_fatal_error(session, &(*region)->header->fatal);
    return any;
}

/* Runs the begin, end or error probes. False if one of them failed. */
static bool run_in_order(struct session *session, enum probe_kind kind)
{
    VECTOR(const struct bundle_probe *) probes = {0};
    vector_each(probe, &session->bundle->probes)
        if (probe->attachment.kind == kind)
            vector_push(&session->arena, &probes, probe);
    if (probes.count)
        qsort((void *)probes.items, probes.count, sizeof(const struct bundle_probe *), compare_order);
    vector_each(probe, &probes) {
        if (kind == PROBE_BEGIN && regions_share_stop(session))
            break;
        handlers_run(session, *probe);
        if (take_fatal_error(session))
            return false;
    }
    return true;
}

static bool run_ends(struct session *session)
{
    if (!session->options->state)
        return run_in_order(session, PROBE_END);
    exchange_export(session, session->options->state);
    return !take_fatal_error(session);
}

/* A timer that has fallen behind skips the turns that it missed. */
static void schedule(struct timer *timer, int64_t now)
{
    const struct timer_payload *turns = &timer->probe->attachment.timer;
    timer->due += turns->period;
    if (timer->due <= now)
        timer->due += ((now - timer->due) / turns->period + 1) * turns->period;
    if (turns->jitter) {
        uint64_t random;
        arc4random_buf(&random, sizeof random);
        timer->due += (int64_t)(random % (2 * (uint64_t)turns->jitter + 1)) - turns->jitter;
    }
}

static void start_timers(struct session *session, int64_t now)
{
    vector_each(probe, &session->bundle->probes) {
        if (probe->attachment.kind != PROBE_TIMER)
            continue;
        vector_push(&session->arena, &session->timers, (struct timer){probe, now});
        schedule(&vector_last(&session->timers), now);
    }
}

static struct timer *next_timer(struct session *session)
{
    struct timer *first = NULL;
    vector_each(timer, &session->timers)
        if (!first || timer->due < first->due)
            first = timer;
    return first;
}

static bool should_stop(const struct session *session)
{
    uint64_t skip_limit = session->bundle->skip_limit;
    return regions_share_stop(session) || interrupt_has_come() || session->output.error ||
           target_is_over(&session->target) || (skip_limit && summary_skipped(session) > skip_limit);
}

static bool tell_tap(const struct session *session)
{
    struct tap *tap = session->options->tap;
    return !tap || tap->drained(tap, summary_skipped(session) + regions_losses(session, LOSS_RECORD) +
                                         regions_errors(session));
}

static void run_beside_hits(struct session *session, const struct bundle_probe *probe,
                            const struct subject *subject)
{
    shards_merge(session);
    drain_rings(session);
    if (!regions_share_stop(session))
        handlers_run_for(session, probe, subject);
}

static void on_process(void *owner, size_t probe, const struct subject *subject)
{
    struct session *session = owner;
    run_beside_hits(session, &session->bundle->probes.items[probe], subject);
}

/* From then on, the supervisor or a probe on fork adds to the set. */
static void note_targets(struct session *session)
{
    pid_list family = {&session->target.pid, session->target.pid != 0, 0};
    if (session->bundle->needs & NEEDS_TARGET_SET && session->options->processes.count)
        family = run_family(&session->arena, session->options, getpid());
    vector_each(pid, &family)
        vector_each(region, &session->regions)
            region_note_target(*region, *pid, true);
}

/* Several at a time, so that slow timers cannot keep the news of the target's end waiting. */
static void take_messages(struct session *session, int64_t patience)
{
    enum {
        MOST_MESSAGES = 100
    };
    for (int i = 0; i < MOST_MESSAGES && interrupt_wait(session->target.channel, i ? 0 : patience); i++)
        target_receive(&session->target);
}

static void serve_maps(const struct session *session)
{
    user_maps_poll(session->maps_keeper);
    const char *warning = user_maps_take_warning(session->maps_keeper);
    if (warning)
        report_warning("%s", warning);
}

static void watch(struct session *session)
{
    int64_t start = clock_now();
    int64_t end = session->options->duration ? start + session->options->duration : INT64_MAX;
    bool has_events = bundle_has_events(session->bundle);
    bool has_channels = bundle_has_probe(session->bundle, PROBE_CHANNEL);
    int64_t poll = BUSY_POLL;
    start_timers(session, start);
    while (!should_stop(session) && tell_tap(session)) {
        struct timer *timer = next_timer(session);
        int64_t due = timer && timer->due <= end ? timer->due : end;
        serve_maps(session);
        clocks_refresh(session);
        if (session->backend->serve)
            session->backend->serve(session);
        metrics_serve(session);
        bool printed = drain_rings(session);
        if (!printed)
            drain_flush(session);
        poll = printed ? BUSY_POLL / 2 : poll * 2;
        poll = poll < IDLE_POLL ? poll : IDLE_POLL;

        int64_t next_visit = visits_take_turn(session->visits);
        int64_t wait = printed ? 0 : (next_visit < due ? next_visit : due) - clock_now();
        int64_t longest = has_events ? poll : has_channels || session->metrics ? CHANNEL_POLL : LONGEST_WAIT;
        take_messages(session, wait < longest ? wait : longest);
        if (has_channels && !should_stop(session))
            channels_serve(session->channels);
        if (clock_now() < due || should_stop(session)) {
            shards_merge_if_crowded(session);
            continue;
        }
        if (!timer || timer->due > end)
            return;
        user_maps_await(session->bundle, regions_with_maps(session));
        run_beside_hits(session, timer->probe, NULL);
        schedule(timer, clock_now());
    }
}

static void let_hits_in(struct session *session)
{
    bool is_attached = run_attaches(session->options);
    session->target.on_process = on_process;
    if (session->options->processes.count && !session->options->added_file)
        summary_warn_unmatched(session);
    if (is_attached)
        target_catch_up(&session->target);
    session->visits = visits_start(session);
    visits_make_once(session->visits, VISIT_FIRST);
    shards_start(session);
    if (is_attached)
        note_targets(session);
    metrics_start(session);
}

static void start_maps(struct session *session)
{
    const struct bundle *bundle = session->bundle;
    if (bundle->runtime == RUNTIME_USER && !bundle_follows_processes(bundle) &&
        bundle_has_probe(bundle, PROBE_VISIT))
        session->maps_keeper = user_maps_start(bundle, &session->region);
    if (run_has_target(session->options) || bundle->runtime == RUNTIME_USER)
        return;
    session->maps_keeper = user_maps_start(session->bundle, &session->region);
    pid_list everyone = session->maps_keeper ? pid_list_of_folder(&session->arena, "/proc") : (pid_list){0};
    progress_begin("reading symbols");
    /* Our own file is large, and seldom wanted. */
    vector_each(pid, &everyone)
        if (*pid != getpid())
            user_maps_look_at(session->maps_keeper, *pid);
    progress_end();
}

static void describe_run(const struct session *session, struct region_header *header)
{
    const struct run_options *options = session->options;
    header->target = session->target.pid;
    if (header == session->programs.region.header)
        header->thread_pointer_way = thread_block_can_be_borrowed();
    header->sees_starts = options->command != NULL;
    header->wait_when_full =
        options->on_full == ON_FULL_WAIT || (options->on_full == ON_FULL_DEFAULT && !run_attaches(options));
}

static bool run(struct session *session, struct problem *problem)
{
    const struct run_options *options = session->options;
    vector_each(region, &session->regions)
        describe_run(session, (*region)->header);
    note_targets(session);
    _Static_assert(STOP_NONE == 0 && (int)STOP_EXIT == (int)INTERRUPT_MARK, "a signal acts as exit() does");
    interrupt_watch(&session->region.header->stop);
    if (options->feed)
        options->feed->start(options->feed, session);

    bool ok = run_in_order(session, PROBE_BEGIN);
    bool armed = ok && !regions_share_stop(session);
    bool is_attached = true;
    if (armed) {
        /* Hits are let in only once every probe is attached, so that all of them start together. */
        ok = is_attached = session->backend->arm(session, problem);
        if (ok)
            let_hits_in(session);
    }
    drain_flush(session);
    if (ok && armed && options->tap)
        options->tap->armed(options->tap, session->target.pid);
    if (ok)
        target_release(&session->target, armed);
    if (ok && armed && options->feed)
        ok = options->feed->play(options->feed, session, problem);
    else if (ok && armed)
        watch(session);
    metrics_stop(session);
    if (armed)
        shards_stop(session);
    visits_make_once(session->visits, VISIT_LAST);
    visits_stop(session->visits);
    serve_maps(session);
    /* While the kernel removes a probe, it can keep the fork of a target that has uprobes waiting. */
    target_finish(&session->target);
    if (armed)
        session->backend->disarm(session);
    drain_rings(session);
    if (!is_attached)
        return false;
    tell_tap(session);

    ok = !take_fatal_error(session) && ok && run_ends(session);
    if (!ok)
        run_in_order(session, PROBE_ERROR);
    output_finish(&session->output);
    /* Ctrl-C reaches the command too, which is then no failure of its own. */
    if (interrupt_has_come())
        session->target.has_ended = false;
    if (!options->feed)
        problem->text[0] = '\0';
    return summary_report(session) && ok;
}

bool runtime_run(const struct bundle *bundle, const struct run_options *options, struct problem *problem)
{
    const struct arch *arch = arch_of_host(options->host);
    const struct arch *own = arch_by_name(bundle->machine);
    if (own != arch)
        return problem_set(
            problem, "the bundle is for %s, and %s is %s; 'tscript -a %s -p4 BUNDLE' compiles it for that",
            own ? own->title : "an unknown machine", options->host ? options->host->label : "this machine",
            arch->title, arch->name);
    if (options->host)
        return options->host->run(options->host, bundle, options, problem);
    struct session session = {.bundle = bundle,
                              .options = options,
                              .backend = BACKENDS[bundle->runtime],
                              .programs.descriptor = -1};
    problem->text[0] = '\0';
    if (bundle_has_probe(bundle, PROBE_PROCESS) && !run_has_target(options))
        return problem_set(
            problem, "probes on the start and end of processes need a target; add -c COMMAND or -x PID, "
                     "or use kprocess.* for the whole system");
    const struct account *user = options->command ? options->command->user : NULL;
    if (user && user->id != geteuid() && bundle->program_runtime == RUNTIME_USER &&
        bundle_has_events(bundle) && foreign_user_obstacle())
        return problem_set(problem, "%s", foreign_user_obstacle());
    target_init(&session.target, &session.arena, bundle, &session.region);
    session.target.owner = &session;
    output_open(&session.output, bundle, options);
    bool ok = metrics_open(&session, problem) && handlers_load(&session, problem) &&
              settings_apply(&session, problem);
    if (ok)
        start_maps(&session);
    ok = ok && session.backend->prepare(&session, problem) &&
         channels_open(&session, &session.channels, problem) && run(&session, problem);
    metrics_close(&session);
    channels_close(session.channels);
    interrupt_forget();
    target_finish(&session.target);
    user_maps_stop(session.maps_keeper);
    handlers_unload(&session);
    output_close(&session.output);
    arena_free(&session.arena);
    return ok;
}
