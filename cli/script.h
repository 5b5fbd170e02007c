/* tscript without a subcommand: a script or a bundle, here, on hosts, or over a trace. */
#pragma once

#include "cli/options.h"

/* Returns the exit status. `subcommands` are what a missing script's name may be a misspelling of. */
int script_main(struct options *options, const text_list *subcommands);
