/* tscript set-session: changes the current recording. */
#include <stdio.h>
#include <stdlib.h>

#include "cli/common.h"
#include "cli/recordings.h"
#include "cli/subcommands/subcommands.h"

int set_session_main(struct arena *arena, int argc, char **argv)
{
    text_list words = parse_subcommand(arena, argc, argv, (struct usage){"NAME", 1, 1, NULL, NULL});
    struct store store = cli_open_store(arena);
    struct problem problem;
    cli_require(store_make_current(&store, cli_load_recording(&store, optional_word(words)).name, &problem),
                &problem);
    printf("Recording %s is now the current one.\n", optional_word(words));
    return EXIT_SUCCESS;
}
