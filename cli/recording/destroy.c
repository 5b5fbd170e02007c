/* tscript destroy: stops and forgets recordings, whose traces stay. */
#include <stdlib.h>

#include "cli/common.h"
#include "cli/recordings.h"
#include "cli/subcommands/subcommands.h"

int destroy_main(struct arena *arena, int argc, char **argv)
{
    bool all = false;
    const struct option_row rows[] = {
        {'a', "all", NULL, "destroy all of your recordings", .is_given = &all}, NO_WAIT_ROW, GLOB_ROW, {0}};
    const char *name =
        optional_word(parse_subcommand(arena, argc, argv, (struct usage){"[NAME]", 0, 1, rows, NULL}));
    if (all && name)
        cli_fail("give either a name or --all");
    struct store store = cli_open_store(arena);
    text_list names = all ? store_names(&store) : (text_list){&name, 1, 1};
    struct problem problem;
    bool ok = true;
    vector_each(each, &names)
        ok &= cli_status(recordings_destroy(&store, *each, &problem), &problem) == EXIT_SUCCESS;
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
