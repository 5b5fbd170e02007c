/* The command line of a script or a bundle. tscript-run has the part of it that concerns running. */
#pragma once

#include "cli/options.h"

#define ALL_ROLES (~0U)

/* The table, with only the roles whose bits are in `roles`. Its rows fill in `options`. */
const struct option_row *script_option_rows(struct options *options, unsigned roles);
/* `synopsis` opens --help. Exits after that or --version, and on a mistake. */
void script_options_parse(struct options *options, unsigned roles, const char *synopsis, int argc,
                          char **argv);
