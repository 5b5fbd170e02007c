/* tscript create: makes a named recording. */
#include "cli/common.h"
#include "cli/recordings.h"
#include "cli/subcommands/subcommands.h"

int create_main(struct arena *arena, int argc, char **argv)
{
    struct recording recording = {0};
    const struct option_row rows[] = {
        {'o', "output", "FOLDER", "where to write the trace", .text = &recording.output}, {0}};
    recording.name =
        optional_word(parse_subcommand(arena, argc, argv, (struct usage){"[NAME]", 0, 1, rows, NULL}));
    struct store store = cli_open_store(arena);
    struct problem problem;
    return cli_status(recordings_create(&store, &recording, &problem), &problem);
}
