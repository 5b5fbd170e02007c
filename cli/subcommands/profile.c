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
#include "tools/profile/freebsd.h"
#include "tools/profile/outputs.h"
#include "tools/profile/readers/import.h"
#include "tools/profile/take.h"

/* The rates are primes, so that samples do not fall in step with a timer of the program's. */
enum {
    TARGET_RATE = 997,
    SYSTEM_RATE = 97,
    OUTSIDE_RATE = 199,
    HIGHEST_RATE = 10000,
    USUAL_ROWS = 20,
};

struct request {
    struct options *options;
    struct profile_outputs outputs;
    text_list imports;
    const char *event, *rate, *period, *depth, *rows, *title;
    bool is_system_wide, keeps_idle, keeps_native, wants_waits, wants_allocations;
};

static void check_served(const struct request *request)
{
    if (request->outputs.paths.count || request->outputs.format || request->rows)
        cli_fail(
            "with --listen, profiles go to those who ask for them, so it takes none of -o, --format and -n");
    if (request->wants_allocations)
        cli_fail("--alloc counts a block when it is freed or the run ends, so it takes no --listen");
    if (remote_is_asked(&request->options->remote))
        cli_fail(
            "--listen serves a run on this machine, so it takes no --remote; start tscript on each host");
}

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
        {0, "listen", "[HOST:]PORT", "go on sampling, and serve pprof at /debug/pprof/profile",
         .text = &options->run.listen},
        {'n', "rows", "N", "show this many functions, and not 20", .text = &request->rows},
        {0, "title", "TEXT", "the flame graph's heading", .text = &request->title},
        {'T', "duration", "SECONDS", "stop after this long", .apply = option_set_duration},
        {0, "off-cpu", NULL, "show where threads wait, and not where they run",
         .is_given = &request->wants_waits},
        {0, "alloc", NULL, "show where memory is allocated, and what is still held",
         .is_given = &request->wants_allocations},
        {'F', "frequency", "HZ", "samples a second: 997, or fewer for the whole system or without root",
         .text = &request->rate},
        {'e', "event", "EVENT", "sample a perf event, such as cycles or page-faults",
         .text = &request->event},
        {0, "period", "N", "take a sample at every Nth event", .text = &request->period},
        {0, "depth", "N", "keep this many frames of a stack, and not 255", .text = &request->depth},
        {0, "idle", NULL, "keep the samples of idle CPUs", .is_given = &request->keeps_idle},
        {0, "native", NULL, "keep an interpreter's own frames among its script's",
         .is_given = &request->keeps_native},
        {0, "runtime", "bpf|kmod|user", "where samples are taken; user is from outside",
         .apply = option_set_runtime},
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
    bool samples = options->command_text || run_attaches(&options->run) || request->is_system_wide ||
                   options->run.duration || request->rate || request->period || request->depth ||
                   request->keeps_idle || request->keeps_native || request->wants_waits ||
                   request->wants_allocations || options->command_user || options->compile.runtime_is_given ||
                   options->compile.limits.memory || options->run.listen || remote_is_asked(&options->remote);
    if (request->imports.count && samples)
        cli_fail("--import reads a finished profile, so it takes no target and no option of sampling");
    if (request->wants_waits + request->wants_allocations + (request->event || request->period) > 1)
        cli_fail("a profile has one subject, so choose among --off-cpu, --alloc and -e");
    if (request->wants_allocations && request->rate)
        cli_fail("--alloc chooses its own rate, so it takes no -F");
    if (options->run.listen)
        check_served(request);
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

static bool is_freebsd(const struct transport *connection)
{
    return connection && strcmp(connection->system, "FreeBSD") == 0;
}

/* `connection` may be NULL. */
static struct sampling plan_sampling(const struct request *request, const struct transport *connection)
{
    struct sampling sampling = {
        .subject = request->wants_waits         ? SAMPLE_WAITING
                   : request->wants_allocations ? SAMPLE_ALLOCATIONS
                                                : SAMPLE_RUNNING,
        .depth =
            request->depth ? (uint64_t)parse_number("--depth", request->depth, 1, MOST_DEPTH) : DEFAULT_DEPTH,
        .is_system_wide = request->is_system_wide || !run_has_target(&request->options->run),
        .keeps_idle = request->keeps_idle,
        .keeps_native = request->keeps_native,
        .is_served = request->options->run.listen,
    };
    struct problem problem;
    if (request->event && is_freebsd(connection))
        cli_require(freebsd_choose_event(request->options->arena, request->event, &sampling, &problem),
                    &problem);
    else if (request->event)
        cli_require(take_choose_event(&request->options->compile, request->event, &sampling, &problem),
                    &problem);
    if (sampling.point ? request->rate : request->period)
        cli_fail("-F is for the timer, and --period for the other events of -e");
    if (request->period)
        sampling.period = (uint64_t)parse_number("--period", request->period, 1, INT32_MAX);
    else if (request->rate)
        sampling.period = (uint64_t)(SECOND / parse_number("-F", request->rate, 1, HIGHEST_RATE));
    else if (sampling.point)
        sampling.period = is_freebsd(connection) ? freebsd_usual_period(sampling.point)
                                                 : event_usual_period(sampling.point);
    else
        sampling.period = (uint64_t)SECOND / (uint64_t)(sampling.is_system_wide ? SYSTEM_RATE : TARGET_RATE);
    return sampling;
}

static void describe_sampling(const struct request *request, const struct sampling *sampling,
                              struct profile *profile)
{
    profile->keeps_lines = outputs_want_lines(&request->outputs);
    if (sampling->subject != SAMPLE_RUNNING) {
        profile->measure = sampling->subject == SAMPLE_WAITING ? MEASURE_WAITING : MEASURE_BYTES;
        return;
    }
    profile->is_time = !sampling->point;
    profile->event = sampling->point ? printable_text(profile->arena, request->event) : NULL;
    profile->period = sampling->period;
}

/* Without the kernel's help, only a target's time can be sampled. */
static void choose_way(const struct request *request, struct sampling *sampling)
{
    struct options *options = request->options;
    struct compile_options *compile = &options->compile;
    bool asks_for_user = compile->runtime_is_given && compile->runtime == RUNTIME_USER;
    bool needs_kernel = sampling->is_system_wide || sampling->point;
    if (sampling->subject == SAMPLE_ALLOCATIONS) {
        if (sampling->is_system_wide || (compile->runtime_is_given && !asks_for_user))
            cli_fail("--alloc samples inside a process, so it needs -c or -x, and takes neither -a nor a "
                     "kernel runtime");
        compile->runtime_is_given = true;
        compile->runtime = RUNTIME_USER;
        return;
    }
    if (asks_for_user && needs_kernel)
        cli_fail("events and the whole system are sampled in the kernel, so --runtime takes bpf or kmod");
    sampling->is_from_outside =
        asks_for_user || (!needs_kernel && !compile->runtime_is_given && !remote_has_kernel(options));
    if (!sampling->is_from_outside)
        remote_require_kernel(options, "samples are taken in the kernel, and the bpf runtime cannot be used");
    else if (!request->rate)
        sampling->period = (uint64_t)SECOND / OUTSIDE_RATE;
}

static enum taking sample_on_linux(const struct request *request, struct sampling *sampling,
                                   struct profile *profile, struct problem *problem)
{
    remote_enter(request->options);
    choose_way(request, sampling);
    describe_sampling(request, sampling, profile);
    return take_with_script(&request->options->compile, sampling, profile, problem);
}

static enum taking sample_on_freebsd(const struct request *request, const struct sampling *sampling,
                                     struct profile *profile, struct problem *problem)
{
    const struct options *options = request->options;
    describe_sampling(request, sampling, profile);
    if (sampling->subject != SAMPLE_RUNNING)
        cli_fail(
            "on FreeBSD, profile has DTrace's timer and pmcstat's events, and neither --off-cpu nor --alloc");
    if (options->command_user || options->compile.runtime_is_given || options->compile.limits.memory)
        cli_fail(
            "on FreeBSD, profile runs DTrace or pmcstat, so it takes none of --user, --runtime and --memory");
    if (run_selects(&options->run))
        cli_fail("on FreeBSD, profile takes none of --name, --cgroup and --container; give pids to -x");
    return take_on_freebsd(remote_connection(options), &options->run, options->command_text, sampling,
                           profile, problem);
}

/* Exits if sampling never began. False if the run failed later. */
static bool sample(struct request *request, struct profile *profile)
{
    struct arena *arena = profile->arena;
    struct options *options = request->options;
    /* Mistakes are shown before any host is called, but which events there are depends on the host. */
    bool asks_host = request->event && remote_is_asked(&options->remote);
    struct sampling sampling = asks_host ? (struct sampling){0} : plan_sampling(request, NULL);
    const char *host = remote_fork_hosts(options);
    if (host) {
        outputs_add_label(arena, &request->outputs, remote_file_label(arena, host));
        profile->title = arena_printf(arena, "%s on %s", profile->title, printable_text(arena, host));
    }
    const struct transport *connection = remote_connection(options);
    if (asks_host)
        sampling = plan_sampling(request, connection);
    struct problem problem;
    enum taking outcome = is_freebsd(connection) ? sample_on_freebsd(request, &sampling, profile, &problem)
                                                 : sample_on_linux(request, &sampling, profile, &problem);
    cli_require(outcome != NOT_TAKEN, &problem);
    bool ok = outcome == TAKEN;
    if (ok && !profile->samples && !sampling.is_served)
        report_warning("there are no samples: %s",
                       request->wants_waits         ? "no thread waited"
                       : request->wants_allocations ? "too little was allocated"
                       : sampling.point             ? "the event did not occur as often as its period"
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
    if (run_selects(&request->options->run) && !request->is_system_wide)
        return selection_describe(arena, &request->options->run.selection);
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
    if (request.options->run.listen)
        return ok ? EXIT_SUCCESS : EXIT_FAILURE;
    return outputs_write(&request.outputs, &profile) && ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
