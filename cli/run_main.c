/* tscript-run: runs a bundle. It has no compiler in it, and so suits machines where none is wanted. */
#include "cli/common.h"

int main(int argc, char **argv)
{
    static struct arena arena;
    struct options options = {.arena = &arena};
    cli_start();
    options_parse(&options, argc, argv);
    return cli_run_bundle(&options, cli_read_input(&arena, options.script_path));
}
