/* tscript top: who uses the CPUs, the counters and the files, live or in a trace. */
#include <errno.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/common.h"
#include "cli/recordings.h"
#include "cli/remote.h"
#include "cli/subcommands/subcommands.h"
#include "support/report.h"
#include "support/system/clock.h"
#include "support/system/interrupt.h"
#include "tools/top/batch.h"
#include "tools/top/layout.h"
#include "tools/top/screen/screen.h"
#include "tools/top/sources.h"
#include "trace/relay/reader.h"

enum {
    HISTORY_MEBIBYTES = 64,
    MOST_SECONDS = 100000000,
};

struct request {
    struct options *options;
    struct trace_location trace;
    text_list counters, views;
    const char *period, *duration, *count, *history;
    bool is_batch, is_total, by_thread, from_start, creates_local, creates_live;
};

static void read_request(struct request *request, int argc, char **argv)
{
    struct options *options = request->options;
    const struct option_row rows[] = {
        TARGET_ROWS(options, "show"),
        REMOTE_ROWS(options, 'r'),
        {'b', "begin", NULL, "follow a recording in progress from its start",
         .is_given = &request->from_start},
        {'d', "delay", "SECONDS", "the length of an interval, if not 1", .text = &request->period},
        {'n', "intervals", "COUNT", "stop after so many", .text = &request->count},
        {'T', "duration", "SECONDS", "stop after this much of the events' time", .text = &request->duration},
        {0, "total", NULL, "make all the time one interval", .is_given = &request->is_total},
        {'t', "threads", NULL, "show threads, and not processes", .is_given = &request->by_thread},
        {'e', "counters", "LIST", "the counters to read, such as cycles,page-faults",
         .list = &request->counters},
        {0, "view", "cpu|counters|io|events", "the first view, or for --batch a list of those to print",
         .list = &request->views},
        {0, "batch", NULL, "print the tables as text", .is_given = &request->is_batch},
        {0, "history", "MEBIBYTES", "the memory for past intervals, if not 64", .text = &request->history},
        {0, "create-local-session", NULL, "start a recording of all that top needs",
         .is_given = &request->creates_local},
        {0, "create-live-session", NULL, "the same, and say how to follow it",
         .is_given = &request->creates_live},
        {0, "runtime", "bpf|kmod", "where live events are taken", .apply = option_set_runtime},
        CAPTURE_ROWS(&request->trace),
        VERBOSE_ROW(options),
        {0},
    };
    request->trace.path = optional_word(parse_subcommand(
        options->arena, argc, argv, (struct usage){"[TRACE | NAME | net://RELAY]", 0, 1, rows, options}));
    request->is_batch |= !isatty(STDOUT_FILENO);
}

static bool is_live(const struct request *request)
{
    return !request->trace.path || relay_is_address(request->trace.path);
}

static void check_request(const struct request *request)
{
    const struct options *options = request->options;
    bool names_target = options->command_text || run_attaches(&options->run) ||
                        remote_is_asked(&options->remote) || options->remote.uses_sudo;
    if ((request->creates_local || request->creates_live) &&
        (names_target || request->trace.path || options->compile.runtime_is_given))
        cli_fail("a session records this whole machine, so it takes no trace, and none of -c, -x, -r and "
                 "--runtime");
    if (request->trace.path && (names_target || request->counters.count || options->compile.runtime_is_given))
        cli_fail("a trace has its events already, so it takes none of -c, -x, -r, -e and --runtime");
    if (options->command_user && !options->command_text)
        cli_fail("--user says who runs the command of -c, and there is none");
    if (is_live(request) && request->from_start)
        cli_fail("-b is for a recording in progress on this machine; give its name or its folder");
    if (!request->trace.path && (request->trace.metadata || request->trace.syscalls))
        cli_fail("--metadata and --syscalls describe an RTT capture, and none is given");
    if (request->is_total && (request->period || request->count))
        cli_fail("--total makes one interval, so it takes neither -d nor -n");
    if (request->is_total && !request->is_batch && is_live(request) && !request->duration &&
        !options->command_text && !options->run.processes.count)
        cli_fail(
            "--total shows nothing until the events end; add -T SECONDS, or --batch and end it with Ctrl-C");
    if (request->count && request->duration)
        cli_fail("give either -n or -T");
}

static int64_t read_seconds(const char *flag, const char *text)
{
    char *end;
    double seconds = strtod(text, &end);
    if (*end || !(seconds >= 0.01 && seconds <= MOST_SECONDS))
        cli_fail("%s takes a number of seconds from 0.01 to %d, not '%s'", flag, MOST_SECONDS, text);
    return (int64_t)(seconds * SECOND + 0.5);
}

static struct timing read_timing(const struct request *request)
{
    struct timing timing = {.period = request->period ? read_seconds("-d", request->period) : SECOND};
    if (request->duration)
        timing.duration = read_seconds("-T", request->duration);
    if (request->count)
        timing.duration =
            timing.period * parse_number("-n", request->count, 1, INT64_MAX / 2 / timing.period);
    timing.period = request->is_total ? 0 : timing.period;
    return timing;
}

static enum view read_view(const char *name)
{
    static const char *const NAMES[VIEWS] = {"cpu", "counters", "io", "events"};
    for (enum view view = 0; view < VIEWS; view++)
        if (strcmp(name, NAMES[view]) == 0)
            return view;
    cli_fail("there is no view '%s'; there are cpu, counters, io and events", name);
}

/* ---- Sources ---- */

static int create_session(const struct request *request)
{
    struct recording recording;
    struct problem problem;
    cli_require_kernel_events(request->options);
    cli_require(top_start_recording(request->options->arena, &request->counters, &recording, &problem),
                &problem);
    const char *name = recording.name;
    if (request->creates_live)
        printf("Follow it with 'tscript top %s', or from its start with 'tscript top -b %s'.\n", name, name);
    printf("It is running. End it with 'tscript destroy %s', and then browse it with 'tscript top %s'.\n",
           name, recording.output);
    return EXIT_SUCCESS;
}

static struct event_source *open_source(const struct request *request, struct timing *timing,
                                        struct problem *problem)
{
    struct options *options = request->options;
    if (request->trace.path) {
        struct event_source *source =
            top_open_trace(options->arena, request->trace, request->from_start, timing, problem);
        interrupt_watch(NULL);
        return source;
    }
    options_find_target(options);
    if (options->compile.runtime_is_given && options->compile.runtime == RUNTIME_USER)
        cli_fail("top is built on the kernel's events, so it needs the runtime bpf or kmod");
    remote_enter(options);
    cli_require_kernel_events(options);
    return top_open_live(&options->compile, &request->counters, problem);
}

int top_main(struct arena *arena, int argc, char **argv)
{
    struct request request = {.options = options_new(arena)};
    read_request(&request, argc, argv);
    check_request(&request);
    if (request.creates_local || request.creates_live)
        return create_session(&request);

    struct history history = {0};
    struct timing timing = read_timing(&request);
    struct batch batch = {.display.update = batch_update,
                          .history = &history,
                          .by_thread = request.by_thread,
                          .stops_by_itself = is_live(&request)};
    for (enum view view = 0; view < VIEWS; view++)
        batch.shows[view] = !request.views.count;
    vector_each(name, &request.views)
        batch.shows[read_view(*name)] = true;
    struct screen_options screen = {
        .history = &history,
        .history_bytes = (size_t)(request.history ? parse_number("--history", request.history, 1, INT32_MAX)
                                                  : HISTORY_MEBIBYTES)
                         << 20,
        .pace = timing.period < SECOND ? timing.period : SECOND,
        .view = request.views.count ? read_view(request.views.items[0]) : VIEW_CPU,
        .has_view = request.views.count,
        .by_thread = request.by_thread,
    };
    struct problem problem;
    struct event_source *source = open_source(&request, &timing, &problem);
    cli_require(source, &problem);
    screen.is_live = is_live(&request) || timing.begin;

    setlocale(LC_CTYPE, "");
    struct display *display = request.is_batch ? &batch.display : screen_open(screen, &problem);
    cli_require(display, &problem);
    bool ok = model_play(source, timing, &history, display, &problem);
    if (!request.is_batch && (ok || history.count))
        screen_linger(ok ? NULL : problem.text);
    screen_close();
    if (request.is_batch && ok && !history.count && !interrupt_has_come())
        report_warning("there were no events to show");
    for (enum view view = 0; view < VIEWS && request.is_batch && history.count && request.views.count; view++)
        if (batch.shows[view] && !table_has_view(&history, view))
            report_warning("%s", layout_absence(view));
    /* Only now is it known what a live session has. */
    if (source->is_relayed)
        top_check_events(source, &problem);
    history_free(&history);
    events_close(source);
    if (batch.error && batch.error != EPIPE)
        cli_fail("cannot write the output: %s", strerror(batch.error));
    return cli_status(ok, &problem);
}
