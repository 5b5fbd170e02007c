/* tscript status: a recording's state and rules. */
#include "cli/common.h"
#include "cli/recordings.h"
#include "cli/subcommands/subcommands.h"
#include "tools/record/listing.h"

int status_main(struct arena *arena, int argc, char **argv)
{
    const char *name =
        optional_word(parse_subcommand(arena, argc, argv, (struct usage){"[NAME]", 0, 1, NULL, NULL}));
    struct store store = cli_open_store(arena);
    struct problem problem;
    return cli_status(list_recording(&store, name, &problem), &problem);
}
