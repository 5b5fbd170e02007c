/* tscript convert: writes a trace in Perfetto's format. */
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/common.h"
#include "cli/recordings.h"
#include "cli/subcommands/subcommands.h"
#include "support/report.h"
#include "support/system/file.h"
#include "trace/perfetto/writer.h"
#include "trace/progress.h"
#include "trace/relay/reader.h"
#include "trace/rtt/reader.h"
#include "trace/stored/reader.h"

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
    int descriptor = file_create_privately(output);
    if (descriptor < 0)
        cli_fail("cannot write '%s': %s", output, strerror(errno));
    file_give_to_sudo_user(output);
    return descriptor;
}

int convert_main(struct arena *arena, int argc, char **argv)
{
    struct trace_location location = {0};
    const char *output = NULL;
    const struct option_row rows[] = {
        {'o', "output", "FILE", "the Perfetto trace to write, or - for standard output", .text = &output},
        CAPTURE_ROWS(&location),
        {0}};
    const char *word = optional_word(
        parse_subcommand(arena, argc, argv, (struct usage){"TRACE -o FILE.pftrace", 1, 1, rows, NULL}));
    if (!output)
        cli_fail("name the file to write with -o, as in: tscript convert %s -o out.pftrace", word);
    if (relay_is_address(word))
        cli_fail(
            "convert takes no live session; give it the trace that the relay daemon writes to its own disk");
    location.path = cli_find_trace(arena, word);
    struct problem problem;
    struct event_source *source = stored_open(&location, &problem);
    cli_require(source, &problem);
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
