/* tscript stop: stops a recording, and waits until all is written. */
#include <stdlib.h>

#include "cli/recordings.h"
#include "cli/subcommands/subcommands.h"
#include "support/report.h"

int stop_main(struct arena *arena, int argc, char **argv)
{
    const struct option_row rows[] = {NO_WAIT_ROW, GLOB_ROW, ALL_ROW, {0}};
    const char *name =
        optional_word(parse_subcommand(arena, argc, argv, (struct usage){"[NAME]", 0, 1, rows, NULL}));
    struct store store = cli_open_store(arena);
    struct recording recording = cli_load_recording(&store, name);
    if (!store_recorder(&store, recording.name) && !store_tally(&store, recording.name).is_running)
        report_warning("%s is not running", recording.name);
    return recordings_stop(&store, &recording, false) ? EXIT_SUCCESS : EXIT_FAILURE;
}
