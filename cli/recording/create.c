/* tscript create: makes a named recording. */
#include <errno.h>
#include <string.h>

#include "cli/common.h"
#include "cli/recording/values.h"
#include "cli/subcommands/subcommands.h"
#include "support/system/file.h"
#include "tools/record/output/trigger.h"

static void prepare_flight(struct arena *arena, struct flight_settings *flight)
{
    struct problem problem;
    const char *script = flight->script;
    if (script)
        cli_require(trigger_load(arena, script, &problem), &problem);
    if (script && !(flight->script = file_real_path(arena, script)))
        cli_fail("--script takes a file that each start can read, and '%s' is none: %s", script,
                 strerror(errno));
    if (!flight->memory_folder)
        return;
    flight->memory_folder = recordings_make_folder(arena, flight->memory_folder, &problem);
    cli_require(flight->memory_folder, &problem);
}

int create_main(struct arena *arena, int argc, char **argv)
{
    struct recording recording = {0};
    struct flight_settings *flight = &recording.settings.flight;
    const char *url = NULL;
    const char *interval = NULL;
    bool has_no_output = false;
    const struct option_row rows[] = {
        {'o', "output", "FOLDER", "where to write the trace", .text = &recording.output},
        {'U', "set-url", "URL", "the same, as file://FOLDER", .text = &url},
        {0, "snapshot", NULL, "keep the latest events in memory, and write only snapshots",
         .is_given = &flight->is_on},
        {0, "script", "FILE", "with --snapshot, run this in each program; it can call snapshot()",
         .text = &flight->script},
        {0, "min-interval", "TIME", "between the snapshots that scripts get, if not 1s", .text = &interval},
        {0, "no-output", NULL, "with --snapshot, leave the folder to each snapshot",
         .is_given = &has_no_output},
        {0, "shm-path", "FOLDER", "with --snapshot, keep that memory here, and not in /dev/shm",
         .text = &flight->memory_folder},
        {0, "live", "DELAY", .value_is_optional = true,
         .refusal = "leave it out; 'tscript view' and 'tscript top NAME' read a recording while it runs"},
        {0, "no-consumer", .refusal = "lttng has dropped it too; use --snapshot with --no-output"},
        RELAY_ROWS,
        {0},
    };
    recording.name =
        optional_word(parse_subcommand(arena, argc, argv, (struct usage){"[NAME]", 0, 1, rows, NULL}));
    if ((recording.output != NULL) + (url != NULL) + has_no_output > 1)
        cli_fail("give only one of --output, --set-url and --no-output");
    if (url)
        recording.output = parse_folder("--set-url", url);
    if (!flight->is_on && flight->memory_folder)
        cli_fail("--shm-path is offered only with --snapshot; any other trace is on disk within 50 ms, and "
                 "opens after a crash");
    if (!flight->is_on && has_no_output)
        cli_fail("--no-output is offered only with --snapshot, which keeps events without writing them");
    if (!flight->is_on && (flight->script || interval))
        cli_fail("--script and --min-interval are for snapshots, so they need --snapshot");
    if (interval)
        flight->min_interval = parse_microseconds("--min-interval", interval, 1);
    prepare_flight(arena, flight);
    struct store store = cli_open_store(arena);
    struct problem problem;
    return cli_status(
        (has_no_output ? recordings_create_without_output : recordings_create)(&store, &recording, &problem),
        &problem);
}
