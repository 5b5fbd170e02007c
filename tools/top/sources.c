#include "tools/top/sources.h"

#include <string.h>

#include "support/report.h"
#include "support/system/clock.h"
#include "tools/live/source.h"
#include "tools/record/recordings.h"
#include "tools/top/needs.h"
#include "trace/ctf/follower.h"
#include "trace/stored/reader.h"

static bool make_plan(const struct catalogue *catalogue, const text_list *counters, struct plan *plan,
                      struct problem *problem)
{
    static const char *const USUAL[] = {"perf:page-faults", "perf:major-faults", "perf:cache-misses",
                                        "perf:branch-load-misses"};
    struct arena *arena = catalogue->options.arena;
    needs_plan(arena, plan);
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

/* A command that restarts the recording holds the store until that is done. */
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
        timing->begin = source && !from_start ? clock_now() + source->clock_offset : 0;
    } else {
        source = stored_open(&location, problem);
    }
    text_list gaps = {0};
    if (source && !needs_check(source, arena, &gaps, problem)) {
        events_close(source);
        return NULL;
    }
    vector_each(gap, &gaps)
        report_warning("%s", *gap);
    return source;
}
