/* tscript rtt: collects a trace from a board, through OpenOCD. */
#include <stdlib.h>

#include "cli/common.h"
#include "cli/subcommands/subcommands.h"
#include "tools/rtt/collector.h"

int rtt_main(struct arena *arena, int argc, char **argv)
{
    struct collection collection = {0};
    const char *port = NULL;
    const struct option_row rows[] = {
        {'p', "port", "NUMBER", "the first port that OpenOCD serves, if not 18023", .text = &port},
        {0, "skip-openocd-startup", NULL, "only join an OpenOCD that is running",
         .is_given = &collection.only_joins},
        {0},
    };
    text_list words =
        parse_subcommand(arena, argc, argv, (struct usage){"OPENOCD_CONFIG FOLDER", 2, 2, rows, NULL});
    collection.config = words.items[0];
    collection.folder = words.items[1];
    collection.first_port = port ? (int)parse_number("--port", port, 1, UINT16_MAX - 1) : RTT_FIRST_PORT;
    struct problem problem;
    cli_require(rtt_collect(&collection, &problem), &problem);
    return EXIT_SUCCESS;
}
