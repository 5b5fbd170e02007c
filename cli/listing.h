/* -l and -L. The point is elaborated as the script `probe POINT {}`, and its handlers are listed. */
#pragma once

#include "lang/program.h"

void listing_write(const struct program *program, bool with_variables, struct buffer *out);
