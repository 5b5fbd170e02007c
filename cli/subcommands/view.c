/* tscript view: prints the events of a trace. */
#include <stdlib.h>

#include "cli/common.h"
#include "cli/recordings.h"
#include "cli/subcommands/subcommands.h"
#include "trace/stored/reader.h"

int view_main(struct arena *arena, int argc, char **argv)
{
    struct trace_location location = {0};
    const struct option_row rows[] = {
        {'t', "trace-path", "TRACE", "the folder of the trace", .text = &location.path},
        {'e', "viewer", "COMMAND",
         .refusal = "a trace is CTF, so run that viewer on its folder, which 'tscript status' names"},
        CAPTURE_ROWS(&location),
        {0}};
    const char *word = optional_word(parse_subcommand(
        arena, argc, argv, (struct usage){"[TRACE | NAME | net://RELAY]", 0, 1, rows, NULL}));
    if (word && location.path)
        cli_fail("give only one trace");
    location.path = location.path ? location.path : cli_find_trace(arena, word);
    struct problem problem;
    cli_require(stored_view(&location, &problem), &problem);
    return EXIT_SUCCESS;
}
