/* -l and -L. The point is elaborated as the script `probe POINT {}`, and its handlers are listed. */
#pragma once

#include "lang/check/program.h"
#include "probes/variable.h"

void listing_write(const struct program *program, bool with_variables, struct buffer *out);
/* Those that its aliases set, and then its site's. */
probe_variable_list listing_variables(struct arena *arena, const struct routine *handler);
