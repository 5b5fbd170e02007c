#include "tools/top/sources.h"

#include <string.h>

#include "probes/kernel/syscall_table.h"
#include "support/report.h"
#include "support/system/clock.h"
#include "tools/live/source.h"
#include "tools/record/recordings.h"
#include "tools/top/files.h"
#include "trace/ctf/follower.h"
#include "trace/lttng_names.h"
#include "trace/stored/reader.h"
#include "trace/threads.h"

/* A thread can run for seconds with no event. This one says who is running, and reads the counters. */
static const char HEARTBEAT[] = "timer.profile.freq.hz(50)";

/* All but the counters. */
static void plan_events(struct arena *arena, const struct arch *arch, struct plan *plan)
{
    static const char *const TRACEPOINTS[] = {"sched_switch", "sched_process_fork", "sched_process_exec",
                                              "sched_process_exit", "sched_process_free"};
    static const char *const CONTEXTS[] = {"pid", "tid", "ppid", "procname"};
    for (size_t i = 0; i < COUNT_OF(TRACEPOINTS); i++)
        plan_add(arena, plan, rule_plain(RULE_TRACEPOINT, DOMAIN_KERNEL, TRACEPOINTS[i]));
    for (const struct syscall *call = arch->syscalls; call->name; call++)
        if (files_need_call(lttng_call_name(call->name)))
            plan_add(arena, plan, rule_plain(RULE_SYSCALL, DOMAIN_KERNEL, call->name));
    plan_add(arena, plan, rule_plain(RULE_POINT, DOMAIN_KERNEL, HEARTBEAT));
    for (size_t i = 0; i < COUNT_OF(CONTEXTS); i++)
        text_list_add(arena, &plan->contexts[DOMAIN_KERNEL], CONTEXTS[i]);
}

bool top_check_events(const struct event_source *source, struct problem *problem)
{
    if (events_find_type(source, "thread_scheduling"))
        return true;
    bool has_switches = events_find_type(source, "sched_switch");
    bool has_calls = false;
    bool has_programs = false;
    bool has_kernel = false;
    vector_each(type, &source->types) {
        has_programs |= (*type)->domain == DOMAIN_USER;
        has_kernel |= (*type)->domain != DOMAIN_USER;
        struct call_shape shape;
        has_calls |=
            call_shape_of(source, *type, &shape) && shape.kind && threads_can_tell(source, *type, THREAD_TID);
    }
    if (!has_kernel && (has_programs || source->is_relayed))
        return true;
    if (!has_switches && !has_calls && !has_programs && !source->is_relayed)
        return problem_set(
            problem, "this trace has neither sched_switch nor system calls on files, with their threads; "
                     "'tscript top --create-local-session' records all that top needs");
    if (!has_switches)
        report_warning("this trace lacks sched_switch, so it says nothing of CPU time");
    if (!has_calls)
        report_warning("this trace lacks system calls on files, so it says nothing of I/O");
    if (source->target && !events_find_type(source, "sched_process_fork"))
        report_warning("this trace lacks sched_process_fork, so processes that began during it are left out");
    return true;
}

static bool make_plan(const struct catalogue *catalogue, const text_list *counters, struct plan *plan,
                      struct problem *problem)
{
    static const char *const USUAL[] = {"perf:page-faults", "perf:major-faults", "perf:cache-misses",
                                        "perf:branch-load-misses"};
    struct arena *arena = catalogue->options.arena;
    plan_events(arena, arch_of_host(catalogue->options.run->host), plan);
    if (counters->count > MAX_TOP_COUNTERS)
        return problem_set(problem, "top reads at most %d counters", MAX_TOP_COUNTERS);
    vector_each(name, counters) {
        const char *context = strchr(*name, ':') ? *name : arena_printf(arena, "perf:%s", *name);
        if (!catalogue_add_context(catalogue, plan, DOMAIN_KERNEL, context, problem))
            return problem_set(
                problem,
                "there is no counter '%s'; there are cycles, instructions, cache-misses, page-faults, "
                "context-switches and perf's others",
                *name);
    }
    for (size_t i = 0; i < COUNT_OF(USUAL) && !counters->count; i++)
        if (catalogue_check_context(catalogue, DOMAIN_KERNEL, USUAL[i], problem) == CONTEXT_USABLE)
            text_list_add(arena, &plan->contexts[DOMAIN_KERNEL], USUAL[i]);
    return true;
}

struct event_source *top_open_live(const struct compile_options *options, const text_list *counters,
                                   struct problem *problem)
{
    struct plan *plan = arena_new(options->arena, struct plan);
    struct catalogue *catalogue = arena_new(options->arena, struct catalogue);
    catalogue->options = *options;
    struct recording_script script = {.plan = plan,
                                      .catalogue = catalogue,
                                      .follows_target = run_has_target(options->run),
                                      .targets = options->run->processes,
                                      .runs_in_kernel = true};
    struct live_source *live =
        make_plan(catalogue, counters, plan, problem) ? live_open(&script, problem) : NULL;
    return live ? &live->source : NULL;
}

bool top_start_recording(struct arena *arena, const text_list *counters, struct recording *recording,
                         struct problem *problem)
{
    struct store store;
    *recording = (struct recording){.name = "top"};
    if (!make_plan(&(struct catalogue){.options = compile_defaults(arena)}, counters, &recording->plan,
                   problem) ||
        !store_open(&store, arena, problem))
        return false;
    text_list taken = store_names(&store);
    for (int number = 2; text_list_has(&taken, recording->name); number++)
        recording->name = arena_printf(arena, "top-%d", number);
    bool ok = recordings_create(&store, recording, problem) &&
              recordings_launch(&store, recording, &(pid_list){0}, problem);
    store_close(&store);
    return ok;
}

struct named_following {
    struct following following;
    const char *name;
};

/* A command that changes the recording holds the store until that is done. */
static bool is_restarted(const struct following *following)
{
    struct arena arena = {0};
    struct store store;
    struct problem problem;
    bool is_running = store_open(&store, &arena, &problem) &&
                      store_recorder(&store, ((const struct named_following *)following)->name);
    store_close(&store);
    arena_free(&arena);
    return is_running;
}

struct event_source *top_open_trace(struct arena *arena, struct trace_location location, bool from_start,
                                    struct timing *timing, struct problem *problem)
{
    const char *word = location.path;
    const char *path = location.path = recordings_find_trace(arena, word, problem);
    if (!path)
        return NULL;
    struct event_source *source;
    if (follower_is_growing(path)) {
        struct named_following named = {{path, from_start, path == word ? NULL : is_restarted}, word};
        source = follower_open(arena_copy(arena, &named, sizeof named), problem);
        timing->begin = source && !from_start ? clock_steady() + source->clock_offset : 0;
    } else {
        source = stored_open(&location, problem);
    }
    if (source && !top_check_events(source, problem)) {
        events_close(source);
        return NULL;
    }
    return source;
}
