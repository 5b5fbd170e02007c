/* From a script's text to a bundle, stopping where -p, -l or -L say. */
#pragma once

#include "cli/options.h"

/* True if `bundle` is ready to run, and false if an earlier stage was all that was asked. Exits on an error.
 */
bool compile_script(const struct options *options, struct bundle_bytes text, struct bundle *bundle);
