/* -l and -L. The point is elaborated as the script `probe POINT {}`, and its handlers are listed. */
#pragma once

#include "lang/check/program.h"

void listing_write(const struct program *program, bool with_variables, struct buffer *out);
/* Each as NAME:TYPE. */
void listing_add_variables(struct arena *arena, const struct routine *handler, text_list *words);
