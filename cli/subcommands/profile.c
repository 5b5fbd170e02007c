/* tscript profile: takes or imports a profile, and writes it out. */
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/common.h"
#include "cli/live.h"
#include "cli/parser.h"
#include "cli/remote.h"
#include "cli/subcommands/subcommands.h"
#include "compiler/compile.h"
#include "support/report.h"
#include "support/system/clock.h"
#include "support/system/file.h"
#include "tools/profile/events.h"
#include "tools/profile/freebsd.h"
#include "tools/profile/import.h"
#include "tools/profile/sampler.h"
#include "tools/profile/write.h"
#include "tools/remote/fan_out.h"

/* The rates are primes, so that samples do not fall in step with a timer of the program's. */
enum {
    TARGET_RATE = 997,
    SYSTEM_RATE = 97,
    HIGHEST_RATE = 10000,
    USUAL_ROWS = 20,
};

static const struct format {
    const char *name;
    const char *files; /* a glob */
    void (*write)(const struct profile *profile, struct buffer *out);
} FORMATS[] = {
    {"html", "*.@(html|htm)", profile_write_flame_graph},
    {"pprof", "*.@(pprof|prof|pb|pb.gz|pprof.gz)", profile_write_pprof},
    {"folded", "@(*.folded|*.collapsed|*.txt|-)", profile_write_folded},
};

struct request {
    struct options options;
    struct run_flags run;
    text_list outputs, imports;
    const char *event, *rate, *period, *depth, *rows, *format, *title;
    bool is_system_wide, keeps_idle;
};

static void read_request(struct request *request, int argc, char **argv)
{
    struct options *options = &request->options;
    const struct flag flags[] = {
        {'c', "command", "COMMAND", "start the command, and profile it and its children",
         .text = &options->command_text},
        {'x', "pid", "PID", "profile this running process and its children", .list = &request->run.processes,
         .is_target = true},
        {'a', "all", NULL, "profile the whole system, as without a target",
         .is_given = &request->is_system_wide},
        {0, "import", "FILE...", "read folded stacks, or the output of DTrace or pmcstat -G",
         .each = &request->imports},
        {'o', "output", "FILE", "write NAME.html, NAME.pprof or NAME.folded; may be repeated",
         .each = &request->outputs},
        {0, "format", "html|pprof|folded", "the format of -o, whatever its name", .text = &request->format},
        {'n', "rows", "N", "show this many functions, and not 20", .text = &request->rows},
        {0, "title", "TEXT", "the flame graph's heading", .text = &request->title},
        {'T', "duration", "SECONDS", "stop after this long", .text = &request->run.duration},
        {'F', "frequency", "HZ", "samples a second: 997, or 97 for the whole system", .text = &request->rate},
        {'e', "event", "EVENT", "sample a perf event, such as cycles or page-faults",
         .text = &request->event},
        {0, "period", "N", "take a sample at every Nth event", .text = &request->period},
        {0, "depth", "N", "keep this many frames of a stack, and not 255", .text = &request->depth},
        {0, "idle", NULL, "keep the samples of idle CPUs", .is_given = &request->keeps_idle},
        {0, "user", "NAME", "run the command as this user", .text = &options->command_user},
        {0, "runtime", "bpf|kmod", "where samples are taken", .text = &request->run.runtime},
        {0, "memory", "SIZE", "the budget for symbols and stacks, such as 256M",
         .text = &request->run.memory},
        REMOTE_FLAGS(options, 0),
        {'v', "verbose", NULL, "say what is being done, and show the script that does it",
         .is_given = &options->run.verbose},
        {0},
    };
    text_list words =
        flags_parse(options->arena, argc, argv,
                    (struct usage){"[-c COMMAND | -x PID | -a | --import FILE...]", 0, SIZE_MAX, flags});
    if (words.count && !request->imports.count)
        cli_fail("'%s' is no option; give a command to -c, in quotes, or a file to --import", *words.items);
    vector_each(word, &words)
        vector_push(options->arena, &request->imports, *word);
    bool samples = options->command_text || request->run.processes.count || request->is_system_wide ||
                   request->run.duration || request->rate || request->period || request->depth ||
                   request->keeps_idle || options->command_user || request->run.runtime ||
                   request->run.memory || options_are_remote(options);
    if (request->imports.count && samples)
        cli_fail("--import reads a finished profile, so it takes no target and no option of sampling");
    if (request->format && !request->outputs.count)
        vector_push(options->arena, &request->outputs, "-");
    options_take_flags(options, &request->run);
}

/* ---- Writing ---- */

static bool is_standard_stream(const char *path)
{
    return strcmp(path, "-") == 0;
}

static const struct format *format_of(const struct request *request, const char *path)
{
    for (const struct format *format = FORMATS; format < FORMATS + COUNT_OF(FORMATS); format++)
        if (request->format ? strcmp(request->format, format->name) == 0
                            : fnmatch(format->files, path, FNM_EXTMATCH | FNM_CASEFOLD) == 0)
            return format;
    if (request->format)
        cli_fail("--format takes html, pprof or folded, not '%s'", request->format);
    cli_fail("the name '%s' tells no format; end it with .html, .pprof or .folded, or add --format", path);
}

/* A long run must not be wasted on a mistake in a name. */
static void check_output(const struct request *request, const char *path)
{
    const struct format *format = format_of(request, path);
    if (is_standard_stream(path)) {
        if (format->write == profile_write_pprof && isatty(STDOUT_FILENO))
            cli_fail("pprof's format is binary; name a file with -o");
        if (format->write != profile_write_folded && request->options.remote.hosts.count > 1)
            cli_fail("each host has a profile of its own, so name a file with -o");
        return;
    }
    vector_each(input, &request->imports)
        if (file_is_same(*input, path))
            cli_fail("-o would overwrite '%s', which is being imported", *input);
    struct stat status;
    bool exists = lstat(path, &status) == 0;
    const char *folder = arena_printf(request->options.arena, "%s/",
                                      dirname(arena_text(request->options.arena, path, strlen(path))));
    if (access(exists && !S_ISREG(status.st_mode) ? path : folder, W_OK) != 0 && !(exists && errno == ENOENT))
        cli_fail("cannot write to '%s': %s", path, strerror(errno));
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        cli_fail("cannot write to '%s': %s", path, strerror(EISDIR));
}

/* "cpu.pb.gz" becomes "cpu.HOST.pb.gz". */
static const char *path_for_host(struct arena *arena, const char *path, const char *host)
{
    const char *name = file_base_name(path);
    const char *suffix = name + (*name != '\0') + strcspn(name + (*name != '\0'), ".");
    return is_standard_stream(path) ? path
                                    : arena_printf(arena, "%.*s.%s%s", (int)(suffix - path), path,
                                                   remote_file_label(arena, host), suffix);
}

static bool deliver(const char *path, struct buffer *content)
{
    bool is_stream = is_standard_stream(path);
    bool ok = is_stream
                  ? file_write_descriptor(STDOUT_FILENO, content->bytes, content->length) || errno == EPIPE
                  : file_replace(path, content->bytes, content->length);
    if (!ok)
        report_error("cannot write to '%s': %s", is_stream ? "standard output" : path, strerror(errno));
    buffer_free(content);
    return ok;
}

static bool write_all(const struct request *request, struct profile *profile, size_t rows)
{
    struct buffer content = {0};
    bool ok = true;
    profile_sort(profile);
    vector_each(path, &request->outputs) {
        format_of(request, *path)->write(profile, &content);
        ok &= deliver(*path, &content);
    }
    if (rows && !text_list_has(&request->outputs, "-")) {
        profile_write_table(profile, rows, &content);
        ok &= deliver("-", &content);
    }
    for (enum shortfall kind = 0; kind < SHORT_KINDS; kind++)
        if (profile->shortfalls[kind])
            (kind == SHORT_IDLE ? report_note : report_warning)("%s", profile_shortfall(profile, kind));
    return ok;
}

/* ---- Reading ---- */

static void import_files(const struct request *request, struct profile *profile)
{
    vector_each(path, &request->imports) {
        struct arena scratch = {0};
        struct problem problem;
        struct bundle_bytes file = cli_read_input(&scratch, *path);
        struct import import = {.profile = profile,
                                .name = is_standard_stream(*path) ? "<stdin>" : *path,
                                .event = request->event,
                                .problem = &problem};
        if (!import_profile(&import, file.bytes, file.size))
            cli_fail("%s", problem.text);
        arena_free(&scratch);
    }
}

/* ---- Sampling ---- */

static const char *find_event(const struct request *request)
{
    struct problem problem;
    point_listing known = {0};
    const char *point = compile_listing(&request->options, "perf.**", &known, &problem)
                            ? event_point(request->options.arena, request->event, &known, &problem)
                            : NULL;
    if (!point)
        cli_fail("%s", problem.text);
    return event_is_clock(point) ? NULL : point;
}

static struct sampling plan_sampling(const struct request *request, struct profile *profile)
{
    struct sampling sampling = {
        .point = request->event ? find_event(request) : NULL,
        .depth =
            request->depth ? (uint64_t)flags_number("--depth", request->depth, 1, MOST_DEPTH) : DEFAULT_DEPTH,
        .is_system_wide =
            request->is_system_wide || !(request->options.command_text || request->run.processes.count),
        .keeps_idle = request->keeps_idle,
    };
    if (sampling.point ? request->rate : request->period)
        cli_fail("-F is for the timer, and --period for the other events of -e");
    if (request->period)
        sampling.period = (uint64_t)flags_number("--period", request->period, 1, INT32_MAX);
    else if (request->rate)
        sampling.period = (uint64_t)(SECOND / flags_number("-F", request->rate, 1, HIGHEST_RATE));
    else if (sampling.point)
        sampling.period = event_usual_period(sampling.point);
    else
        sampling.period = (uint64_t)SECOND / (uint64_t)(sampling.is_system_wide ? SYSTEM_RATE : TARGET_RATE);
    profile->is_time = !sampling.point;
    profile->event = sampling.point ? profile_printable(profile->arena, request->event) : NULL;
    profile->period = sampling.period;
    return sampling;
}

static void check_runtime(const struct options *options)
{
    if (options->runtime_is_given && options->runtime == RUNTIME_USER)
        cli_fail("samples are taken in the kernel, so --runtime takes bpf or kmod");
    const char *obstacle = live_kernel_obstacle(options);
    if (obstacle)
        cli_fail("samples are taken in the kernel, and the bpf runtime cannot be used: %s", obstacle);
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

static void announce(const struct options *options, const struct sampling *sampling, const char *script)
{
    if (options->run.verbose)
        report_note("sampling with this script:\n%s", script);
    if (!options->command_text && !options->run.duration && isatty(STDERR_FILENO))
        report_note("sampling%s; press Ctrl-C to stop", sampling->is_system_wide ? " the whole system" : "");
}

/* Exits if sampling never began. False if the run failed later, which leaves the samples until then. */
static bool sample_with_script(struct options *options, const struct sampling *sampling,
                               struct profile *profile)
{
    remote_enter(options);
    check_runtime(options);
    const char *script = sampler_script(options->arena, sampling);
    struct bundle bundle;
    options->script_path = "<profile>";
    options->limits = sampler_limits(sampling, options->limits.memory);
    compile_script(options, NULL, (struct bundle_bytes){script, strlen(script)}, &bundle);

    struct sampler sampler = {.profile = profile, .sampling = sampling, .bundle = &bundle};
    options->run.tap = sampler_listen(&sampler);
    announce(options, sampling, script);
    bool ok = cli_run(options, &bundle) == EXIT_SUCCESS;
    options->run.tap = NULL;
    if (!ok && !sampler.start)
        exit(EXIT_FAILURE);
    if (!options->run.host)
        warn_of_throttling(options->arena, sampling);
    return ok;
}

static bool sample_with_dtrace(struct options *options, const struct sampling *sampling,
                               struct profile *profile)
{
    if (sampling->point)
        cli_fail("on FreeBSD, profile has only DTrace's timer; for events, run pmcstat there and --import "
                 "its output");
    if (options->command_user || options->runtime_is_given || options->limits.memory)
        cli_fail("on FreeBSD, profile runs DTrace, so it takes none of --user, --runtime and --memory");
    struct dtrace_run run = {.profile = profile,
                             .sampling = sampling,
                             .command = options->command_text,
                             .processes = options->run.processes,
                             .duration = options->run.duration};
    const char *const *arguments = freebsd_command(&run);
    announce(options, sampling, run.script);
    struct buffer output = {0};
    struct problem problem;
    bool has_failed;
    if (!freebsd_read(&run, remote_command(options, arguments, &output), &output, &has_failed, &problem))
        cli_fail("%s", problem.text);
    buffer_free(&output);
    return !has_failed;
}

static bool sample(struct request *request, struct profile *profile)
{
    struct sampling sampling = plan_sampling(request, profile);
    const char *host = remote_fan_out(&request->options);
    vector_each(path, &request->outputs)
        *path = host ? path_for_host(profile->arena, *path, host) : *path;
    if (host)
        profile->title =
            arena_printf(profile->arena, "%s on %s", profile->title, profile_printable(profile->arena, host));
    const char *system = remote_system(&request->options);
    bool is_freebsd = system && strcmp(system, "FreeBSD") == 0;
    bool ok = (is_freebsd ? sample_with_dtrace : sample_with_script)(&request->options, &sampling, profile);
    if (ok && !profile->samples)
        report_warning("there are no samples: %s",
                       sampling.point ? "the event did not occur as often as its period"
                                      : "nothing ran on a CPU for as long as the time between two samples");
    return ok;
}

static const char *describe_subject(const struct request *request)
{
    struct arena *arena = request->options.arena;
    text_list files = {0};
    vector_each(path, &request->imports)
        vector_push(arena, &files, is_standard_stream(*path) ? "Standard input" : file_base_name(*path));
    if (files.count)
        return text_list_join(arena, &files, ", ");
    if (request->options.command_text && !request->is_system_wide)
        return request->options.command_text;
    if (request->run.processes.count && !request->is_system_wide)
        return arena_printf(arena, "Process %s", text_list_join(arena, &request->run.processes, ", "));
    return "The whole system";
}

int profile_main(struct arena *arena, int argc, char **argv)
{
    struct request request = {.options = {.arena = arena, .compiles = true}};
    read_request(&request, argc, argv);
    size_t rows = request.rows ? (size_t)flags_number("-n", request.rows, 0, INT32_MAX) : USUAL_ROWS;
    vector_each(path, &request.outputs)
        check_output(&request, *path);
    struct profile profile = {
        .arena = arena,
        .title = profile_printable(arena, request.title ? request.title : describe_subject(&request))};
    bool ok = true;
    if (request.imports.count)
        import_files(&request, &profile);
    else
        ok = sample(&request, &profile);
    return write_all(&request, &profile, rows) && ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
