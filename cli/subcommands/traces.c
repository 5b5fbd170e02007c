/* tscript view, convert and rtt: traces on disk. */
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/common.h"
#include "cli/parser.h"
#include "cli/subcommands/subcommands.h"
#include "support/report.h"
#include "support/system/file.h"
#include "tools/record/recordings.h"
#include "tools/rtt/collector.h"
#include "trace/perfetto/writer.h"
#include "trace/progress.h"
#include "trace/rtt/reader.h"

int view_main(struct arena *arena, int argc, char **argv)
{
    struct trace_location location = {0};
    const struct flag flags[] = {
        {'t', "trace-path", "TRACE", "the folder of the trace", .text = &location.path},
        KERNEL_FLAGS(&location),
        {0}};
    const char *word =
        optional_word(flags_parse(arena, argc, argv, (struct usage){"[TRACE | NAME]", 0, 1, flags}));
    if (word && location.path)
        cli_fail("give only one trace");
    location.path = location.path ? location.path : recordings_find_trace(arena, word);
    struct problem problem;
    if (!stored_view(&location, &problem))
        cli_fail("%s", problem.text);
    return EXIT_SUCCESS;
}

/* A file among a trace's streams would be taken for one, or might even be one. */
static void check_is_outside(struct arena *arena, const char *output, const char *trace)
{
    const char *name = file_base_name(output);
    const char *folder = file_real_path(arena, arena_printf(arena, "%.*s.", (int)(name - output), output));
    const char *root = file_real_path(arena, trace);
    if (!folder || !root || strncmp(folder, root, strlen(root)) != 0 || !strchr("/", folder[strlen(root)]))
        return;
    if (rtt_is_capture(folder) ? strncmp(name, "channel_", strlen("channel_")) == 0
                               : access(arena_printf(arena, "%s/metadata", folder), F_OK) == 0)
        cli_fail("'%s' is inside a trace, which it would damage; write it to another folder", output);
}

static int open_converted(struct arena *arena, const char *output, const char *trace)
{
    if (strcmp(output, "-") == 0) {
        if (isatty(STDOUT_FILENO))
            cli_fail("a Perfetto trace is binary, and the output is a terminal; 'tscript view' prints text");
        return STDOUT_FILENO;
    }
    check_is_outside(arena, output, trace);
    if (fnmatch("*.@(json|txt|csv|html)", output, FNM_EXTMATCH | FNM_CASEFOLD) == 0)
        report_warning(
            "'%s' will be in Perfetto's binary format, whatever its name; 'tscript view' prints text",
            output);
    int descriptor = open(output, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (descriptor < 0)
        cli_fail("cannot write '%s': %s", output, strerror(errno));
    return descriptor;
}

int convert_main(struct arena *arena, int argc, char **argv)
{
    struct trace_location location = {0};
    const char *output = NULL;
    const struct flag flags[] = {
        {'o', "output", "FILE", "the Perfetto trace to write, or - for standard output", .text = &output},
        KERNEL_FLAGS(&location),
        {0}};
    const char *word =
        optional_word(flags_parse(arena, argc, argv, (struct usage){"TRACE -o FILE.pftrace", 1, 1, flags}));
    if (!output)
        cli_fail("name the file to write with -o, as in: tscript convert %s -o out.pftrace", word);
    location.path = recordings_find_trace(arena, word);
    struct problem problem;
    struct event_source *source = stored_open(&location, &problem);
    if (!source)
        cli_fail("%s", problem.text);
    int descriptor = open_converted(arena, output, location.path);
    struct sink *sink = perfetto_open(source, descriptor);
    bool is_whole = events_play_with_progress(source, sink, "converting events", &problem);
    int error = perfetto_close(sink);
    events_close(source);
    if (error || close(descriptor) != 0)
        cli_fail("cannot write '%s': %s", output, strerror(error ? error : errno));
    if (!is_whole)
        cli_fail("%s\n'%s' has the events before that point", problem.text, output);
    return EXIT_SUCCESS;
}

int rtt_main(struct arena *arena, int argc, char **argv)
{
    struct collection collection = {0};
    const char *port = NULL;
    const struct flag flags[] = {
        {'p', "port", "NUMBER", "the first port that OpenOCD serves, if not 18023", .text = &port},
        {0, "skip-openocd-startup", NULL, "only join an OpenOCD that is running",
         .is_given = &collection.only_joins},
        {0},
    };
    text_list words = flags_parse(arena, argc, argv, (struct usage){"OPENOCD_CONFIG FOLDER", 2, 2, flags});
    collection.config = words.items[0];
    collection.folder = words.items[1];
    collection.first_port = port ? (int)flags_number("--port", port, 1, UINT16_MAX - 1) : RTT_FIRST_PORT;
    struct problem problem;
    if (!rtt_collect(&collection, &problem))
        cli_fail("%s", problem.text);
    return EXIT_SUCCESS;
}
