/* A script or a bundle on one host or on several, and --merge. */
#pragma once

#include "cli/options.h"

/* Returns the exit status. */
int remote_script_main(struct options *options, struct bundle_bytes input);
