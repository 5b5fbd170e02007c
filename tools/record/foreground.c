#include "tools/record/foreground.h"

#include <inttypes.h>
#include <unistd.h>

#include "support/report.h"
#include "tools/record/recorder.h"
#include "tools/record/recordings.h"

static bool add_contexts(const struct foreground_recording *request, const struct catalogue *catalogue,
                         struct plan *plan, struct problem *problem)
{
    static const char *const DEFAULTS[][3] = {
        [DOMAIN_KERNEL] = {"pid", "tid", "procname"}, [DOMAIN_USER] = {"vpid", "vtid", "procname"}};
    bool ok = true;
    for (enum domain domain = DOMAIN_KERNEL; domain <= DOMAIN_USER; domain++) {
        for (size_t i = 0; i < COUNT_OF(DEFAULTS[0]) && !request->omits_contexts; i++)
            ok = ok && catalogue_add_context(catalogue, plan, domain, DEFAULTS[domain][i], problem);
        vector_each(name, &request->contexts)
            if (domain == DOMAIN_KERNEL || context_expression(*name, domain))
                ok = ok && catalogue_add_context(catalogue, plan, domain, *name, problem);
    }
    return ok;
}

static bool make_plan(const struct foreground_recording *request, struct catalogue *catalogue,
                      struct plan *plan, struct problem *problem)
{
    struct arena *arena = catalogue->options.arena;
    vector_each(name, &request->events) {
        struct rule rule = rule_for(arena, *name, DOMAINS);
        if (!catalogue_check(catalogue, &rule, problem))
            return false;
        rule.filter = request->filter;
        rule.level = request->level;
        plan_add(arena, plan, rule);
    }
    return add_contexts(request, catalogue, plan, problem);
}

static bool play(struct arena *arena, struct live_source *live, const char *path, struct problem *problem)
{
    const char *folder = recordings_prepare_folder(arena, path, problem);
    if (!folder)
        return false;
    const char *folders[DOMAINS] = {arena_printf(arena, "%s/kernel", folder),
                                    arena_printf(arena, "%s/ust", folder)};
    struct ctf_totals totals;
    if (!live->run.command && !live->run.duration && isatty(STDERR_FILENO))
        report_note("recording; press Ctrl-C to stop");
    bool ok = record_into(live, folders, &totals);
    if (ok && totals.written == live->dump_count && !totals.lost)
        report_warning("the recording is empty: none of its events occurred%s",
                       live->script.follows_target ? " in the target" : "");
    else if (totals.lost)
        report_warning("%" PRIu64 " events were recorded, and %" PRIu64 " lost", totals.written, totals.lost);
    else if (ok && (live->run.verbose || isatty(STDERR_FILENO)))
        report_note("%" PRIu64 " events are in %s", totals.written, path);
    problem->text[0] = '\0';
    return ok;
}

bool record_in_foreground(const struct foreground_recording *request, const struct compile_options *options,
                          struct problem *problem)
{
    struct plan plan = {0};
    struct catalogue catalogue = {.options = *options};
    if (!make_plan(request, &catalogue, &plan, problem))
        return false;
    bool has_target = run_has_target(options->run);
    struct recording_script script = {
        .plan = &plan,
        .catalogue = &catalogue,
        .follows_target = has_target && !request->is_system_wide,
        .targets = options->run->processes,
        .runs_in_kernel = options->runtime_is_given ? options->runtime != RUNTIME_USER : !has_target,
    };
    struct live_source *live = live_open(&script, problem);
    if (!live)
        return false;
    script_warn_of_filters(&live->script);
    bool ok = play(options->arena, live, request->folder, problem);
    events_close(&live->source);
    return ok;
}
