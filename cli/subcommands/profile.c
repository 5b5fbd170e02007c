/* tscript profile: takes or imports a profile, and writes it out. */
#include <stdlib.h>
#include <string.h>

#include "cli/common.h"
#include "cli/remote.h"
#include "cli/subcommands/subcommands.h"
#include "support/printable.h"
#include "support/report.h"
#include "support/system/clock.h"
#include "support/system/file.h"
#include "tools/profile/events.h"
#include "tools/profile/outputs.h"
#include "tools/profile/readers/import.h"
#include "tools/profile/take.h"

/* The rates are primes, so that samples do not fall in step with a timer of the program's. */
enum {
    TARGET_RATE = 997,
    SYSTEM_RATE = 97,
    HIGHEST_RATE = 10000,
    USUAL_ROWS = 20,
};

struct request {
    struct options *options;
    struct profile_outputs outputs;
    text_list imports;
    const char *event, *rate, *period, *depth, *rows, *title;
    bool is_system_wide, keeps_idle, keeps_native;
};

static void read_request(struct request *request, int argc, char **argv)
{
    struct options *options = request->options;
    const struct option_row rows[] = {
        TARGET_ROWS(options, "profile"),
        {'a', "all", NULL, "profile the whole system, as without a target",
         .is_given = &request->is_system_wide},
        {0, "import", "FILE...", "read folded stacks, or the output of DTrace or pmcstat -G",
         .each = &request->imports},
        {'o', "output", "FILE", "write NAME.html, NAME.pprof or NAME.folded; may be repeated",
         .each = &request->outputs.paths},
        {0, "format", "html|pprof|folded", "the format of -o, whatever its name",
         .text = &request->outputs.format},
        {'n', "rows", "N", "show this many functions, and not 20", .text = &request->rows},
        {0, "title", "TEXT", "the flame graph's heading", .text = &request->title},
        {'T', "duration", "SECONDS", "stop after this long", .apply = option_set_duration},
        {'F', "frequency", "HZ", "samples a second: 997, or 97 for the whole system", .text = &request->rate},
        {'e', "event", "EVENT", "sample a perf event, such as cycles or page-faults",
         .text = &request->event},
        {0, "period", "N", "take a sample at every Nth event", .text = &request->period},
        {0, "depth", "N", "keep this many frames of a stack, and not 255", .text = &request->depth},
        {0, "idle", NULL, "keep the samples of idle CPUs", .is_given = &request->keeps_idle},
        {0, "native", NULL, "keep an interpreter's own frames among its script's",
         .is_given = &request->keeps_native},
        {0, "runtime", "bpf|kmod", "where samples are taken", .apply = option_set_runtime},
        {0, "memory", "SIZE", "the budget for symbols and stacks, such as 256M", .apply = option_set_memory},
        REMOTE_ROWS(options, 0),
        VERBOSE_ROW(options),
        {0},
    };
    text_list words = parse_subcommand(
        options->arena, argc, argv,
        (struct usage){"[-c COMMAND | -x PID | -a | --import FILE...]", 0, SIZE_MAX, rows, options});
    if (words.count && !request->imports.count)
        cli_fail("'%s' is no option; give a command to -c, in quotes, or a file to --import", *words.items);
    vector_each(word, &words)
        vector_push(options->arena, &request->imports, *word);
    bool samples = options->command_text || options->run.processes.count || request->is_system_wide ||
                   options->run.duration || request->rate || request->period || request->depth ||
                   request->keeps_idle || request->keeps_native || options->command_user ||
                   options->compile.runtime_is_given || options->compile.limits.memory ||
                   remote_is_asked(&options->remote);
    if (request->imports.count && samples)
        cli_fail("--import reads a finished profile, so it takes no target and no option of sampling");
    if (request->outputs.format && !request->outputs.paths.count)
        vector_push(options->arena, &request->outputs.paths, "-");
    options_find_target(options);
    request->outputs.rows =
        request->rows ? (size_t)parse_number("-n", request->rows, 0, INT32_MAX) : USUAL_ROWS;
}

static void import_files(const struct request *request, struct profile *profile)
{
    vector_each(path, &request->imports) {
        struct arena scratch = {0};
        struct problem problem;
        struct bundle_bytes file = cli_read_input(&scratch, *path);
        struct import import = {.profile = profile,
                                .name = strcmp(*path, "-") == 0 ? "<stdin>" : *path,
                                .event = request->event,
                                .problem = &problem};
        cli_require(import_profile(&import, file.bytes, file.size), &problem);
        arena_free(&scratch);
    }
}

static struct sampling plan_sampling(const struct request *request, struct profile *profile)
{
    struct sampling sampling = {
        .depth =
            request->depth ? (uint64_t)parse_number("--depth", request->depth, 1, MOST_DEPTH) : DEFAULT_DEPTH,
        .is_system_wide = request->is_system_wide || !run_has_target(&request->options->run),
        .keeps_idle = request->keeps_idle,
        .keeps_native = request->keeps_native,
    };
    struct problem problem;
    if (request->event)
        cli_require(take_choose_event(&request->options->compile, request->event, &sampling, &problem),
                    &problem);
    if (sampling.point ? request->rate : request->period)
        cli_fail("-F is for the timer, and --period for the other events of -e");
    if (request->period)
        sampling.period = (uint64_t)parse_number("--period", request->period, 1, INT32_MAX);
    else if (request->rate)
        sampling.period = (uint64_t)(SECOND / parse_number("-F", request->rate, 1, HIGHEST_RATE));
    else if (sampling.point)
        sampling.period = event_usual_period(sampling.point);
    else
        sampling.period = (uint64_t)SECOND / (uint64_t)(sampling.is_system_wide ? SYSTEM_RATE : TARGET_RATE);
    profile->is_time = !sampling.point;
    profile->event = sampling.point ? printable_text(profile->arena, request->event) : NULL;
    profile->period = sampling.period;
    return sampling;
}

static enum taking sample_on_linux(struct options *options, const struct sampling *sampling,
                                   struct profile *profile, struct problem *problem)
{
    remote_enter(options);
    if (options->compile.runtime_is_given && options->compile.runtime == RUNTIME_USER)
        cli_fail("samples are taken in the kernel, so --runtime takes bpf or kmod");
    remote_require_kernel(options, "samples are taken in the kernel, and the bpf runtime cannot be used");
    return take_with_script(&options->compile, sampling, profile, problem);
}

static enum taking sample_on_freebsd(const struct options *options, const struct sampling *sampling,
                                     struct profile *profile, struct problem *problem)
{
    if (sampling->point)
        cli_fail("on FreeBSD, profile has only DTrace's timer; for events, run pmcstat there and --import "
                 "its output");
    if (options->command_user || options->compile.runtime_is_given || options->compile.limits.memory)
        cli_fail("on FreeBSD, profile runs DTrace, so it takes none of --user, --runtime and --memory");
    return take_with_dtrace(remote_connection(options), &options->run, options->command_text, sampling,
                            profile, problem);
}

/* Exits if sampling never began. False if the run failed later. */
static bool sample(struct request *request, struct profile *profile)
{
    struct arena *arena = profile->arena;
    struct options *options = request->options;
    struct sampling sampling = plan_sampling(request, profile);
    const char *host = remote_fork_hosts(options);
    if (host) {
        outputs_add_label(arena, &request->outputs, remote_file_label(arena, host));
        profile->title = arena_printf(arena, "%s on %s", profile->title, printable_text(arena, host));
    }
    const struct transport *connection = remote_connection(options);
    struct problem problem;
    enum taking outcome = connection && strcmp(connection->system, "FreeBSD") == 0
                              ? sample_on_freebsd(options, &sampling, profile, &problem)
                              : sample_on_linux(options, &sampling, profile, &problem);
    cli_require(outcome != NOT_TAKEN, &problem);
    bool ok = outcome == TAKEN;
    if (ok && !profile->samples)
        report_warning("there are no samples: %s",
                       sampling.point ? "the event did not occur as often as its period"
                                      : "nothing ran on a CPU for as long as the time between two samples");
    return ok;
}

static const char *describe_subject(const struct request *request)
{
    struct arena *arena = request->options->arena;
    text_list files = {0};
    vector_each(path, &request->imports)
        vector_push(arena, &files, strcmp(*path, "-") == 0 ? "Standard input" : file_base_name(*path));
    if (files.count)
        return text_list_join(arena, &files, ", ");
    if (request->options->command_text && !request->is_system_wide)
        return request->options->command_text;
    text_list processes = {0};
    vector_each(pid, &request->options->run.processes)
        vector_push(arena, &processes, arena_printf(arena, "%d", *pid));
    if (processes.count && !request->is_system_wide)
        return arena_printf(arena, "Process %s", text_list_join(arena, &processes, ", "));
    return "The whole system";
}

int profile_main(struct arena *arena, int argc, char **argv)
{
    struct request request = {.options = options_new(arena)};
    read_request(&request, argc, argv);
    struct problem problem;
    cli_require(outputs_check(arena, &request.outputs, &request.imports,
                              request.options->remote.hosts.count > 1, &problem),
                &problem);
    struct profile profile = {
        .arena = arena,
        .title = printable_text(arena, request.title ? request.title : describe_subject(&request))};
    bool ok = true;
    if (request.imports.count)
        import_files(&request, &profile);
    else
        ok = sample(&request, &profile);
    return outputs_write(&request.outputs, &profile) && ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
