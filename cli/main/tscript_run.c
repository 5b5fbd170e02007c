/* tscript-run: runs a bundle. It has no compiler in it, and so suits machines where none is wanted. */
#include "cli/common.h"

int main(int argc, char **argv)
{
    return cli_runner_main(argc, argv);
}
