#include "tools/profile/take.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "compiler/compile.h"
#include "support/report.h"
#include "support/system/clock.h"
#include "support/system/file.h"
#include "tools/profile/events.h"
#include "tools/profile/freebsd.h"
#include "tools/profile/serving/service.h"

bool take_choose_event(const struct compile_options *options, const char *name, struct sampling *sampling,
                       struct problem *problem)
{
    point_listing known = {0};
    const char *point = compile_list_events(options, "perf.**", &known, problem)
                            ? event_point(options->arena, name, &known, problem)
                            : NULL;
    sampling->point = point && !event_is_clock(point) ? point : NULL;
    return point;
}

/* The kernel lowers this by itself when samples take too long, and does not count those that it then skips.
 */
static void warn_of_throttling(struct arena *arena, const struct sampling *sampling)
{
    const char *text = file_read_text(arena, "/proc/sys/kernel/perf_event_max_sample_rate");
    uint64_t limit = text ? strtoull(text, NULL, 10) : 0;
    if (limit && !sampling->point && (uint64_t)SECOND / sampling->period > limit)
        report_warning(
            "samples are missing, because kernel.perf_event_max_sample_rate is %" PRIu64 "; lower -F", limit);
}

static void announce(const struct run_options *run, const struct sampling *sampling, const char *script)
{
    if (run->verbose)
        report_note("sampling with this script:\n%s", script);
    if (!run->command && !run->duration && sampling->subject != SAMPLE_EACH_THREAD && isatty(STDERR_FILENO))
        report_note("sampling%s; press Ctrl-C to stop", sampling->is_system_wide ? " the whole system" : "");
}

enum taking take_with_script(const struct compile_options *options, const struct sampling *sampling,
                             struct profile *profile, struct problem *problem)
{
    const char *script = sampler_script(options->arena, sampling);
    struct compile_options limited = *options;
    limited.limits = sampler_limits(sampling, options->limits.memory);
    struct compiled compiled;
    bool ok =
        compile_script(&limited, (struct script){"<profile>", {script, strlen(script)}}, &compiled, problem);
    diagnostics_show(&compiled.diagnostics, true, COLOUR_IF_IT_SUITS);
    if (!ok)
        return NOT_TAKEN;

    struct sampler sampler = {.profile = profile,
                              .sampling = sampling,
                              .bundle = &compiled.bundle,
                              .is_local = !options->run->host};
    struct run_options run = *options->run;
    run.tap = sampler_listen(&sampler);
    run.output = STDOUT_FILENO;
    struct profile_service *service = NULL;
    if (sampling->is_served) {
        if (!(service = profile_service_open(run.listen, &sampler, problem)))
            return NOT_TAKEN;
        run.tap = profile_service_tap(service);
        run.listen = NULL;
    }
    announce(&run, sampling, script);
    ok = runtime_run(&compiled.bundle, &run, problem);
    sampler_finish(&sampler);
    profile_service_close(service);
    if (!ok && !sampler.start)
        return NOT_TAKEN;
    if (!ok && problem->text[0])
        report_error("%s", problem->text);
    if (!run.host && sampling->subject == SAMPLE_RUNNING && !sampling->is_from_outside)
        warn_of_throttling(options->arena, sampling);
    return ok ? TAKEN : TAKEN_IN_PART;
}

enum taking take_on_freebsd(struct transport *transport, const struct run_options *run, const char *command,
                            const struct sampling *sampling, struct profile *profile, struct problem *problem)
{
    struct freebsd_run freebsd = {.profile = profile,
                                  .sampling = sampling,
                                  .command = command,
                                  .processes = run->processes,
                                  .duration = run->duration};
    const char *const *arguments = freebsd_command(&freebsd);
    announce(run, sampling, freebsd.script);
    struct buffer output = {0};
    int status;
    bool has_failed;
    bool ok = transport_command(transport, arguments, &output, &status, problem) &&
              freebsd_read(&freebsd, status, &output, &has_failed, problem);
    buffer_free(&output);
    if (!ok)
        return NOT_TAKEN;
    return has_failed ? TAKEN_IN_PART : TAKEN;
}
