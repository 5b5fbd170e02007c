/* tscript-run: runs a bundle. It has no compiler in it, and so suits machines where none is wanted. */
#include <stdlib.h>

#include "cli/common.h"
#include "cli/script_options.h"
#include "support/system/start.h"

int main(int argc, char **argv)
{
    static struct arena arena;
    if (!start_program())
        return EXIT_FAILURE;
    struct options *options = options_new(&arena);
    script_options_parse(options, 1U << ROLE_RUNNING, "usage: tscript-run [OPTION...] BUNDLE", argc, argv);
    struct bundle bundle;
    cli_decode_bundle(options, cli_read_input(&arena, options->script_path), &bundle);
    return cli_run(options, &bundle);
}
